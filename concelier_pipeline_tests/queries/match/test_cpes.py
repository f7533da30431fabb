"""Software that has no purl."""

import json

import pytest

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline.packages.versions.cpe_versions import version_order
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, in_order
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import CRITICAL, cpe_match, cve, cve_record, nvd_record

A, PAD, KERNEL = cve(1), "cpe:2.3:a:quill:pad", "cpe:2.3:o:linux:linux_kernel"
BELOW_2 = cpe_match("a:quill:pad", EndExcluding="2.0")


def verdict(*asked, as_of=None, **options):
    findings = Advisories(as_of=as_of).match_report(asked, **options)["findings"]
    return "".join(finding["verdict"] for finding in findings) or None


@pytest.mark.parametrize(
    ("match", "answers"),
    [
        (
            BELOW_2,
            {"1.9": "affected", "2.0rc1": "affected", "2": None, "*": "unknown", "-": "unknown", "trunk": "unknown"},
        ),
        (
            cpe_match("a:quill:pad", StartExcluding="1.0", EndIncluding="1.10"),
            {"1.0": None, "1.0a": "affected", "1.9": "affected", "1.10": "affected", "1.10.1": None},
        ),
        (cpe_match("a:quill:pad", StartIncluding="1.0"), {"1.0": "affected", "0.9": None}),
        (cpe_match("a:quill:pad"), {"7": "affected"}),
        (cpe_match("a:quill:pad:-"), {"7": None, "-": "affected"}),
        (cpe_match("a:quill:pad:1.2:-"), {"1.2": "affected", "1.2.0": "affected", "1.2:rc1": None, "1.3": None}),
        (cpe_match("a:quill:pad:1.2:sp1"), {"1.2:SP1": "affected", "1.2:-": None, "1.2": "unknown"}),
        (cpe_match("a:quill:pad:1.2:p5"), {"1.2p5": "affected", "1.2-p5": "affected", "1.2p6": None}),
        (cpe_match("a:quill:pad:1.2p5"), {"1.2:p5": "affected", "1.2:p6": None, "1.2": None}),
        (cpe_match("a:quill:pad:1.2:milestone1"), {"1.2.M1": "affected", "1.2:m1": "affected", "1.2.M2": None}),
        (cpe_match("a:quill:pad:1.2"), {"1.2-h1": "affected", "1.2f": None}),
        (cpe_match("a:quill:pad", EndIncluding="1.2"), {"1.2p1": "affected", "1.2:p1": "affected"}),
        (cpe_match("a:quill:pad", EndExcluding="1.2-h3"), {"1.2-h2": "affected", "1.2-h3": None, "1.2:h4": None}),
        (cpe_match("a:quill:pad", StartIncluding="2.3", EndExcluding="2.3b4"), {"2.3b3": "affected", "2.2": None}),
        (cpe_match("a:quill:pad", StartIncluding="3", EndExcluding="2"), dict.fromkeys(("1", "2.5", "4"), "unknown")),
        (cpe_match("a:quill:pad:1.*"), {"1.5": "affected", "2.1": None}),
        (
            cpe_match("a:quill:pad:*:*:*:*:*:wordpress"),
            {"1:*:*:*:*:wordpress": "affected", "1:*:*:*:*:drupal": None, "1": "unknown"},
        ),
        (cpe_match("a:quill:pad", vulnerable=False), {"1": None}),
    ],
)
def test_one_criterion(embedded, match, answers):
    embedded.run(nvd_record(1, match))
    assert {rest: verdict(f"{PAD}:{rest}") for rest in answers} == answers


def test_the_order_of_versions():
    ordered = ["0.9.8zh", "1.0.0a1", "1.0-beta2", "1.0rc1", "1.0", "1.0a", "1.0.0k", "1.0p1", "1.0.1", "v1.10"]
    assert list(in_order(CPE_SCHEME, set(ordered))) == ordered
    assert version_order("5.2.0.RELEASE") == version_order("5.2")


@pytest.mark.parametrize(
    ("negate", "answers"),
    [(False, {None: "unknown", "10": "affected", "11": None}), (True, {None: "unknown", "10": None, "11": "affected"})],
)
def test_a_platform_has_to_be_known(embedded, negate, answers):
    nodes = [
        {"cpeMatch": [BELOW_2, cpe_match("a:quill:other")]},
        {"negate": negate, "cpeMatch": [cpe_match("o:acme:system:10", vulnerable=False)]},
    ]
    embedded.run(nvd_record(1, configurations=[{"operator": "AND", "nodes": nodes}]))
    platforms = {version: [f"cpe:/o:acme:system:{version}"] if version else [] for version in answers}
    assert {version: verdict(f"{PAD}:1.0", *platforms[version]) for version in answers} == answers
    assert verdict(f"{PAD}:2.0") is None


def test_cve_records_are_heard_and_may_dispute_nvd(pipeline):
    applicable = [{"nodes": [{"operator": "OR", "cpeMatch": [cpe_match("a:quill:pad", EndExcluding="2.5")]}]}]
    listed = cve_record(2, ("Quill", "Pad", "< 3.0"))
    listed["containers"]["cna"]["affected"][0]["cpes"] = [f"{PAD}:*:*:*:*:*:*:*:*"]
    first = pipeline.run(nvd_record(1, BELOW_2, vector=CRITICAL), cve_record(1, cpeApplicability=applicable))
    pipeline.run(listed)
    report = Advisories().match_report(f"{PAD}:2.1")
    assert [(one["verdict"], one["matchedBy"], one["band"]) for one in report["findings"]] == [
        ("disputed", "cpe", "critical"),
        ("affected", "cpe", None),
    ]
    assert report["upgrades"] == [{"purl": f"{PAD}:2.1", "to": "3.0", "fixes": [cve(1), cve(2)], "remaining": []}]
    assert verdict(f"{PAD}:2.1", as_of=first.id) == "disputed"


def test_a_dash_is_no_version(embedded):
    embedded.run(nvd_record(1, BELOW_2))
    assert "0 packages checked" in concelier("match", f"{PAD}:-", "--fail-on", "low", status=4).stdout


def test_the_version_in_a_listed_products_cpe_clears_no_other(embedded):
    listed = cve_record(1, ("Quill", "Pad", "1.0, 1.1 and later"))
    listed["containers"]["cna"]["affected"][0]["cpes"] = [f"{PAD}:1.0"]
    embedded.run(listed)
    assert verdict(f"{PAD}:1.1") == "unknown"


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ("cpe:2.3:a:quil:pad:1.0", "may spell them otherwise"),
        ("cpe:2.3:o:debian:debian_linux:11.0", "backports"),
        (f"{PAD}:1.0-1+deb11u2", "backports"),
    ],
)
def test_what_cannot_be_checked_is_not_clean(embedded, asked, reason):
    embedded.run_whole(nvd_record(1, BELOW_2, cpe_match("o:debian:debian_linux:11.0")))
    assert reason in concelier("match", asked, "--fail-on", "low", status=3).stdout


def test_without_nvd_nothing_is_checked_and_a_cpe_needs_its_product(embedded):
    embedded.run(cve_record(1, cpeApplicability=[{"nodes": [{"cpeMatch": [BELOW_2]}]}]))
    assert "--feed nvd" in concelier("match", f"{PAD}:3.0", "--fail-on", "low", status=3).stdout
    assert "matched by CPE" in concelier("match", f"{PAD}:1.0", "--fail-on", "low", status=4).stdout
    for wrong in ("cpe:2.3:a:quill:*:1.0", "cpe:2.3:a:quill", "cpe:pad"):
        with pytest.raises(UsageError):
            verdict(wrong)


def component(**fields):
    return {"type": "library", "name": "pad", "version": "1.0", "cpe": f"{PAD}:1.0:*:*:*:*:*:*:*"} | fields


def of_syft(name, value):
    return {"properties": [{"name": f"syft:{name}", "value": value}]}


DEBIANS = component(version="1.0-1", purl="pkg:deb/debian/pad@1.0-1")


@pytest.mark.parametrize(
    ("components", "expected"),
    [
        ([component()], "affected"),
        ([component(purl="pkg:generic/pad@1.0")], "affected"),
        ([component(cpe=f"{PAD}:*:*:*:*:*:*:*:*")], "affected"),
        ([component(cpe="cpe:2.3:a:pad:pad:1.0", **of_syft("cpe23", f"{PAD}:1.0"))], "affected"),
        ([component(purl="pkg:npm/pad@1.0")], None),
        ([DEBIANS], None),
        ([component(**of_syft("package:type", "deb"))], None),
        ([DEBIANS, component(purl="pkg:generic/pad@1.0")], None),
        ([DEBIANS | {"name": "pad-1"}, component(purl="pkg:generic/pad@1.0")], None),
        ([component(name="libp1", version="1.0-1", purl="pkg:deb/debian/libp1?upstream=pad"), component()], None),
        ([component(version="1.0-1ubuntu2")], None),
        ([DEBIANS | {"version": "3.0-1"}, component(version=None)], "affected"),
        ([component(cpe=f"{PAD}:-")], "affected"),
        ([component(version=None, cpe=PAD, purl="pkg:generic/pad@1.0")], "affected"),
        ([component(purl="pkg:github/quill/pad@1.0")], "affected"),
        ([component(purl="pkg:github/quill/pad@1.0", **of_syft("package:type", "github-action"))], None),
        ([DEBIANS, component(type="operating-system", name="linux", cpe=f"{KERNEL}:1.0")], "affected"),
    ],
)
def test_an_sboms_components(embedded, tmp_path, components, expected):
    embedded.run(nvd_record(1, BELOW_2, cpe_match("o:linux:linux_kernel", EndExcluding="2")))
    (file := tmp_path / "bom.json").write_text(json.dumps({"bomFormat": "CycloneDX", "components": components}))
    assert verdict(sbom=file) == expected


def test_the_api_takes_cpes_and_every_kind_of_sbom(embedded):
    embedded.run(nvd_record(1, BELOW_2))
    cpe = f"{PAD}:1.0:*:*:*:*:*:*:*"
    reference = {"referenceCategory": "SECURITY", "referenceType": "cpe23Type", "referenceLocator": cpe}
    element = {
        "type": "software_Package",
        "externalIdentifier": [{"externalIdentifierType": "cpe23", "identifier": cpe}],
    }
    xml = f'<bom xmlns="http://cyclonedx.org/schema/bom/1.5"><components><component><cpe>{cpe}</cpe></component></components></bom>'
    bodies = [
        {"purls": [cpe]},
        {"spdxVersion": "SPDX-2.3", "packages": [{"externalRefs": [reference]}]},
        {"@graph": [element]},
    ]
    with serving() as server:
        for body in (*map(json.dumps, bodies), xml):
            [finding] = server.client().post("/v1/lnm/match", content=body).json()["findings"]
            assert (finding["purl"], finding["package"], finding["verdict"]) == (cpe, PAD, "affected")
