import json
import zipfile

import pytest

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import distro, product_statuses
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.records import CRITICAL, cpe_match, cve, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement
from concelier_pipeline_tests.support.vex import OF_SHOP, SHOP, TOOL, WIDGET, A, is_cleared


@pytest.mark.parametrize(
    ("stated", "unused"),
    [
        (statement(A, WIDGET), None),
        (statement("go-1", "pkg:npm/widget"), None),
        (statement(A, WIDGET, status="fixed"), None),
        (statement("X-1", WIDGET) | {"vulnerability": {"name": "X-1", "aliases": ["GHSA-a"]}}, None),
        (statement(A, SHOP), None),
        (statement(A, "pkg:npm/shop", WIDGET), None),
        ({"vulnerability": A, "products": [SHOP], "subcomponents": [WIDGET], "status": "not_affected"}, None),
        (statement(A, "pkg:npm/widget@1.0.1"), "another product"),
        (statement(A, "pkg:npm/widget@1.0.0+other"), "another product"),
        (statement(A, f"{WIDGET}?repository_url=npm.example"), "another product"),
        (statement(A, "pkg:npm/shop@2.0.0", WIDGET), "another product"),
        (statement(A, SHOP, TOOL), "another product"),
        (statement(A, WIDGET, products=[]), "another product"),
        (statement(cve(2), WIDGET), "no finding"),
        (statement(A, WIDGET) | {"vulnerability": {"name": cve(2), "aliases": ["GHSA-a"]}}, "no finding"),
        (statement(A, WIDGET, status_notes="Expires 2020-01-01."), "expired"),
        (statement(A, WIDGET, status_notes="It expires on 2020-01-01, so ask again"), "expired"),
        (statement(A, WIDGET, status_notes="Expires 30 days after the release"), "cannot be read"),
        (statement(A, WIDGET, status_notes="Expires 2020/01/31"), "expired"),
        (statement(A, WIDGET) | {"vulnerability": {"@id": f"https://nvd.example/vuln/{A}"}}, None),
        (statement(A, "shop@3.0.0", WIDGET), None),
        (
            statement(A, "", products=[{"@id": "pkg:npm/widget@2.0.0", "identifiers": {"purl": "pkg:npm/widget"}}]),
            "another",
        ),
    ],
)
def test_a_statement_applies_only_to_what_it_names(judge, stated, unused):
    report = judge(openvex(stated))
    assert is_cleared(report) == (unused is None)
    assert [unused in one["cause"] for one in report["unusedVex"]] == [True] * bool(unused)


def test_the_latest_statement_counts_in_whichever_file(judge):
    later = statement(A, SHOP, status="affected", timestamp="2025-02-01T01:00:00.123456789+01:00")
    report = judge(openvex(later), openvex(statement(A, WIDGET)))
    assert (is_cleared(report), report["findings"][0]["vex"]["status"]) == (False, "affected")
    cleared_later = statement(A, WIDGET, timestamp="2025-03-01")
    assert is_cleared(judge(openvex(cleared_later), openvex(later)))


def test_a_statement_with_no_sound_date_overrules_only_towards_a_finding(judge):
    affected, misdated = statement(A, WIDGET, status="affected"), statement(A, WIDGET, timestamp="2205-01-01")
    assert not is_cleared(judge(openvex(affected, misdated)))
    assert not is_cleared(judge(openvex(affected) | {"timestamp": None}, openvex(statement(A, WIDGET))))


def test_a_package_does_not_stand_for_what_it_needs_if_it_is_only_a_part(judge):
    newer = "pkg:npm/widget@2.0.0"
    needs = [
        {"ref": "root", "dependsOn": [newer]},
        {"ref": newer, "dependsOn": [TOOL]},
        {"ref": TOOL, "dependsOn": [WIDGET]},
    ]
    sbom = cyclonedx(newer, TOOL, WIDGET, subject={"purl": SHOP}, dependencies=needs)
    assert is_cleared(judge(openvex(statement(A, TOOL)), sbom=sbom))
    assert not is_cleared(judge(openvex(statement(A, SHOP, TOOL), statement(A, newer, status="fixed")), sbom=sbom))


def test_a_program_in_an_image_clears_only_what_nothing_else_needs(judge):
    def image(**needs):
        purls = {"shop": SHOP, "tool": TOOL, "root": "root"}
        dependencies = [{"ref": purls[name], "dependsOn": parts} for name, parts in needs.items()]
        return cyclonedx(SHOP, TOOL, WIDGET, subject={"name": "image"}, dependencies=dependencies)

    document = openvex(statement(A, SHOP, WIDGET))
    assert is_cleared(judge(document, sbom=image(root=[SHOP, TOOL], shop=[WIDGET])))
    assert not is_cleared(judge(document, sbom=image(root=[SHOP, TOOL], shop=[WIDGET], tool=[WIDGET])))
    assert not is_cleared(judge(document, sbom=image()))
    assert is_cleared(judge(document, sbom=image(), product=SHOP))


def test_spdx_tells_what_it_describes(judge):
    packages = [
        {"SPDXID": name, "externalRefs": [{"referenceType": "purl", "referenceLocator": purl}]}
        for name, purl in (("shop", SHOP), ("widget", WIDGET))
    ]
    sbom, document = {"spdxVersion": "SPDX-2.3", "packages": packages}, openvex(statement(A, SHOP, WIDGET))
    assert not is_cleared(judge(document, sbom=sbom))
    assert is_cleared(judge(document, sbom=sbom | {"documentDescribes": ["shop"]}))


def analysis(*affects, state="not_affected", **fields):
    flaw = {"id": A, "analysis": {"state": state, "justification": "code_not_reachable"}, "affects": list(affects)}
    return {"bomFormat": "CycloneDX", "vulnerabilities": [flaw]} | fields


def about(name, version):
    return {"metadata": {"component": {"bom-ref": "it", "name": name, "version": version}}}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (analysis({"ref": "w1"}), True),
        (analysis({"ref": "urn:cdx:aaaa/1#w1"}), True),
        (analysis({"ref": "urn:cdx:bbbb/1#w1"}), False),
        (analysis({"ref": f"urn:cdx:bbbb/1#{WIDGET}"}), True),
        (analysis({"ref": "w1"}, state="exploitable"), False),
        (analysis({"ref": "w1", "versions": [{"range": "vers:npm/>=0.5.0|<1.1.0"}]}), True),
        (analysis({"ref": "w1", "versions": [{"version": "1.1.0"}]}), False),
        (analysis({"ref": "w1", "versions": [{"version": "1.0.0", "status": "affected"}]}), False),
        (analysis({"ref": "w1"}, components=[{"bom-ref": "w1", "purl": TOOL}]), False),
        (analysis({"ref": "w"}, components=[{"bom-ref": "w", "purl": "pkg:npm/widget", "version": "2.0.0"}]), False),
        (analysis({"ref": "w"}, components=[{"bom-ref": "w", "name": "shop", "group": "another"}]), False),
        (
            analysis({"ref": "w1", "versions": [{"version": "1.0.0", "status": "affected"}, {"range": "vers:npm/*"}]}),
            False,
        ),
        (analysis({"ref": "it"}, **about("shop", "3.0.0")), True),
        (analysis({"ref": "it"}, **about("shop", "2.0.0")), False),
        (analysis({"ref": WIDGET}, **about("another", "3.0.0")), False),
    ],
)
def test_cyclonedx(judge, document, expected):
    assert is_cleared(judge(document, sbom=OF_SHOP | {"components": [{"bom-ref": "w1", "purl": WIDGET}]})) == expected


@pytest.mark.parametrize(("product", "expected"), [("shop", True), ("another", False)])
def test_csaf(judge, product, expected):
    document = product_statuses({A: {"known_not_affected": [(product, WIDGET)]}})
    document["vulnerabilities"][0]["flags"] = [
        {"label": "component_not_present", "product_ids": [f"{product}:{WIDGET}"]}
    ]
    report = judge(document)
    assert is_cleared(report) == expected
    assert [one["vex"]["justification"] for one in report["suppressed"]] == ["component_not_present"] * expected


@pytest.mark.parametrize(
    ("category", "versions", "expected"),
    [
        ("product_version_range", "vers:npm/>=2.0.0", True),
        ("product_version_range", ">=4.0.0", False),
        ("patch_level", "7", False),
    ],
)
def test_a_csaf_product_is_limited_by_its_branch(judge, category, versions, expected):
    document = product_statuses({A: {"known_not_affected": [("pkg:npm/shop", WIDGET)]}})
    tree = document["product_tree"]
    product = tree["full_product_names"].pop(0) | {"product_identification_helper": {"purl": "pkg:npm/shop"}}
    tree["branches"] = [{"category": category, "name": versions, "product": product}]
    assert is_cleared(judge(document)) == expected


def test_a_distributions_release_an_erratum_and_a_cpe(embedded, tmp_path):
    erratum = distro("DSA-1-1", "Debian:12", "heron", "2-1", upstream=[A, cve(2)])
    embedded.run(erratum, nvd_record(3, cpe_match("a:quill:pad", EndExcluding="2")))
    asked = ["pkg:deb/debian/heron@1-1?arch=amd64&distro=debian-12.4", "cpe:2.3:a:quill:pad:1.0"]

    def cleared(*statements):
        report = Advisories().match_report(asked, vex=saved(tmp_path / "vex.json", openvex(*statements)))
        return [one["advisoryId"] for one in report["suppressed"]]

    assert cleared(statement(A, "pkg:deb/debian/heron@1-1?distro=bookworm"), statement(cve(3), asked[1])) == [A, cve(3)]
    assert cleared(statement("DSA-1-1", "pkg:deb/debian/heron")) == [A, cve(2)]
    others = "pkg:deb/debian/heron@1-1?distro=debian-11", "pkg:deb/debian/heron@1-1?arch=arm64"
    assert cleared(*(statement(A, purl) for purl in others), statement(cve(3), "cpe:2.3:a:quill:pad:1.1")) == []


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (openvex(statement(A, WIDGET, status="ignored")), r"statements\[0\].status"),
        (openvex(statement(A, WIDGET, timestamp="yesterday")), "(?i)yesterday"),
        (openvex(statement(A, "", products=[{"@id": SHOP, "subComponents": []}])), "subComponents"),
        (openvex(statement(A, WIDGET) | {"vulnerability": {}}), "has no `name`"),
        (OF_SHOP, "this is an SBOM"),
        ({"id": "GHSA-a"}, "not OpenVEX"),
    ],
)
def test_a_faulty_document_is_refused_whole(judge, document, cause):
    with pytest.raises(UsageError, match=cause):
        judge(document)


def test_accepting_a_finding_turns_the_gate_green_until_it_expires(judge, tmp_path, monkeypatch):
    file = tmp_path / "accepted.json"
    gate = ["match", WIDGET, "--fail-on", "low", "--vex", file]
    accept = ["--why", "Never called.", "--expires", "2099-01-01", "--vex", file]
    assert "its findings are: none" in concelier("accept", A, "pkg:npm/widget@2.0.0", *accept, status=1).stderr
    assert "version" in concelier("accept", A, "pkg:npm/widget", *accept, status=2).stderr
    concelier("accept", "GO-1", "pkg:npm/widget@1.5.0", *accept, "--author", "first")
    assert "another product or version" in concelier(*gate, status=4).stdout
    concelier("accept", "GO-1", WIDGET, *accept, "--author", "second")
    assert "Risk accepted, by second, until 2099-01-01: Never called." in concelier(*gate).stdout
    assert json.loads(file.read_text())["version"] == 2
    monkeypatch.setattr("concelier_pipeline.snapshot.decisions.now", lambda: "2099-01-01T00:00:00.000000Z")
    assert Advisories().match(WIDGET, vex=file).verdict.tolist() == ["affected"]


def test_sarif_has_what_code_scanning_needs(embedded, tmp_path):
    embedded.run_whole(osv("GHSA-a", A, package="widget", vector=CRITICAL, summary="See [this](x) {0}"))
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET, "pkg:npm/widget@1.5.0", "pkg:pypi/quill@1.0"))
    vex = saved(tmp_path / "vex.json", openvex(statement(A, WIDGET)))
    options = ["--sbom", sbom, "--vex", vex, "--format", "sarif", "--fail-on", "high"]
    [run] = concelier_json("match", *options, status=4, cwd=tmp_path)["runs"]
    gap, found = run["results"]
    place = found["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "bom.json"
    assert "widget@1.5.0" in sbom.read_text().splitlines()[place["region"]["startLine"] - 1]
    assert (found["ruleId"], found["level"], "pkg:pypi/quill@1.0" in gap["message"]["text"]) == (A, "error", True)
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert list(rules) == [gap["ruleId"], A]
    assert rules[A]["properties"]["security-severity"] == "9.5"
    assert rules[A]["fullDescription"]["text"] == r"See \[this\](x) {{0}}"


def test_published_documents(embedded, tmp_path):
    zipfile.ZipFile(shared("corpus/other/vex.zip")).extractall(tmp_path)
    embedded.run(
        distro("GHSA-j", "Maven", "com.fasterxml.jackson.core:jackson-databind", "2.10.5.1", "CVE-2020-25649"),
        distro("GHSA-k", "Go", "golang.org/x/crypto", "0.31.0", "CVE-2024-45337"),
    )
    files, crypto = sorted(tmp_path.glob("*vex*.json")), "pkg:golang/golang.org/x/crypto@v0.27.0"
    assert is_cleared(Advisories().match_report(sbom=tmp_path / "jackson.cdx-bom.json", vex=files))
    assert not is_cleared(Advisories().match_report(crypto, vex=files))
    assert is_cleared(Advisories().match_report(crypto, vex=files, product="pkg:golang/github.com/k3s-io/kine@v0.13.2"))
