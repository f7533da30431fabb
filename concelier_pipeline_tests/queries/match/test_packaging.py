"""Libraries that a distribution's package installed, kernel headers, and the CPEs beside a build system's purl."""

import json

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.settings import TenantSettings
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.generators import Installed, InventedImage, docker_scout
from concelier_pipeline_tests.support.matching import distro, report
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.records import CRITICAL, cpe_match, cve, nvd_record, osv
from concelier_pipeline_tests.support.sboms import openvex, saved, statement

HERON, DEB = "pkg:pypi/heron@1.26.5", "pkg:deb/debian/python3-heron@1.26.5-3?distro=debian-12&upstream=heron"
UPSTREAM = distro("PYSEC-1", "PyPI", "heron", "1.26.18", cve(1), vector=CRITICAL)
OTHER = distro("DEBIAN-CVE-2099-0009", "Debian:12", "other", "1")


def image(folder="/usr/lib/python3/dist-packages"):
    located = [{"name": "syft:location:0:path", "value": f"{folder}/heron-1.26.5.dist-info/METADATA"}]
    return {"bomFormat": "CycloneDX", "components": [{"purl": DEB}, {"purl": HERON, "properties": located}]}


def debian(fixed, day=1):
    return distro("DSA-1", "Debian:12", "heron", fixed, cve(1), day=day)


def verdicts(found):
    return {finding.purl: finding.verdict for finding in found.findings}


def test_the_distributions_fix_clears_the_library_that_its_package_installed(pipeline):
    pipeline.run_whole(UPSTREAM, debian("1.26.5-2"))
    found = report(pipeline, sbom=image())
    [cleared] = found.suppressed
    assert (found.findings, found.upgrades, found.checked, cleared.purl) == ((), (), 2, HERON)
    assert [(claim.advisory_id, claim.verdict) for claim in (*cleared.owner_claims, *cleared.claims)] == [
        ("DSA-1", "unaffected"),
        ("PYSEC-1", "affected"),
    ]
    assert verdicts(report(pipeline, sbom=image("/opt/app/site-packages"))) == {HERON: "affected"}


@pytest.mark.parametrize(
    ("records", "expected", "words"),
    [
        ([debian("1.26.5-4")], {DEB: "affected", HERON: "affected"}, "has the same finding"),
        ([OTHER], {HERON: "affected"}, "do not mention this flaw"),
        ([OTHER, distro("DSA-2", "Debian:11", "heron", "1.0-1", cve(1))], {HERON: "affected"}, "do not mention"),
        ([OTHER, distro("ACME-1", "Debian:12", "heron", "1.0-1", cve(1))], {HERON: "affected"}, "do not mention"),
        (
            [debian("1.26.5-2"), InputFile("cut.json", json.dumps(debian("2"))[:-9].encode())],
            {HERON: "disputed"},
            "may lack",
        ),
    ],
)
def test_nothing_less_than_the_distributions_own_word_clears_it(embedded, records, expected, words):
    embedded.run_whole(UPSTREAM, *records)
    found = report(embedded, sbom=image())
    assert (verdicts(found), found.suppressed) == (expected, ())
    assert words in found.findings[-1].packaging
    assert HERON not in found.upgrade_of


def test_a_part_of_the_distributions_database_only_disputes_the_finding(embedded):
    embedded.run(UPSTREAM, debian("1.26.5-2"))
    assert verdicts(report(embedded, sbom=image())) == {HERON: "disputed"}


def test_a_watch_follows_the_distributions_records(pipeline, tmp_path):
    pipeline.run_whole(UPSTREAM, OTHER)
    Advisories().watch("shop", saved(tmp_path / "bom.json", image()))
    for records in ([], [debian("1.26.5-2")], [debian("1.26.5-4", day=2)]):
        pipeline.run_whole(UPSTREAM, OTHER, *records)
        assert pipeline.faults() == {}
    events = [event for event in pipeline.export("events", FINDING_UPDATED) if event["finding"]["purl"] == HERON]
    told = [(event["change"], event["finding"]["suppressed_by"]) for event in events]
    assert told == [("opened", None), ("closed", "packaging"), ("opened", None)]


@pytest.mark.parametrize(
    ("name", "is_headers"),
    [
        ("linux-libc-dev", True),
        ("linux-headers-6.1.0-13-common", True),
        ("linux-image-amd64", False),
        ("bpftool", False),
    ],
)
def test_kernel_flaws_are_suppressed_only_in_packages_of_headers(embedded, name, is_headers):
    embedded.run_whole(distro("DSA-1", "Debian:12", "linux", "6.1.60-1", cve(1)))
    found = report(embedded, f"pkg:deb/debian/{name}@6.1.55-1?distro=debian-12&upstream=linux")
    assert (len(found.suppressed), len(found.findings), len(found.upgrades)) == (
        is_headers,
        1 - is_headers,
        1 - is_headers,
    )
    assert all("header files" in finding.packaging for finding in found.suppressed)

    binaries = [Installed("deb", binary, "6.1.55-1", "linux", "6.1.55-1") for binary in ("linux-libc-dev", name)]
    found = report(embedded, sbom=docker_scout(InventedImage("debian", "12", binaries)))
    assert any("/linux@" in finding.purl for finding in found.findings) != is_headers


def firmware(purl, vendor="quill", version="3.0.11"):
    component = {"type": "library", "name": "snipetls", "version": version, "purl": purl}
    return {"bomFormat": "CycloneDX", "components": [component | {"cpe": f"cpe:2.3:*:{vendor}:snipetls:{version}"}]}


SNIPE = nvd_record(1, cpe_match("a:quill:snipetls", EndExcluding="3.0.12"))


@pytest.mark.parametrize("vendor", ["quill", "*"])
@pytest.mark.parametrize("package", ["yocto/core/snipetls", "conan/snipetls", "generic/snipetls"])
def test_the_cpe_is_used_where_no_database_covers_the_purl(embedded, package, vendor):
    embedded.run_whole(SNIPE)
    found = report(embedded, sbom=firmware(f"pkg:{package}@3.0.11", vendor))
    [finding] = found.findings
    assert (finding.purl, finding.verdict, finding.matched_by) == (f"pkg:{package}@3.0.11", "affected", "cpe")
    assert [upgrade.to for upgrade in found.upgrades] == ["3.0.12"]
    fixed = report(embedded, sbom=firmware(f"pkg:{package}@3.0.12", vendor, "3.0.12"))
    assert (fixed.findings, fixed.unchecked, fixed.checked) == ((), (), 1)


def test_any_vendor_means_every_vendor_of_that_product_and_no_other_product(embedded):
    first = embedded.run_whole(SNIPE)
    others = nvd_record(2, cpe_match("a:tern:snipetls")), nvd_record(3, cpe_match("a:quill:pad"))
    embedded.run_whole(SNIPE, *others)
    asked = "cpe:2.3:a:*:snipetls:3.0.11"
    assert [finding.advisory_id for finding in report(embedded, asked).findings] == [cve(1), cve(2)]
    assert [finding.advisory_id for finding in report(embedded, asked, as_of=first.id).findings] == [cve(1)]


def test_a_cpe_that_no_record_names_leaves_its_purl_unchecked(embedded):
    embedded.run_whole(SNIPE)
    [gap] = report(embedded, sbom=firmware("pkg:conan/snipetls@3.0.11", "tern")).unchecked
    assert (gap.component, gap.fails_gate) == ("pkg:conan/snipetls@3.0.11", True)


def test_records_that_name_the_purl_still_count_and_decide_alone_where_they_are_declared_whole(embedded):
    embedded.run_whole(SNIPE, distro("ACME-2", "ConanCenter", "snipetls", "4.0", cve(2)))
    sbom = firmware("pkg:conan/snipetls@3.0.11")
    assert [finding.matched_by for finding in report(embedded, sbom=sbom).findings] == ["cpe", "purl"]
    embedded.settings.tenants["default"] = TenantSettings(covers=("conan",))
    embedded.run()
    assert [finding.matched_by for finding in report(embedded, sbom=sbom).findings] == ["purl"]


def test_a_watch_and_vex_reach_a_component_that_is_matched_by_the_cpe_beside_its_purl(pipeline, tmp_path):
    purl = "pkg:yocto/core/snipetls@3.0.11"
    pipeline.run_whole(osv("GHSA-1", package="other"), nvd_record(2, cpe_match("a:quill:pad")))
    sbom = saved(tmp_path / "bom.json", firmware(purl, "*"))
    Advisories().watch("router", sbom)
    pipeline.run()
    pipeline.run(SNIPE)
    [event] = pipeline.export("events", FINDING_UPDATED)
    assert (event["finding"]["purl"], pipeline.faults()) == (purl, {})
    vex = saved(tmp_path / "vex.json", openvex(statement(cve(1), purl)))
    assert len(Advisories().match_report(sbom=sbom, vex=[vex])["suppressed"]) == 1


def test_the_reported_cases(tmp_path):
    def matched(case, sbom, *options, status=0):
        folder = shared(f"cases/{case}")
        concelier("run", folder / "advisories", "--snapshot", "case", "--tenant", case)
        return json.loads(
            concelier("match", "--sbom", folder / sbom, "--tenant", case, "--json", *options, status=status).stdout
        )

    owned = matched("language-package-owned-by-distro", "image.spdx.json")
    assert [finding["purl"] for finding in owned["suppressed"]] == ["pkg:pypi/heronfetch@1.26.5"]
    assert "pkg:pypi/heronfetch@1.26.9" in [finding["purl"] for finding in owned["findings"]]
    headers = matched("kernel-headers-in-an-image", "image.cdx.json")
    assert (headers["findings"], len(headers["suppressed"])) == ([], 2)
    assert len(matched("kernel-headers-in-an-image", "host.cdx.json")["findings"]) == 2
    for name in ("yocto", "yocto-any-vendor", "generic-any-vendor", "conan"):
        matched("cpe-beside-a-build-system-purl", f"{name}.cdx.json", "--fail-on", "high", status=4)
