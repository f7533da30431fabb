"""Sentences in which a record contradicts its own range."""

import pytest

from concelier_pipeline.linking.ranges.hints import hints_of
from concelier_pipeline_tests.support.linksets import built, naming, ranged


def hints(description, own_fix, other_fix):
    made = built(
        naming("PYSEC-1", "PyPI", "ink", own_fix, details=description), naming("GHSA-a", "PyPI", "ink", other_fix)
    )
    return hints_of(made.linkset.claims, made.members)


@pytest.mark.parametrize(
    ("sentence", "own_fix", "contradiction"),
    [
        ("Ink before 2.3.1 runs code.", "2.4.0", "calls 2.3.1 affected"),
        ("This is fixed in version `v2.3.1`.", "2.4.0", "calls 2.3.1 affected"),
        ("Ink prior to 2.3.1 runs code.", "2.2.0", "ends its range earlier than 2.3.1"),
        ("Ink through 2.2.0 runs code.", "2.2.0", "calls 2.2.0 not affected"),
        ("Ink 2.2.0 and earlier runs code.", "2.2.0", "calls 2.2.0 not affected"),
    ],
)
def test_the_contradicting_sentence_is_quoted(sentence, own_fix, contradiction):
    [hint] = hints(f"A flaw was found. {sentence} Nothing else is known.", own_fix, "2.3.1")
    assert (hint.advisory_id, hint.package) == ("PYSEC-1", "pkg:pypi/ink")
    assert (hint.contradiction, hint.sentence) == (contradiction, sentence)


@pytest.mark.parametrize(
    "description",
    [
        "Ink before 2.4.0 runs code.",
        "Ink runs code with Paper before 1.9.0.",
        "Ink before 2.4.0 runs code with Paper before 2.3.1.",
        "Ink before 2.3.1.5 runs code.",
        "Ink before 2.3.1-lts runs code.",
        "It was only partially fixed in 2.3.1.",
        "It is not fully fixed in 2.3.1.",
        "This is like CVE-2099-0002, which was fixed in 2.3.1.",
    ],
)
def test_a_doubtful_sentence_gives_no_hint(description):
    assert hints(description, "2.4.0", "2.3.1") == []


def test_a_fix_in_a_prerelease_does_not_contradict_its_release():
    own = naming("PYSEC-1", "PyPI", "ink", "2.0rc1", details="Ink before 2.0 runs code.")
    made = built(own, ranged("GHSA-a", "PyPI", "ink", ("1.0", "2.0"), ("3.0", "3.1")))
    assert made.linkset.conflicts
    assert hints_of(made.linkset.claims, made.members) == []


def test_a_long_sentence_is_cut_around_the_version_with_marks():
    [hint] = hints(f"Ink {'very ' * 200}before 2.3.1 {'often ' * 200}runs code.", "2.4.0", "2.3.1")
    assert (hint.sentence[0], "before 2.3.1" in hint.sentence, hint.sentence[-1]) == ("…", True, "…")
