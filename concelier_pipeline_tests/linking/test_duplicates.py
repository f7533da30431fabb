"""Records without a CVE: those that are another linkset's flaw, and those that only share an alias."""

import random

import pytest

from concelier_pipeline.model.errors import AmbiguousError
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

A, ORIGINAL, COPY = cve(1), "GHSA-2222-2222-2222", "GHSA-3333-3333-3333"
COMMIT = f"https://github.com/quill/widget/commit/{'a' * 40}"
CVE_PAGE = f"https://nvd.nist.gov/vuln/detail/{A}"
WIDGET = {"package": "widget"}
KNOWN = osv(ORIGINAL, A, urls=[COMMIT], published="2024-01-01", **WIDGET)


def duplicates(pipeline, name, as_of=None):
    edges = pipeline.show(name, as_of)["relationships"]
    return [(one["source"], one["target"], one["evidence"][-1]) for one in edges if one["type"] == "duplicate"]


@pytest.mark.parametrize(
    ("fields", "evidence"),
    [
        ({"details": f"It is a duplicate of [{ORIGINAL}](x)."}, f"{COPY} says that it is a duplicate of {ORIGINAL}"),
        (WIDGET | {"urls": [CVE_PAGE]}, f"a link to {A}"),
        (WIDGET | {"urls": [f"https://github.com/advisories/{ORIGINAL}"]}, f"a link to {ORIGINAL}"),
        (WIDGET | {"urls": [COMMIT.replace("quill", "renamed")]}, f"the same commit {'a' * 12}"),
        ({"details": f"It is not a duplicate of {A}."}, None),
        ({"package": "gadget", "urls": [CVE_PAGE, COMMIT]}, None),
        # A follow-up with a later fix, and a second flaw that one commit mended.
        (WIDGET | {"span": ("0", "2.0.1"), "urls": [CVE_PAGE]}, None),
        (WIDGET | {"urls": [COMMIT], "published": "2024-01-02"}, None),
    ],
)
def test_a_duplicate_shows_from_both_ends_and_makes_no_member(embedded, fields, evidence):
    embedded.run(KNOWN, osv(COPY, **fields))
    assert duplicates(embedded, A) == duplicates(embedded, COPY) == [(COPY, A, evidence)] * bool(evidence)
    assert embedded.members() == {A: {ORIGINAL}, COPY: {COPY}}


def test_it_follows_changes_at_either_end_and_a_third(pipeline):
    pipeline.run(osv(COPY, urls=[COMMIT], **WIDGET))
    paired = pipeline.run(KNOWN)
    assert len(duplicates(pipeline, COPY)) == 1
    # The commit now leads to two flaws, and so tells of neither.
    assert pipeline.run(osv("GO-1", cve(2), urls=[COMMIT], **WIDGET)).linked.written == 3
    assert duplicates(pipeline, A) == duplicates(pipeline, COPY) == []
    assert len(duplicates(pipeline, A, paired.id)) == 1


def test_two_records_of_one_week_with_one_commit_are_two_flaws(embedded):
    embedded.run(*(osv(f"GO-{number}", day=number, urls=[COMMIT], **WIDGET) for number in (1, 2)))
    assert duplicates(embedded, "GO-1") == []


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_edits_gives_what_a_fresh_build_does(embedded, seed):
    chance, names = random.Random(seed), [f"GO-2099-{number}" for number in range(8)]

    def record(name, day):
        pages = [COMMIT, CVE_PAGE, f"https://go.example/{chance.choice(names)}"]
        aliases = chance.sample([A, cve(2), "GHSA-x", "GHSA-y"], chance.choice([0, 0, 1, 1, 2]))
        stated = {"summary": chance.choice("ab"), "package": chance.choice("cd"), "urls": chance.sample(pages, 1)}
        return osv(name.replace("GO", chance.choice(["GO", "GO", "HSEC"])), *aliases, day=day, **stated)

    for day in range(1, 16):
        embedded.run(*(record(name, day) for name in chance.sample(names, 2)))
        # It builds every linkset again, and compares.
        assert embedded.faults() == {}


SHARED = "GHSA-4444-4444-4444"
FLAWS = [
    osv("RUSTSEC-1", SHARED, summary="Panic", vector=MEDIUM, package="one"),
    osv("RUSTSEC-2", SHARED, summary="Nonce reuse", vector=CRITICAL, package="one"),
    osv("RUSTSEC-3", SHARED, summary="Nonce reuse", vector=CRITICAL, package="two"),
]


def test_one_sources_different_flaws_are_not_fused_by_an_alias(pipeline):
    pipeline.run(*FLAWS)
    assert pipeline.members() == {"RUSTSEC-1": {"RUSTSEC-1"}, "RUSTSEC-2": {"RUSTSEC-2", "RUSTSEC-3"}}
    with pytest.raises(AmbiguousError):
        pipeline.show(SHARED)
    pipeline.run(osv(SHARED, summary="Several flaws", vector=CRITICAL, package="one"))
    assert (pipeline.show(SHARED)["covers"], pipeline.show(SHARED)["kind"]) == (["RUSTSEC-1", "RUSTSEC-2"], "bundle")
    assert pipeline.conflicts("RUSTSEC-1") == {}
    assert verdicts(pipeline, "pkg:npm/one@1.0.0") == {"RUSTSEC-1": "affected", "RUSTSEC-2": "affected"}


def test_githubs_two_advisories_of_one_flaw_stay_together(embedded):
    embedded.run(osv("GHSA-a", summary="One"), osv("GHSA-b", summary="Two"), osv("RUSTSEC-1", "GHSA-a", "GHSA-b"))
    assert list(embedded.members()) == ["GHSA-a"]
