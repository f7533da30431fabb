"""Text that a person reads is never cut without a mark."""

import re

import pytest

from concelier_pipeline import UsageError
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline_tests.support.paths import CHECKOUT

# Matches a slice to a fixed length of 40 or more inside an f-string. Shorter slices take a date or a hash apart.
SLICE_IN_MESSAGE = re.compile(r"\[:(?:[4-9]\d|\d{3,})\](?:![rs])?\}|![rs]:\.\d+\}")


def test_a_message_marks_where_it_cuts_the_users_text():
    with pytest.raises(UsageError, match=r"x{200}…' is not a purl"):
        parse_query("x" * 300)


def test_no_message_slices_text_in_place_of_calling_shortened():
    sources = (CHECKOUT / "concelier_pipeline").rglob("*.py")
    assert [source.name for source in sources if SLICE_IN_MESSAGE.search(source.read_text())] == []
