"""The changes to send upstream touch only what is wrong."""

import json
import subprocess

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import cve_record, entry
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import program

FLAW, WIDGET = cve(1), "pkg:npm/widget"
COMMITS = {"type": "GIT", "repo": "https://example.org/r", "events": [{"introduced": "0"}, {"fixed": "a" * 40}]}


def exported(folder):
    written = Advisories().export_correction(FLAW, folder)
    return written, {path.stem: json.loads(path.read_text()) for path in folder.glob("*/*.json")}


def test_each_wrong_record_is_corrected_in_its_own_layout(embedded, tmp_path):
    other, endless = entry("npm", "gadget", "9.0.0"), {"last_known_affected_version_range": "<= 2.4.0"}
    branches = [entry("npm", "widget", "1.5.0"), entry("npm", "widget", None, "2.0.0", database_specific=endless)]
    ghsa = osv("GHSA-a", FLAW, affected=[*branches, other], details="Two\u2028lines.", database_specific={"kept": 1})
    listed = entry("npm", "widget", "1.5.0", versions=["1.0.0", "1.7.0", "2.1.0"])
    listed["ranges"].insert(0, COMMITS)
    right = osv("GO-1", FLAW, affected=[branches[0], entry("npm", "widget", "2.5.0", "2.0.0")])
    not_osv = cve_record(FLAW, {"version": "0", "lessThan": "4.0.0", "versionType": "semver", "status": "affected"})
    embedded.run(
        ghsa, osv("PYSEC-1", FLAW, affected=[listed]), right, not_osv, osv("HSEC-1", FLAW, cve(2), package="widget")
    )
    with pytest.raises(NotFoundError, match="no standing correction"):
        exported(tmp_path / "out")
    Advisories().correct(FLAW, WIDGET, range="<1.5|>=2.0.0|<2.5.0", why="Read the fix.")
    written, records = exported(tmp_path / "out")
    assert records.keys() == {"GHSA-a", "PYSEC-1"}
    assert records["GHSA-a"] == ghsa | {"affected": [*right["affected"], other]}
    events = [event for branch in right["affected"] for event in branch["ranges"][0]["events"]]
    ranges = [COMMITS, {"type": "ECOSYSTEM", "events": events}]
    assert records["PYSEC-1"]["affected"] == [listed | {"ranges": ranges, "versions": ["1.0.0", "2.1.0"]}]
    assert [record["source"] for record in written["notExported"]] == ["cve", "hsec"]
    assert not written["notices"]

    change = written["changes"][0]
    subprocess.run([program("git"), "apply", "--reverse", change["diff"]], cwd=tmp_path / "out" / "ghsa", check=True)
    assert json.loads((tmp_path / "out" / "ghsa" / "GHSA-a.json").read_text()) == ghsa


def test_correcting_the_wrong_and_the_right_package_moves_the_flaw(embedded, tmp_path):
    embedded.run(osv("GHSA-a", FLAW, affected=[entry("PyPI", "flow-drill", "2.4.3")]))
    embedded.run(osv("PYSEC-1", FLAW, affected=[entry("PyPI", "flow", "2.4.3")]))
    clearing = "correct", FLAW, "pkg:pypi/flow", "--not-affected"
    assert "with --why" in concelier(*clearing, status=2).stderr
    seen = concelier_json(*clearing, "--dry-run")["seen"]
    printed = concelier(*clearing, "--why", "It is in the provider.", "--seen", seen).stdout
    assert "affected → suppressed" in printed
    assert "left with no package" in concelier("export", "correction", FLAW, "-o", tmp_path / "first").stderr
    Advisories().correct(FLAW, "pkg:pypi/flow-drill", range="<2.4.3", why="GitHub is right.")
    assert [made["range"] for made in concelier_json("corrections", FLAW)] == [None, "vers:pypi/<2.4.3"]
    _, records = exported(tmp_path / "second")
    assert {name: [moved["package"]["name"] for moved in record["affected"]] for name, record in records.items()} == {
        "PYSEC-1": ["flow-drill"]
    }


def test_what_osv_cannot_say_is_named(embedded, tmp_path):
    embedded.run(osv("GHSA-a", FLAW, package="widget"), osv("GO-1", FLAW, cve(2), package="gadget"))
    Advisories().correct(FLAW, WIDGET, range=">1.0.0|<2.0.0", why="Read the fix.")
    Advisories().correct(FLAW, "pkg:npm/gadget", not_affected=True, why="It has only the other flaw.")
    written, _ = exported(tmp_path / "out")
    assert "does not say exactly" in written["notices"][0]
    assert [(record["advisoryId"], "several flaws" in record["cause"]) for record in written["notExported"]] == [
        ("GO-1", True)
    ]
