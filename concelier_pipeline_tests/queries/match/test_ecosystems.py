"""No ecosystem's records are stored without being consulted, unless its packages are reported as not checked."""

import json

import pytest

from concelier_pipeline.packages.identity.package import OSV_ECOSYSTEMS, ecosystem_named
from concelier_pipeline_tests.support.matching import accusers, distro, entry, product_statuses, report, verdicts
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.policies import set_policy
from concelier_pipeline_tests.support.records import cpe_match, cve, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

A = cve(1)
SLES = "SUSE:Linux Enterprise Module for Basesystem 15 SP5"
APK, RPM = "1.0-r0?arch=x86_64&upstream=heron", "?arch=x86_64&upstream=heron-1.0-1.src.rpm"

# By ecosystem: a record's id prefix and package name, and the purl that Syft or Trivy writes for version 1.0 of it.
FOUND = {
    "AlmaLinux:9": ("ALSA", "heron", "pkg:rpm/alma/heron@1.0-1.el9?distro=almalinux-9.3"),
    "Alpaquita:23": ("BELL", "heron", f"pkg:apk/alpaquita/libheron@{APK}&distro=alpaquita-23"),
    "Alpaquita:stream": ("BELL", "heron", f"pkg:apk/alpaquita/libheron@{APK}&distro=alpaquita-stream"),
    "Alpine:v3.18": ("ALPINE", "heron", f"pkg:apk/alpine/libheron@{APK}&distro=alpine-3.18.4"),
    "Azure Linux:2": ("AZL", "heron", f"pkg:rpm/mariner/heron-libs@1.0-1.cm2{RPM}&distro=mariner-2.0"),
    "Azure Linux:3": ("AZL", "heron", f"pkg:rpm/azurelinux/heron-libs@1.0-1.azl3{RPM}&distro=azurelinux-3.0"),
    "BellSoft Hardened Containers:stream": (
        "BELL",
        "heron",
        f"pkg:apk/bellsoft-hardened-containers/libheron@{APK}&distro=bellsoft-hardened-containers-stream",
    ),
    "Bioconductor": ("RSEC", "Egret", "pkg:cran/Egret@1.0"),
    "Bitnami": ("BIT", "heron", "pkg:bitnami/heron@1.0.0-2?arch=amd64&distro=debian-12"),
    "Chainguard": ("CGA", "heron", f"pkg:apk/chainguard/libheron@{APK}&distro=chainguard-20230214"),
    "CleanStart": ("CLEANSTART", "heron", f"pkg:apk/clnstrt/libheron@{APK}"),
    "CRAN": ("RSEC", "heron", "pkg:cran/heron@1.0"),
    "crates.io": ("RUSTSEC", "heron", "pkg:cargo/heron@1.0.0"),
    "Debian:12": ("DSA", "heron", "pkg:deb/debian/libheron@1.0-1?upstream=heron&distro=debian-12"),
    "Echo": ("ECHO", "heron", "pkg:deb/echo/libheron@1.0-1?upstream=heron&distro=echo-1"),
    "Echo:PyPI": ("ECHO", "egret", "pkg:pypi/egret@1.0%2Becho.1"),
    "GHC": ("HSEC", "ghc", "pkg:hackage/ghc@1.0"),
    "GitHub Actions": ("GHSA", "a/heron", "pkg:github/a/heron@v1.0.0"),
    "Go": ("GO", "example.org/heron", "pkg:golang/example.org/heron@v1.0.0"),
    "Hackage": ("HSEC", "heron", "pkg:hackage/heron@1.0"),
    "Hex": ("GHSA", "heron", "pkg:hex/heron@1.0.0"),
    "Julia": ("JLSEC", "Heron", "pkg:julia/Heron@1.0.0?uuid=ade2ca70-3891-5945-98fb-dc099432e06a"),
    "Kubernetes": ("KUBE", "k8s.io/kubernetes", "pkg:golang/k8s.io/kubernetes@v1.0.0"),
    "Mageia:9": ("MGASA", "heron", f"pkg:rpm/mageia/lib64heron@1.0-1.mga9{RPM}&distro=mageia-9"),
    "Maven": ("GHSA", "org.a:heron", "pkg:maven/org.a/heron@1.0"),
    "MinimOS": ("MINI", "heron", f"pkg:apk/minimos/libheron@{APK}&distro=minimos-20241031"),
    "npm": ("GHSA", "@a/heron", "pkg:npm/%40a/heron@1.0.0"),
    "NuGet": ("GHSA", "Heron", "pkg:nuget/Heron@1.0.0"),
    "opam": ("OSEC", "heron", "pkg:opam/heron@1.0"),
    "openEuler:22.03-LTS": ("OESA", "heron", f"pkg:rpm/openeuler/heron-libs@1.0-1.oe2203{RPM}&distro=openeuler-22.03"),
    "openSUSE:Leap 15.5": ("openSUSE-SU", "heron", f"pkg:rpm/opensuse/libheron@1.0-1{RPM}&distro=opensuse-leap-15.5"),
    "Packagist": ("GHSA", "a/heron", "pkg:composer/a/heron@1.0.0"),
    "Pub": ("GHSA", "heron", "pkg:pub/heron@1.0.0"),
    "PyPI": ("PYSEC", "heron", "pkg:pypi/heron@1.0"),
    "Red Hat:enterprise_linux:9::baseos": ("RHSA", "heron", f"pkg:rpm/redhat/heron@1.0-1.el9{RPM}&distro=rhel-9.4"),
    "Red Hat:hummingbird:1": ("RHSA", "heron", f"pkg:rpm/redhat/heron@1.0-1.hum1{RPM}&distro=hummingbird-20251124"),
    "Rocky Linux:9": ("RLSA", "heron", f"pkg:rpm/rocky/heron-libs@1.0-1.el9{RPM}&distro=rocky-9.3"),
    "Root:npm": ("ROOT", "@rootio/egret", "pkg:npm/%40rootio/egret@1.0.0-root.io.1"),
    "RubyGems": ("GHSA", "heron", "pkg:gem/heron@1.0.0"),
    SLES: ("SUSE-SU", "heron", f"pkg:rpm/sles/libheron@1.0-1{RPM}&distro=sles-15.5"),
    "SwiftURL": ("GHSA", "github.com/a/heron", "pkg:swift/github.com/a/heron.git/heron@1.0.0"),
    "TuxCare:PyPI": ("CLSA", "egret", "pkg:pypi/egret@1.0.post1%2Btuxcare"),
    "Ubuntu:22.04:LTS": ("USN", "heron", "pkg:deb/ubuntu/libheron@1.0-1?upstream=heron&distro=ubuntu-22.04"),
    "Wolfi": ("CGA", "heron", f"pkg:apk/wolfi/libheron@{APK}&distro=wolfi-20230201"),
}
NOT_CHECKED = {
    "Android": ("ASB-A", "platform/heron", "pkg:generic/platform/heron@1.0"),
    "ConanCenter": ("OSV", "heron", "pkg:conan/heron@1.0"),
    "Docker Hardened Images": ("DHI", "heron", "pkg:dhi/heron@1.0"),
    "FreeBSD:ports": ("FreeBSD", "heron", "pkg:freebsd/heron@1.0"),
    "Linux": ("GSD", "Kernel", "pkg:generic/linux-kernel@1.0"),
    "OSS-Fuzz": ("OSV", "heron", "pkg:generic/heron@1.0"),
    "Photon OS:5.0": ("PHSA", "heron", "pkg:rpm/photon/heron@1.0-1.ph5?distro=photon-5.0"),
    "VSCode": ("MAL", "a.heron", "pkg:vscode-extension/a/heron@1.0.0"),
}


def test_the_tables_have_every_ecosystem_of_osv():
    assert {ecosystem.partition(":")[0] for ecosystem in FOUND | NOT_CHECKED} == set(OSV_ECOSYSTEMS)


def test_our_ecosystems_are_those_of_osvs_schema():
    schema = json.loads(shared("corpus/specs/osv/schema.json").read_text())
    assert set(OSV_ECOSYSTEMS) == set(schema["$defs"]["ecosystemName"]["enum"])


def test_each_ecosystem_gives_a_finding_or_is_reported_as_not_checked(embedded):
    ids = {name: f"{prefix}-{number}" for number, (name, (prefix, _, _)) in enumerate((FOUND | NOT_CHECKED).items())}
    set_policy(embedded, covers=tuple(FOUND))
    embedded.run(*(distro(ids[name], name, package, "1.5") for name, (_, package, _) in (FOUND | NOT_CHECKED).items()))
    found = {name: accusers(embedded, purl) for name, (_, _, purl) in FOUND.items()}
    assert found == {name: {ids[name]} for name in FOUND}
    fixed = report(embedded, *(purl.replace("1.0", "1.6") for _, _, purl in FOUND.values()))
    assert (fixed.findings, fixed.unchecked) == ((), ())
    others = [purl for _, _, purl in NOT_CHECKED.values()]
    assert [unchecked.component for unchecked in report(embedded, *others).unchecked] == others


@pytest.mark.parametrize("ecosystem", ["Echo:PyPI", "Root:npm", "TuxCare:PyPI"])
def test_a_rebuild_is_not_checked_without_its_vendors_database(embedded, ecosystem):
    set_policy(embedded, covers=("PyPI", "npm", "Echo:Maven"))
    embedded.run(distro("PYSEC-1", "PyPI", "heron", "1.5"))
    [unchecked] = report(embedded, FOUND[ecosystem][2]).unchecked
    assert f"--feed osv:{ecosystem.partition(':')[0]} " in unchecked.reason
    prefix, name, purl = FOUND[ecosystem]
    embedded.run(distro(f"{prefix}-1", ecosystem, name, "0.5"), feed="vendor", snapshot=True)
    assert report(embedded, purl).checked == 1


def test_hummingbird_and_enterprise_linux_say_nothing_of_each_other(embedded):
    embedded.run(
        distro("RHSA-1", "Red Hat:hummingbird:1", "heron", "0:2.0-1.hum1"),
        distro("RHSA-2", "Red Hat:enterprise_linux:9::baseos", "egret", "0:2.0-1.el9"),
    )
    for purl in ("pkg:rpm/redhat/heron@1.0-1.el9?distro=rhel-9.4", "pkg:rpm/redhat/egret@1.0-1.hum1"):
        assert accusers(embedded, purl) == set()
    for purl in ("pkg:rpm/redhat/heron@1.0-1.hum1", "pkg:rpm/hummingbird/heron@1.0-1.fc44?distro=hummingbird-20251124"):
        assert accusers(embedded, purl) == {"RHSA-1"}


@pytest.mark.parametrize("tag", ["", ".azl3"])
def test_azure_linux_is_compared_without_its_tag(embedded, tag):
    unfixed = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"last_affected": f"8.1-11{tag}"}]}]
    embedded.run(
        osv("AZL-1", affected=[entry("Azure Linux:3", "heron", ranges=unfixed)]),
        distro("AZL-2", "Azure Linux:3", "heron", f"8.1-11{tag}"),
    )
    for purl in ("heron@8.1-{0}.azl3", "heron-libs@8.1-{0}.azl3?upstream=heron-8.1-{0}.azl3.src.rpm"):
        found = [accusers(embedded, f"pkg:rpm/azurelinux/{purl.format(build)}") for build in (10, 11, 12)]
        assert found == [{"AZL-1", "AZL-2"}, {"AZL-1"}, set()]


@pytest.mark.parametrize("ecosystem", ["Azure Linux:3", "Mageia:9", "openEuler:22.03-LTS", SLES])
@pytest.mark.parametrize("epoch", ["", "0:", "4:"])
def test_an_epoch_that_the_record_leaves_out_is_no_fix(embedded, ecosystem, epoch):
    embedded.run(distro("X-1", ecosystem, "heron", f"{epoch}2.0-1"))
    place, release = ecosystem_named(ecosystem)
    found = [accusers(embedded, f"pkg:{place}/heron@{version}-1?epoch=4&distro={release}") for version in (1.0, 2.0)]
    assert found == [{"X-1"}, set()]


def test_a_binary_that_names_no_source_is_found_or_not_checked(embedded):
    binaries = {"binaries": [{"libheron3": "2.0-1", "heron": "2.0-1"}]}
    rhel = "Red Hat:enterprise_linux:9::baseos"
    set_policy(embedded, covers=("SUSE", "MinimOS", "Red Hat"))
    embedded.run(
        osv("SUSE-SU-1", affected=[entry(SLES, "heron", "2.0-1", ecosystem_specific=binaries)]),
        distro("MINI-1", "MinimOS", "heron", "2.0-r0"),
        distro("RHSA-1", rhel, "heron-libs", "0:0.5-1.el9"),
    )
    assert accusers(embedded, "pkg:rpm/sles/libheron3@1.0-1?distro=sles-15.5") == {"SUSE-SU-1"}
    unnamed = ["pkg:rpm/sles/libheron4@1.0-1?distro=sles-15.5", "pkg:apk/minimos/libheron3@1.0-r0"]
    red_hat = "pkg:rpm/redhat/heron-libs@1.0-1.el9"
    assert [unchecked.component for unchecked in report(embedded, *unnamed, red_hat).unchecked] == unnamed
    # Red Hat's VEX gives a flaw that has no fix by its source package alone.
    unfixed = [("cpe:/o:redhat:enterprise_linux:9", "pkg:rpm/redhat/heron?arch=src")]
    embedded.run(product_statuses({A: {"known_affected": unfixed}}))
    assert "add upstream=NAME" in report(embedded, red_hat).unchecked[0].reason
    assert verdicts(embedded, f"{red_hat}?upstream=heron") == {A: "affected"}


@pytest.mark.parametrize("status", ["fixed", "known_affected"])
def test_a_plain_rpm_that_is_not_affected_says_nothing_of_its_module_streams(embedded, status):
    rhel, old = "cpe:/a:redhat:enterprise_linux:9::appstream", "pkg:rpm/redhat/heron@20.1-1.module%2Bel9.4.0%2B1%2Babc"
    version = "@20.2-1.module%2Bel9.4.0%2B2%2Babc" * (status == "fixed")
    in_stream = f"pkg:rpm/redhat/heron{version}?rpmmod=heron:20"
    embedded.run(
        product_statuses({A: {"known_not_affected": [(rhel, "pkg:rpm/redhat/heron")], status: [(rhel, in_stream)]}})
    )
    assert verdicts(embedded, old) == verdicts(embedded, f"{old}?modularitylabel=heron:20:1:rhel9") == {A: "affected"}
    assert verdicts(embedded, "pkg:rpm/redhat/heron@16.1-1.el9") == {}


def test_a_kubernetes_library_is_judged_by_the_release_that_tagged_it(embedded):
    embedded.run(osv("KUBE-1", affected=[entry("Kubernetes", "k8s.io/apiserver", "1.28.4", "1.28.0")]))
    found = [accusers(embedded, f"pkg:golang/k8s.io/apiserver@v0.28.{patch}") for patch in (3, 4)]
    assert found == [{"KUBE-1?"}, set()]


@pytest.mark.parametrize("product", ["amazon:freertos", "oracle:solaris", "alpine:ilx-f509_firmware"])
def test_a_system_from_a_distributions_vendor_need_not_be_a_distribution(embedded, product):
    embedded.run(nvd_record(1, cpe_match(f"o:{product}", EndExcluding="10.4.3")))
    cpe = f"cpe:2.3:o:{product}:10.4.1"
    sbom = cyclonedx() | {"components": [{"type": "operating-system", "name": "os", "version": "10.4.1", "cpe": cpe}]}
    for answer in (report(embedded, cpe), report(embedded, sbom=sbom)):
        assert [found.verdict for found in answer.findings] == ["affected"]
    assert "distribution" in report(embedded, "cpe:2.3:o:amazon:amazon_linux:2").unchecked[0].reason
