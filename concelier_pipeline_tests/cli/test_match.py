import json
import subprocess

import pytest

from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json
from concelier_pipeline_tests.support.records import HIGH, MEDIUM, cve, kev, osv

WIDGET = "pkg:npm/widget@2.0.0"


@pytest.fixture
def first_run(embedded):
    return embedded.run_whole(
        osv("GHSA-1", cve(1), package="widget", vector=MEDIUM),
        osv("ACME-1", cve(1), package="widget", span=("0", "3.0.0")),
        osv("GHSA-2", cve(2), package="widget", span=("0", "2.1.0"), vector=HIGH),
        osv("ACME-3", package="unrated"),
        kev([2]),
    )


def test_json_has_the_fixed_keys_and_answers_for_the_past(embedded, first_run):
    embedded.run(osv("ACME-1", cve(1), day=2, package="widget"))
    assert len(concelier_json("match", WIDGET)["findings"]) == 1
    found = concelier_json("match", WIDGET, "--as-of", first_run.id)["findings"][0]
    assert (found["purl"], found["advisoryId"], found["verdict"]) == (WIDGET, cve(1), "disputed")
    assert [[claim[key] for key in ("source", "advisoryId", "verdict", "fixed")] for claim in found["claims"]] == [
        ["ghsa", "GHSA-1", "unaffected", ["2.0.0"]],
        ["acme", "ACME-1", "affected", ["3.0.0"]],
    ]


def test_the_table_of_an_sbom_puts_the_gravest_first_and_keeps_text_as_text(first_run):
    components = [{"name": "[red]odd\x1b[2J\nNo findings", "components": [{"purl": WIDGET}]}]
    page = concelier("match", "--sbom", "-", input=json.dumps({"bomFormat": "CycloneDX", "components": components}))
    assert [line.rstrip() for line in page.stdout.splitlines()[2:]] == [
        "2 findings of 2 flaws: 1 high, 1 medium; 1 known exploited",
        "With a fix: 2. With no known fix: 0.",
        "",
        WIDGET,
        "  Advisory       Verdict   Severity        Fixed in  Who says so",
        "  CVE-2099-0002  affected  high EXPLOITED  2.1.0     ghsa",
        "    Invented flaw",
        "  CVE-2099-0001  disputed  medium          3.0.0     ghsa: not affected",
        "                                                     acme: affected",
        "    range-disagree",
        "  Upgrade to 3.0.0",
        "",
        "Not checked",
        "  1: it has no purl",
        r"    [red]odd\x1b[2J\nNo findings",
        "",
        "Checked npm against 4 records from acme, ghsa, the newest of 2025-01-01",
        "2 findings (1 affected, 1 disputed, 1 known exploited); 1 package checked, 1 not checked.",
    ]


@pytest.mark.parametrize(
    ("purl", "band", "status"),
    [
        (WIDGET, "HIGH", 4),
        (WIDGET, "critical", 0),
        ("pkg:npm/widget@2.5.0", "medium", 4),
        ("pkg:npm/widget@nightly", "high", 4),
        ("pkg:npm/unrated@1.0.0", "critical", 4),
        ("pkg:oci/widget@1", "low", 3),
    ],
)
def test_fail_on(first_run, purl, band, status):
    assert "findings" in concelier_json("match", purl, "--fail-on", band, status=status)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_does_not_pass_a_failure(first_run, form):
    with subprocess.Popen([*CONCELIER, "match", WIDGET, "--fail-on", "low", *form], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode != 0


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "give a purl"),
        ([WIDGET, "--fail-on", "severe"], 2, "--fail-on takes one of"),
        (["--sbom", "absent.json"], 1, "absent.json"),
        ([WIDGET, "--tenant", "other"], 1, "no tenant 'other'"),
        ([WIDGET], 1, "published no advisories"),
    ],
)
def test_nothing_looks_clean_by_mistake(embedded, arguments, status, cause):
    embedded.run()
    assert cause in concelier("match", *arguments, status=status).stderr
