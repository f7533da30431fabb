"""Ranges that a source writes outside the usual place, and versions that it leaves unsaid."""

import pytest

from concelier_pipeline_tests.support.matching import cve_record, entry, verdicts
from concelier_pipeline_tests.support.records import cve, osv

MODULE = "example.org/mesh"


def go_record(standard, custom):
    def span(bounds):
        return {
            "type": "SEMVER",
            "events": [{word: at} for word, at in zip(("introduced", "fixed"), bounds, strict=False)],
        }

    stated = entry("Go", MODULE, ranges=[span(standard)], ecosystem_specific={"custom_ranges": [span(custom)]})
    return osv("GO-2099-1", cve(1), affected=[stated])


@pytest.mark.parametrize(
    ("standard", "custom", "affected", "clean"),
    [
        (["0"], ["0", "0.7.22"], ["0.7.21", "0.0.0-20240101000000-abcdefabcdef"], ["0.7.22", "1.0.0"]),
        (["0"], ["0.5.0", "0.7.22"], ["0.4.0", "0.7.21"], ["0.7.22"]),
        (["0", "1.2.0"], ["2.0.0", "2.1.0"], ["1.1.0", "2.0.5"], ["1.2.0", "2.1.0"]),
        (["0"], ["0", "not a version"], ["0.7.22"], []),
    ],
)
def test_gos_custom_range_supplies_what_the_standard_one_lacks(embedded, standard, custom, affected, clean):
    embedded.run(go_record(standard, custom))
    found = [version for version in affected + clean if verdicts(embedded, f"pkg:golang/{MODULE}@v{version}")]
    assert found == affected


def test_gos_custom_fix_disputes_nothing_with_another_source(embedded):
    embedded.run(go_record(["0"], ["0", "0.7.22"]), osv("GHSA-1", cve(1), affected=[entry("Go", MODULE, "0.7.22")]))
    assert embedded.conflicts(cve(1)) == {}


def test_osvs_early_shape_is_read(embedded):
    affects = {"ranges": [{"type": "ECOSYSTEM", "introduced": "1.0", "fixed": "2.0"}], "versions": ["0.9"]}
    early = {"package": {"ecosystem": "PyPI", "name": "quill"}, "affects": affects}
    embedded.run({"id": "PYSEC-2021-1", "modified": "2021-03-01T00:00:00Z", **early})
    found = [version for version in ("0.8", "0.9", "1.5", "2.0") if verdicts(embedded, f"pkg:pypi/quill@{version}")]
    assert found == ["0.9", "1.5"]


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ("lessThan", {"0.9.0": "unknown", "1.5.0": "affected", "2.1.0": None}),
        ("lessThanOrEqual", {"0.9.0": "unknown", "1.5.0": "affected", "2.1.0": "unknown"}),
    ],
)
def test_an_unsaid_version_is_unknown_unless_it_follows_a_stated_fix(embedded, end, expected):
    embedded.run(cve_record(cve(1), {"version": "1.0.0", end: "2.0.0", "status": "affected", "versionType": "semver"}))
    assert {version: verdicts(embedded, f"pkg:npm/widget@{version}").get(cve(1)) for version in expected} == expected
