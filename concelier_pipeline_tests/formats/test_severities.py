import pytest

from concelier_pipeline_tests.formats.samples import CRITICAL, MEDIUM, cve5, observe, osv

BASE = CRITICAL.removeprefix("CVSS:3.1/")
FOURTH = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:L/VI:N/VA:N/SC:N/SI:N/SA:N"


def of_vector(vector):
    seen = observe(osv(severity=[{"type": "CVSS_V3", "score": vector}], database_specific={}))
    [severity] = seen.general.severities
    assert severity.vector == vector
    return severity, seen.warnings


def of_object(**cvss):
    seen = observe(cve5(metrics=[{"cvssV3_1": cvss}]))
    return seen.general.severities[0], seen.warnings


@pytest.mark.parametrize(
    ("vector", "system", "score", "base"),
    [
        ("CVSS:3.0/A:H/I:H/C:H/S:U/UI:N/PR:N/AC:L/AV:N/E:U", "cvssv3", 9.8, BASE),
        (FOURTH + "/E:U/U:Amber", "cvssv4", 6.9, FOURTH.removeprefix("CVSS:4.0/")),
        ("AV:N/AC:L/Au:N/C:P/I:P/A:P/E:POC", "cvssv2", 7.5, "AV:N/AC:L/Au:N/C:P/I:P/A:P"),
    ],
)
def test_only_base_metrics_count(vector, system, score, base):
    severity, warnings = of_vector(vector)
    assert (severity.system, severity.score, severity.base_vector, warnings) == (system, score, base, ())


@pytest.mark.parametrize(
    "vector", [CRITICAL + "/", CRITICAL.lower(), BASE, f"({CRITICAL})", CRITICAL + "/A:H", CRITICAL + "/E:Q"]
)
def test_a_repairable_vector(vector):
    severity, [warning] = of_vector(vector)
    assert (severity.score, severity.base_vector) == (9.8, BASE)
    assert "repaired" in warning


@pytest.mark.parametrize("vector", ["CVSS:3.1/AV:N/AC:L", CRITICAL + "/A:L", CRITICAL.replace("AV:N", "AV:Z"), "9.8"])
def test_a_hopeless_vector_has_no_score(vector):
    severity, [warning] = of_vector(vector)
    assert (severity.score, severity.base_vector) == (None, None)
    assert "no valid CVSS vector" in warning


def test_a_temporal_score_stated_as_base_gives_way_with_its_word():
    severity, [warning] = of_object(vectorString=CRITICAL + "/E:U/RL:O", baseScore=8.5, baseSeverity="HIGH")
    assert (severity.score, severity.label) == (9.8, None)
    assert "8.5" in warning


def test_any_other_stated_score_stands():
    severity, [warning] = of_object(vectorString=MEDIUM, baseScore=6)
    assert severity.score == 6.0
    assert "5.3" in warning


@pytest.mark.parametrize("stated", ["dep", 11, -1, True])
def test_an_invalid_score_is_computed(stated):
    severity, warnings = of_object(vectorString=MEDIUM, baseScore=stated)
    assert (severity.score, len(warnings)) == (5.3, 1)
