import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.match.sarif_locations import Locations, SourceFile
from concelier_pipeline_tests.support.command import concelier_json
from concelier_pipeline_tests.support.records import HIGH, cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

WIDGET = "pkg:npm/widget@1.0.0"
COMMITTED = [
    SourceFile("Dockerfile", b"FROM node:20 AS build\nFROM debian:12\n"),
    SourceFile("requirements.txt", b"flask==4.2.1\nDjango_Rest==4.2.1\n"),
    SourceFile("package-lock.json", b'"widget": "^1",\n\n\n\n"node_modules/@acme/widget": {\n"version": "1.0.0",\n'),
    SourceFile("go.mod", b"module shop\nrequire example.org/quill/v2 v2.3.0\n"),
]


@pytest.mark.parametrize(
    ("purl", "path", "number"),
    [
        ("pkg:pypi/django-rest@4.2.1", "requirements.txt", 2),
        ("pkg:npm/%40acme/widget@1.0.0", "package-lock.json", 6),
        ("pkg:golang/example.org/quill/v2@v2.3.0", "go.mod", 2),
        ("pkg:deb/debian/curl@7.88-1?distro=debian-12", "Dockerfile", 2),
        ("pkg:pypi/django-rest@4.2", "bom.json", 1),
        ("cpe:2.3:a:quill:pad:1.0", "bom.json", 1),
    ],
)
def test_a_result_points_at_the_line_that_a_pull_request_would_change(purl, path, number):
    assert Locations([SourceFile("bom.json")], COMMITTED).of(purl)[:2] == (path, number)


def test_an_accepted_risk_is_a_suppression_and_the_gate_is_in_the_log(embedded, tmp_path):
    embedded.run_whole(*(osv(f"GHSA-{number}", cve(number), package="widget", vector=HIGH) for number in (1, 2, 3)))
    saved(tmp_path / "bom.json", cyclonedx(WIDGET))
    (tmp_path / "yarn.lock").write_text('widget@^1:\n  version "1.0.0"\n')
    vex = saved(tmp_path / "vex.json", openvex(statement(cve(3), WIDGET)))
    Advisories().accept(cve(1), WIDGET, why="Behind a proxy.", expires_at="2099-01-01", vex=vex)
    options = ["--sbom=bom.json", "--vex=vex.json", "--format=sarif", "--locate-in=yarn.lock", "--fail-on=exploited"]
    [run] = concelier_json("match", *options, status=3, cwd=tmp_path)["runs"]
    gap, still_open, accepted = run["results"]
    assert "KEV" in gap["message"]["text"]
    assert (still_open["ruleId"], {"suppressions", "partialFingerprints"} & set(still_open)) == (cve(2), set())
    assert still_open["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "yarn.lock"}
    [suppression] = accepted["suppressions"]
    assert (suppression["status"], suppression["justification"][:13]) == ("accepted", "Risk accepted")
    assert "not affected" not in str(accepted).replace("_", " ")
    [invocation] = run["invocations"]
    assert (invocation["exitCode"], invocation["properties"]["gate"]["passed"]) == (3, False)
