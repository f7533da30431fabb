"""Large shapes give the right linksets, and their cost grows no faster than they do."""

import sys

import pytest

from concelier_pipeline.stages.observe.problems import group_limit
from concelier_pipeline.store.tables import PROBLEMS
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv


def one_cve(size):
    sources = ("GHSA", "GO", "BIT")
    return [
        osv(
            f"{sources[n % 3]}-{n}",
            cve(1),
            vector=(CRITICAL, MEDIUM)[n % 2],
            package="widget",
            span=("0", f"1.{n}.0"),
            urls=[f"https://example.org/{n}"],
        )
        for n in range(size)
    ]


def many_sources(size):
    return [
        osv(f"S{n}-1", cve(1), vector=(CRITICAL, MEDIUM)[n % 2], package=f"widget-{n // 2}", span=("0", f"1.{n}.0"))
        for n in range(size)
    ]


def many_packages(size):
    return [
        osv(f"{('GO', 'BIT')[n % 2]}-{n}", cve(1), package=f"widget-{n // 2}", span=("0", f"1.{n}.0"))
        for n in range(size)
    ]


def chain(size, start=0):
    return [osv(f"GO-{n}", f"GO-{n + 1}") for n in range(start, start + size)]


def bundle(size):
    return [osv("GO-1", *map(cve, range(size)), package="widget")]


def fan(size):
    return [*(osv(f"GHSA-{n}", cve(n), "X-1") for n in range(size)), osv("GO-1", "X-1")]


def calls_to_run(pipeline, records):
    """Counted, not timed, so that a busy machine cannot change the result."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        pipeline.run(records)
        pipeline.run([record | {"summary": "revised"} for record in records])
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("shape", [one_cve, many_sources, many_packages, chain, bundle, fan])
def test_four_times_the_size_is_about_four_times_the_work(embedded, shape):
    _, small, large = (calls_to_run(embedded.another(), shape(size)) for size in (4, 150, 600))
    assert large < 5 * small


def test_a_record_that_would_be_repeated_without_end_is_rejected(embedded):
    observed = embedded.run(osv("GO-1", *map(cve, range(5000)), *(f"X-{n}" for n in range(5000)))).observed
    assert "once for each of its 5,000 CVEs" in observed.rejections[0]


def test_input_that_would_make_a_group_too_large_is_rejected_and_the_rest_goes_on(pipeline, monkeypatch):
    monkeypatch.setattr(group_limit, "MOST_GROUP_IDS", 10)
    pipeline.run(chain(5), chain(5, start=6))
    before = pipeline.members()
    observed = pipeline.run(
        osv("GO-5", "GO-6"), osv("GHSA-a", "X-1"), osv("GO-0", "GO-1", day=2, summary="edit")
    ).observed
    assert (observed.added, observed.rejected) == (1, 2)
    assert "a group of over 10 ids" in observed.rejections[0]
    assert pipeline.members() == before | {"GHSA-a": {"GHSA-a"}}
    assert pipeline.run(osv("GO-0", "GO-1", day=3)).observed.revised == 1

    monkeypatch.setattr(group_limit, "MOST_GROUP_IDS", 12)
    pipeline.run(replay=True)
    assert len(pipeline.members()["GO-0"]) == 11
    with pipeline.store() as store:
        assert not any(row.open for row in store.find(PROBLEMS))
