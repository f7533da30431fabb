"""Like is compared with like, and a mirror is no scorer."""

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.overview import overview
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, cve_record, nvd_record, osv

A = cve(1)
HIGH_4 = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:N/VA:N/SC:N/SI:N/SA:N"  # 8.7
CRITICAL_4 = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N"  # 9.3


def rated(name, word, *vectors):
    scores = [{"type": f"CVSS_V{vector[5]}", "score": vector} for vector in vectors]
    return osv(name, A, severity=scores, database_specific={"severity": word})


def bands(pipeline):
    return [(one["value"], one["basis"], one["source"]) for one in pipeline.show(A)["claims"] if "basis" in one]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([rated("GHSA-a", "HIGH", CRITICAL, HIGH_4), rated("GO-1", None, CRITICAL)], []),
        ([rated("GHSA-a", "HIGH", HIGH_4), rated("GO-1", "CRITICAL", CRITICAL)], []),
        # The word is that of the score with its threat metric, 8.1.
        ([rated("GHSA-a", "HIGH", f"{CRITICAL_4}/E:U")], []),
        ([rated("GHSA-a", "MODERATE", CRITICAL)], [("critical", "cvssv3", "ghsa"), ("medium", "word", "ghsa")]),
        (
            [rated("GHSA-a", "HIGH", MEDIUM, HIGH_4), rated("GO-1", None, HIGH)],
            [("high", "cvssv3", "go"), ("medium", "cvssv3", "ghsa")],
        ),
        (
            [rated("GHSA-a", "HIGH", HIGH_4), rated("GO-1", "LOW")],
            [("high", "cvssv4", "ghsa"), ("low", "word", "go")],
        ),
    ],
)
def test_bands(embedded, records, expected):
    embedded.run(*records)
    assert bands(embedded) == expected


def test_mirrors_say_whose_score_they_have_and_are_not_counted(pipeline):
    of_cna = {"source": "cna@example.org", "type": "Secondary", "cvssData": {"vectorString": MEDIUM}}
    pipeline.run(
        *(cve_record(1, vector=MEDIUM), osv(A, vector=CRITICAL), osv("BIT-x-1", A, vector=CRITICAL)),
        # NVD has no score of its own here, so what the mirror has is the CNA's.
        *(nvd_record(2, metrics={"cvssMetricV31": [of_cna]}), osv(cve(2), vector=MEDIUM)),
        # A mirror that lags is in conflict with its original, but they are one scorer.
        *(nvd_record(3, vector=HIGH), osv(cve(3), vector=CRITICAL)),
        *(cve_record(4, vector=HIGH, cna="GitHub_M"), osv("GHSA-d", cve(4), vector=HIGH), nvd_record(4, vector=HIGH)),
    )
    rows = Advisories().scores().query(f"linkset < '{cve(3)}'")
    assert rows[["source", "scored_by", "relayed"]].to_numpy().tolist() == [
        ["bit", "nvd", True],
        ["cve", "cna", False],
        ["osv", "nvd", True],
        ["nvd", "cna", True],
        ["osv", "cna", True],
    ]
    assert [pipeline.show(cve(n))["consequences"][0]["between"] for n in (1, 3)] == [["cna", "nvd"], ["nvd"]]
    with pipeline.store() as store:
        assert sorted(overview(store, {}).pairs()) == [("cna", "nvd", 1, 1), ("ghsa", "nvd", 1, 0)]
