import os

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.settings import load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cpe_match, cve, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, saved
from concelier_pipeline_tests.support.small_histories import WIDGET, advisory, backfilled, two_sources

A, B = cve(1), cve(2)


def report_of(pipeline, *purls, as_of=None, **options):
    with pipeline.store() as store:
        return backtest(catalog_of(store, as_of), pipeline.settings, purls or [WIDGET], **options)


def calls_by_source(flaw):
    return {calls.source: calls for calls in flaw.sources}


def periods(calls):
    return [(period.state, period.since[5:10], period.until and period.until[5:10]) for period in calls.periods]


def test_a_source_that_cleared_the_version_is_told_from_one_that_had_no_record(pipeline, tmp_path):
    two_sources(pipeline, tmp_path)
    report = report_of(pipeline)
    (flaw,) = report.flaws
    ghsa, pysec = flaw.sources
    assert (flaw.advisory_id, flaw.verdict) == (A, "affected")
    assert (ghsa.source, ghsa.first_affected_at[:10], ghsa.days_later) == ("ghsa", "2021-03-05", 0)
    assert (pysec.first_affected_at[:10], pysec.days_later, pysec.is_lower_bound) == ("2021-03-20", 15, False)
    assert periods(pysec) == [
        ("no-record", "03-01", "03-10"),
        ("cleared", "03-10", "03-20"),
        ("affected", "03-20", "03-31"),
    ]
    assert [finding.verdict for finding in flaw.findings] == ["affected", "disputed", "affected"]
    totals = [(row.source, row.caught, row.later, row.median_days_later, row.cleared) for row in report.sources]
    assert totals == [("ghsa", 1, 0, None, 0), ("pysec", 1, 1, 15.0, 1)]

    earlier = calls_by_source(report_of(pipeline, as_of="2021-03-15").flaws[0])["pysec"]
    assert earlier.missed
    assert periods(earlier)[-1] == ("cleared", "03-10", None)


def test_a_record_of_the_first_commit_has_no_date_and_makes_other_lags_uncertain(embedded, tmp_path):
    backfilled(
        embedded,
        tmp_path,
        pypa={"03-01": [advisory("PYSEC-1", A)], "03-03": [advisory("PYSEC-2", B)], "03-31": []},
        github={"03-10": [advisory("GHSA-b", B)], "03-15": [advisory("GHSA-a", A)]},
    )
    first, second = map(calls_by_source, report_of(embedded).flaws)
    assert (first["pysec"].first_affected_at, first["pysec"].affected_by[:10]) == (None, "2021-03-01")
    assert (first["ghsa"].days_later, first["ghsa"].is_lower_bound) == (14, True)
    # GitHub may have had the second flaw long before its history begins, so nobody is known to have been first.
    assert (second["pysec"].days_later, second["ghsa"].days_later) == (None, None)


def test_a_source_misses_only_what_was_known_before_its_last_commit(embedded, tmp_path):
    backfilled(
        embedded,
        tmp_path,
        pypa={"03-01": [advisory("PYSEC-9", package="other")], "03-10": [advisory("PYSEC-8", package="other")]},
        github={
            "03-01": [advisory("GHSA-z", package="other")],
            "03-05": [advisory("GHSA-a", A)],
            "03-15": [advisory("GHSA-b", B)],
        },
    )
    during, after = (calls_by_source(flaw)["pysec"] for flaw in report_of(embedded).flaws)
    assert (during.missed, after.missed) == (True, False)
    assert periods(after) == [("no-record", "03-01", "03-10")]
    assert after.in_words == "its history ends on 2021-03-10"


def test_a_flaw_keeps_its_dates_through_a_placeholder_id_a_late_cve_and_a_bundle(embedded, tmp_path):
    backfilled(
        embedded,
        tmp_path,
        pypa={
            "03-01": [advisory("PYSEC-9", package="other")],
            "03-04": [advisory("PYSEC-0000-x", "GHSA-a")],
            "03-06": ["PYSEC-0000-x", advisory("PYSEC-1", "GHSA-a")],
            "03-20": [advisory("PYSEC-1", "GHSA-a", A), advisory("PYSEC-2", B)],
        },
        github={"03-01": [advisory("GHSA-z", package="other")], "03-25": [advisory("GHSA-both", B, cve(3))]},
    )
    flaws = {flaw.advisory_id: flaw for flaw in report_of(embedded).flaws}
    assert set(flaws) == {A, B, cve(3)}
    assert calls_by_source(flaws[A])["pysec"].first_affected_at[:10] == "2021-03-04"
    assert [finding.advisory_id for finding in flaws[A].findings] == ["PYSEC-0000-x", "PYSEC-1", A]
    assert calls_by_source(flaws[B])["ghsa"].days_later == 5


def test_a_call_that_was_taken_back_is_listed_but_counts_against_nobody(embedded, tmp_path):
    withdrawn = advisory("GHSA-a", A, withdrawn="2021-03-07T00:00:00Z")
    backfilled(
        embedded,
        tmp_path,
        pypa={"03-01": [advisory("PYSEC-1", A, package="other")], "03-31": [advisory("PYSEC-9", package="other")]},
        github={"03-01": [advisory("GHSA-z", package="other")], "03-05": [advisory("GHSA-a", A)], "03-07": [withdrawn]},
    )
    report = report_of(embedded)
    (flaw,) = report.flaws
    assert (flaw.verdict, report.sources) == (None, ())
    assert [[period.state for period in calls.periods] for calls in flaw.sources] == [
        ["no-record", "affected", "withdrawn"],
        ["unlisted"],
    ]


def test_without_repositories_the_first_run_has_no_date_and_cpes_and_errata_are_followed(embedded):
    def erratum(name, **fields):
        ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2.0-1"}]}]
        return osv(name, affected=[{"package": {"ecosystem": "Debian:12", "name": "pad"}, "ranges": ranges}], **fields)

    pad = cpe_match("a:quill:pad", EndExcluding="2.0")
    embedded.run(nvd_record(1, pad), erratum("DSA-1-1", upstream=[A]))
    embedded.run(nvd_record(2, pad), erratum("DSA-2-1", upstream=[B]))
    for asked in ("cpe:2.3:a:quill:pad:1.0", "pkg:deb/debian/pad@1.0-1?distro=debian-12"):
        flaws = report_of(embedded, asked).flaws
        assert [(flaw.advisory_id, bool(flaw.sources[0].first_affected_at)) for flaw in flaws] == [
            (A, False),
            (B, True),
        ]
        assert periods(flaws[1].sources[0])[-1][2] is None


def test_a_package_that_could_not_be_checked_is_named(embedded):
    broken = InputFile(
        "PYSEC-2.json", b'{"id": "PYSEC-2", "affected": [{"package": {"ecosystem": "PyPI", "name": "pad"'
    )
    embedded.run_whole(advisory("PYSEC-1", A), broken)
    report = report_of(embedded, "pkg:npm/left@1.0.0", "pkg:pypi/pad@1.0")
    assert (report.flaws, report.checked) == ((), 0)
    assert [unchecked.component for unchecked in report.unchecked] == ["pkg:npm/left@1.0.0", "pkg:pypi/pad@1.0"]


def test_an_answer_past_the_limit_is_refused(embedded, tmp_path):
    two_sources(embedded, tmp_path)
    with pytest.raises(TooLargeError, match="concelier backtest"):
        report_of(embedded, most_bytes=1000)


def test_the_command_and_the_frame_give_the_same_answer(embedded, tmp_path):
    two_sources(embedded, tmp_path)
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET, "pkg:npm/left@1.0.0"))
    done = concelier("backtest", "--sbom", sbom)
    assert "called it safe from 2021-03-10 to 2021-03-20" in done.stdout
    assert "pkg:npm/left@1.0.0" in done.stdout
    assert "pysec from 2021-03-01 to 2021-03-31" in done.stderr
    report = concelier_json("backtest", WIDGET)
    with pytest.warns(UserWarning, match="cover only these days"):
        frame = Advisories().backtest(sbom=sbom)
    assert list(frame.state) == ["no-record", "affected", "no-record", "cleared", "affected", "unchecked"]
    assert frame.groupby("source").days_later.first().to_dict() == {"ghsa": 0, "pysec": 15}
    assert frame.attrs["sources"] == report["sources"]


def test_a_backtest_and_the_scoreboard_survive_a_dump(embedded, tmp_path):
    two_sources(embedded, tmp_path)
    concelier("dump", tmp_path / "dump.zip")
    concelier("restore", tmp_path / "dump.zip", env=os.environ | {"CONCELIER_HOME": str(tmp_path / "restored")})
    assert report_of(Pipeline(load_settings(tmp_path / "restored"))).flaws == report_of(embedded).flaws
    assert Advisories(home=tmp_path / "restored").scoreboard().equals(Advisories().scoreboard())
