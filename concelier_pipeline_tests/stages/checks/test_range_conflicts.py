"""The check judges a disputed_version itself, so it catches a rule that raises a false `range-disagree`."""

import pytest
from msgspec.structs import replace

from concelier_pipeline.linking import conflicts
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import cve

RECORDS = [
    distro(advisory_id, "Debian:12", "quill", fixed, cve(1))
    for advisory_id, fixed in (("DSA-1", "2.0-1"), ("ACME-1", "3.0-1"), ("ACME-2", "1.0-1"))
]


def test_a_true_disputed_version_passes(embedded):
    embedded.run(*RECORDS)
    assert embedded.conflicts(cve(1)) == {"range-disagree": ["pkg:deb/debian/quill@2.0-1 (12)"]}
    assert embedded.faults() == {}


@pytest.mark.parametrize(
    "fault",
    [
        {"version": "3.0-1"},
        {"version": "2.5-1"},
        {"package": "pkg:deb/debian/other"},
        {"affected": ("dsa",), "unaffected": ("acme",)},
        {"unaffected": ()},
    ],
    ids=str,
)
def test_a_false_disputed_version_is_not_published(embedded, monkeypatch, fault):
    find = conflicts.find_disputes
    monkeypatch.setattr(conflicts, "find_disputes", lambda entries: [replace(one, **fault) for one in find(entries)])
    with pytest.raises(ConcelierError, match="do not bear out range-disagree"):
        embedded.run(*RECORDS)


def test_a_disputed_version_in_another_release_is_not_published(embedded, monkeypatch):
    rule = conflicts._RULES["range-disagree"]

    def misplaced(*arguments):
        return (one._replace(value=one.value._replace(release="11")) for one in rule(*arguments))

    monkeypatch.setitem(conflicts._RULES, "range-disagree", misplaced)
    with pytest.raises(ConcelierError, match="do not bear out range-disagree"):
        embedded.run(*RECORDS)
