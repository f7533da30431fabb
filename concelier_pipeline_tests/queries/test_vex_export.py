"""A watch's statements, exported for customers and other scanners."""

import json
from urllib.parse import unquote

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from concelier_pipeline import Advisories, NotFoundError
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import MEDIUM, cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

WIDGET, DIGEST, SERIAL = "pkg:npm/widget@1.2.0", "sha256:" + "ab" * 32, "3e671687-395b-41f5-a30f-a58921a69b79"
TOOLS = "pkg:deb/debian/herontools@1:2.36.1-8?arch=amd64&upstream=heron%402.36.1-8&distro=debian-12"
IMAGE = {"type": "container", "name": "ghcr.io/acme/shop:3", "version": DIGEST}


@pytest.fixture
def sbom(embedded, tmp_path):
    """Watches an image. Its flaws 1 and 4 are ruled out, 2 is accepted, and 3 has no statement."""
    flaws = [osv(f"GHSA-{number}", cve(number), package="widget", vector=MEDIUM) for number in (1, 2, 3)]
    embedded.run_whole(*flaws, distro("DEBIAN-4", "Debian:12", "heron", "9.0-1", cve(4)))
    listed = cyclonedx(WIDGET, TOOLS, subject=IMAGE, serialNumber=f"urn:uuid:{SERIAL}", version=7)
    Advisories().watch("shop", file := saved(tmp_path / "bom.json", listed))
    with pytest.raises(NotFoundError, match="has a statement yet"):
        Advisories().export_vex("shop")
    for number in (1, 4):
        reason = {"justification": "vulnerable_code_not_present", "expires_at": "2098-01-01"}
        Advisories().rule_out(cve(number), watch="shop", **reason)
    Advisories().accept(cve(2), watch="shop", why="We are affected.", expires_at="2099-01-01")
    return file


def exported(form):
    with pytest.warns(UserWarning, match="no statement, and so are not in the document: 1"):
        return Advisories().export_vex("shop", form)


def is_within(stated, scanned):
    """Compares two purls as Trivy and Grype do: all that the statement has, the scanned purl must have too."""
    wanted, given = PackageURL.from_string(stated), PackageURL.from_string(scanned)
    is_same_name = (wanted.type, wanted.namespace, wanted.name) == (given.type, given.namespace, given.name)
    return (
        is_same_name
        and wanted.version in (None, given.version)
        and wanted.qualifiers.items() <= given.qualifiers.items()
    )


def statuses(document, flaw, product, package):
    return [
        statement["status"]
        for statement in document["statements"]
        if flaw in (statement["vulnerability"]["name"], *statement["vulnerability"].get("aliases", ()))
        and any(
            is_within(named["@id"], product) and any(is_within(part["@id"], package) for part in named["subcomponents"])
            for named in statement["products"]
        )
    ]


def test_other_scanners_find_their_own_names_in_the_openvex(sbom):
    document = exported("openvex")
    in_trivy = f"pkg:oci/shop@{DIGEST}?arch=amd64&repository_url=ghcr.io%2Facme%2Fshop"
    assert statuses(document, "GHSA-1", in_trivy, WIDGET) == ["not_affected"]
    assert statuses(document, cve(2), in_trivy, WIDGET) == ["affected"]
    for package in (TOOLS, "pkg:deb/debian/herontools@2.36.1-8?arch=amd64&distro=debian-12.4&epoch=1"):
        assert statuses(document, cve(4), in_trivy, package) == ["not_affected"]
    assert statuses(document, cve(1), "pkg:oci/shop@sha256:" + "cd" * 32, WIDGET) == []
    assert document == exported("openvex")


def test_the_cyclonedx_is_valid_and_points_at_components(sbom):
    document = exported("cyclonedx")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(document)) is None
    purls = {component["bom-ref"]: component["purl"] for component in document["components"]}
    by_id = {entry["id"]: entry for entry in document["vulnerabilities"]}
    assert (by_id[cve(1)]["source"]["name"], by_id["GHSA-1"]["source"]["name"]) == ("NVD", "GITHUB")
    assert [by_id[cve(number)]["analysis"]["state"] for number in (1, 2)] == ["not_affected", "exploitable"]
    [link] = (affected["ref"] for affected in by_id[cve(4)]["affects"])
    assert (purls[link], unquote(link)) == (TOOLS, f"urn:cdx:{SERIAL}/7#{TOOLS}")


@pytest.mark.parametrize("form", ["openvex", "cyclonedx"])
def test_an_export_gives_the_same_gate_until_its_statements_end(embedded, sbom, tmp_path, monkeypatch, form):
    def still_open(document):
        report = Advisories().match_report(sbom=sbom, vex=saved(tmp_path / "vex.json", document))
        return sorted(finding["advisoryId"] for finding in report["findings"])

    early = exported(form)
    assert still_open(early) == [cve(3)]
    embedded.run(kev([2]))
    assert still_open(early) == [cve(2), cve(3)]
    monkeypatch.setattr("concelier_pipeline.snapshot.decisions.now", lambda: "2098-06-01T00:00:00.000000Z")
    assert len(still_open(early)) == 4
    late = json.dumps(exported(form))
    assert "not_affected" not in late
    assert "the acceptance has ended because the flaw is now known to be exploited" in late


@pytest.mark.parametrize("form", ["openvex", "cyclonedx"])
def test_a_package_is_not_called_unaffected_while_a_copy_of_it_is_open(embedded, tmp_path, form):
    embedded.run_whole(osv("GHSA-1", cve(1), package="widget"))
    copies = [f"{WIDGET}?package-id={number}" for number in (1, 2)]
    listed = [{"type": "library", "name": "widget", "purl": purl, "bom-ref": purl[-1]} for purl in copies]
    entry = {"id": cve(1), "analysis": {"state": "not_affected"}, "affects": [{"ref": "1"}]}
    vex = saved(tmp_path / "vex.json", {"bomFormat": "CycloneDX", "specVersion": "1.6", "vulnerabilities": [entry]})
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(components=listed)), vex=vex)
    with pytest.raises(NotFoundError, match="has a copy that they are not true of: 1"):
        Advisories().export_vex("shop", form)


def test_an_acceptance_of_the_last_release_is_exported_as_affected_before_a_run_migrates_it(embedded, tmp_path):
    embedded.run_whole(osv("GHSA-1", cve(1), package="widget"))
    earlier = statement(cve(1), WIDGET, status_notes="By me. Expires 2099-01-01T00:00:00Z.", justification=None)
    vex = saved(tmp_path / "accepted.openvex.json", openvex(earlier))
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET, subject=IMAGE)), vex=vex)
    assert [stated["status"] for stated in Advisories().export_vex("shop")["statements"]] == ["affected"]


@pytest.mark.parametrize("form", ["openvex", "cyclonedx"])
def test_a_suppliers_acceptance_does_not_pass_a_customers_gate(embedded, sbom, tmp_path, form):
    customer = embedded.another()
    customer.run_whole(*(osv(f"GHSA-{number}", cve(number), package="widget", vector=MEDIUM) for number in (1, 2)))
    report = Advisories(customer.tenant).match_report(sbom=sbom, vex=saved(tmp_path / "vex.json", exported(form)))
    assert [finding["advisoryId"] for finding in report["suppressed"]] == [cve(1)]
    assert [(finding["advisoryId"], finding["vex"]["why"]) for finding in report["findings"]] == [
        (cve(2), "We are affected.")
    ]
