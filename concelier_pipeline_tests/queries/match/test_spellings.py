"""However a generator spells a package, it is found."""

import pytest

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.generators import LISTING_SOURCES, NAMING_SOURCES, Installed, InventedImage
from concelier_pipeline_tests.support.matching import accusers, entry, report
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

BINARIES = {"binaries": [{"binary_name": "libheron2", "binary_version": "1:4.0-2"}, {"heron-doc": "4.0-2"}]}
RECORDS = {
    "DSA-heron": [entry("Debian:11", "heron", "1.0-1"), entry("Debian:12", "heron", "3.0-2")],
    "DSA-tools": [entry("Debian:12", "egret-tools", "2.0-5+deb12u1")],
    "DSA-epoch": [entry("Debian:12", "ibis", "2:1.0-1")],
    "ALPINE-heron": [entry("Alpine:v3.19", "heron", "3.0-r2")],
    "RLSA-heron": [entry("Rocky Linux:9", "heron", "0:3.0-2.el9")],
    "USN-heron": [entry("Ubuntu:24.04:LTS", "heron", "4.0-2", ecosystem_specific=BINARIES)],
    "OESA-heron": [entry("openEuler:22.03-LTS-SP1", "heron", "3.0-2.oe2203sp1")],
    "ECHO-pypi": [entry("Echo:PyPI", "heron", "9")],
    "GO-v5": [entry("Go", "example.org/birds/kit/v5", "5.5.4")],
    "GO-v1": [entry("Go", "example.org/birds/kit")],
    "GO-nested": [entry("Go", "example.org/birds/kit/api", "0.3.0")],
    "GO-std": [entry("Go", "stdlib", "1.21.5", "1.21.0-0")],
    "GHSA-gem": [entry("RubyGems", "heronxml", "1.19.3", "1.18.0")],
    "GHSA-action": [entry("GitHub Actions", "birds/fetch", "4.1.3", "4.0.0")],
    "GHSA-old-action": [entry("GitHub Actions", "birds/fetch", "3.0.0")],
    "GHSA-swift": [entry("SwiftURL", "https://github.com/birds/swift-heron.git", "2.0.0")],
    "GHSA-case": [entry("npm", "Heron", "2.0.0")],
    "GHSA-jar": [entry("Maven", "org.birds:heron-Core", "32.0.0-jre")],
    "GHSA-scope": [entry("npm", "@birds/egg", "2.0.0")],
    "GO-x": [entry("Go", "golang.org/x/wings", "0.2.0")],
    "USN-kernel": [entry("Ubuntu:24.04:LTS", "linux-aws", "6.8.0-2.2")],
    "DSA-kernel": [entry("Debian:12", "linux", "6.1.1-2")],
    "GHSA-pypi": [entry("PyPI", "heron", "2.0")],
    "MAL-all": [entry("PyPI", "herron")],
    "ALPINE-backwards": [entry("Alpine:v3.19", "stork", "5.26.3-r0", "5.28.0")],
    "ALPINE-never": [entry("Alpine:v3.19", "crane", "0", "7.61.0"), entry("Alpine:v3.19", "rail", "0")],
}


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    tenant = Pipeline(Settings(tmp_path_factory.mktemp("birds")))
    tenant.run([osv(name, affected=entries, upstream=[cve(n)]) for n, (name, entries) in enumerate(RECORDS.items())])
    return tenant


@pytest.mark.parametrize(
    ("purl", "expected"),
    [
        ("deb/debian/heron@2.0-1?os_name=debian&os_version=12&os_distro=bookworm", "DSA-heron"),
        ("deb/debian/heron@2.0-1?os_name=debian&os_version=11", ""),
        ("deb/linux/heron@2.0-1?distro=debian-12", "DSA-heron"),
        ("deb/heron@2.0-1?distro=debian-12", "DSA-heron"),
        ("deb/echo/heron@1", ""),
        ("deb/ubuntu/libheron2@1:4.0-1?distro=noble", "USN-heron"),
        ("deb/ubuntu/libheron2@1:4.0-2?distro=noble", ""),
        ("deb/ubuntu/heron-doc@4.0-1?distro=noble", "USN-heron"),
        ("deb/ubuntu/libheron2@1:4.0-1?distro=noble&upstream=another", ""),
        ("rpm/openeuler/heron@3.0-1.oe2203sp1?epoch=1&distro=openEuler-22.03", "OESA-heron"),
        ("rpm/openeuler/heron@3.0-1.oe2203sp3?distro=openEuler-22.03", "OESA-heron?"),
        ("golang/example.org/birds/kit@v5.5.0#v5", "GO-v5"),
        ("golang/example.org/birds/kit@v5.6.0#v5", ""),
        ("golang/example.org/birds/kit@v5.5.0#v5/plumbing", "GO-v5"),
        ("golang/example.org/birds/kit@v0.2.0#api", "GO-nested GO-v1?"),
        ("golang/example.org/birds/kit@v5.5.0", "GO-v1 GO-v5?"),
        ("golang/stdlib@1.21.3%20X:boringcrypto", "GO-std"),
        ("golang/stdlib@go1.21.5-X:nodwarf5", ""),
        ("golang/go@1.21.3", "GO-std"),
        ("gem/heronxml@1.19.3-aarch64-linux-gnu", ""),
        ("gem/heronxml@1.19.3-java", ""),
        ("gem/heronxml@1.18.0-x86_64-linux", "GHSA-gem"),
        ("gem/heronxml@1.19.3-rc1", "GHSA-gem"),
        ("githubactions/birds/fetch@4.1.0", "GHSA-action"),
        ("githubactions/Birds/Fetch/init@4.1.0", "GHSA-action"),
        ("github/birds/fetch@v4.1.0#init", "GHSA-action"),
        ("githubactions/birds/fetch@4.1.3", ""),
        ("github/birds/fetch@v4", "GHSA-action?"),
        ("githubactions/birds/fetch@4.%2A.%2A", "GHSA-action?"),
        ("github/birds/fetch@v2", "GHSA-old-action"),
        ("github/birds/fetch@v5", ""),
        (f"github/birds/fetch@{'a1' * 20}", "GHSA-action? GHSA-old-action?"),
        ("swift/github.com/birds/swift-heron.git/swift-heron@1.0.0", "GHSA-swift"),
        ("swift/github.com/birds/swift-heron/swift-heron@1.0.0", "GHSA-swift"),
        ("npm/heron@1.0.0", "GHSA-case?"),
        ("npm/heron@2.0.0", ""),
        ("npm/Heron@2.0.0%28react%4018.2.0%29", ""),
        ("maven/org.birds/heron-core@31.0", "GHSA-jar?"),
        ("maven/heron-Core/heron-Core@31.0", "GHSA-jar?"),
        ("maven/org.other/heron-Core@31.0", ""),
        ("maven/_/heron-Core@31.0", "GHSA-jar?"),
        ("maven/heron.Core/heron-Core@31.0", "GHSA-jar?"),
        ("maven/org.birds.osgi.Activator/heron-Core@31.0", "GHSA-jar?"),
        ("npm/Heron@1.0.0(react@18.2.0)", "GHSA-case"),
        ("npm/Heron@1.0.0_react@18.2.0", "GHSA-case"),
        ("npm/@birds/egg@1.0.0(@types/react@18.2.0)", "GHSA-scope"),
        ("npm/birds/egg@1.0.0", "GHSA-scope"),
        ("golang/golang.org/x/wings/flap@v0.1.0", "GO-x?"),
        ("deb/ubuntu/linux-image-6.8.0-1-aws@6.8.0-1.1?distro=noble&upstream=linux-signed-aws", "USN-kernel"),
        (
            "deb/debian/linux-image-6.1.0-1-amd64@6.1.1-1?distro=12&upstream=linux-signed-amd64%406.1.1%2B1",
            "DSA-kernel",
        ),
        ("maven/org.birds/heron-Core@32.0.0-android", ""),
        ("maven/org.birds/heron-Core@31.1-android", "GHSA-jar"),
        ("pypi/heron%5Bsocks%5D@1.0", "GHSA-pypi"),
        ("pypi/herron@0.3m1", "MAL-all"),
        ("apk/alpine/stork@5.42.2-r0?distro=3.19.1", "ALPINE-backwards?"),
        ("apk/alpine/crane@8.14.1-r2?distro=3.19.1", ""),
        ("apk/alpine/rail@1.0-r0?distro=3.19.1", ""),
    ],
)
def test_purls(birds, purl, expected):
    assert accusers(birds, f"pkg:{purl}") == set(expected.split())


@pytest.mark.parametrize(
    "purl", ["pypi/a==1", "pypi/pypi/a@1", "pypi/a@1,pkg:pypi/b@1", "npm/%2540a/b@1", "maven/a:b:1.0", "cargo/io/a@1"]
)
def test_a_name_that_no_package_can_have_is_refused(birds, purl):
    with pytest.raises(UsageError, match="can have the name"):
        report(birds, f"pkg:{purl}")


@pytest.mark.parametrize("generator", [*NAMING_SOURCES, *LISTING_SOURCES])
@pytest.mark.parametrize(
    ("system", "release", "package", "expected"),
    [
        ("debian", "12", Installed("deb", "libheron3", "3.0-1+b1", "heron", "3.0-1"), "DSA-heron"),
        ("debian", "12", Installed("deb", "libheron3", "3.0-2", "heron", "3.0-2"), None),
        ("debian", "11", Installed("deb", "libheron3", "3.0-1", "heron", "3.0-1"), None),
        ("debian", "12", Installed("deb", "egret", "1:2.0-5+b1", "egret-tools", "2.0-5"), "DSA-tools"),
        ("debian", "12", Installed("deb", "ibis", "2:1.1-1", "ibis", "2:1.1-1"), None),
        ("debian", "12", Installed("deb", "libibis", "2:0.9-1", "ibis", "2:0.9-1"), "DSA-epoch"),
        ("alpine", "3.19.1", Installed("apk", "libheron3", "3.0-r0", "heron", "3.0-r0"), "ALPINE-heron"),
        ("rocky", "9.4", Installed("rpm", "mod_heron", "1:3.0-1.el9", "heron", "3.0-1.el9"), "RLSA-heron"),
    ],
)
def test_every_generator_leads_to_the_source_package(birds, generator, system, release, package, expected):
    found = report(birds, sbom=generator(InventedImage(system, release, [package]))).findings
    assert {(claim.advisory_id, one.verdict) for one in found for claim in one.claims} == (
        {(expected, "affected")} if expected else set()
    )


@pytest.mark.parametrize(
    ("components", "expected"),
    [
        (
            [{"type": "operating-system", "name": "debian", "version": "12.5"}, {"purl": "pkg:deb/debian/heron@2.0-1"}],
            ["affected"],
        ),
        (
            [
                {"type": "operating-system", "name": "ubuntu", "version": "12.04"},
                {"purl": "pkg:deb/debian/heron@2.0-1"},
            ],
            ["unknown"],
        ),
        ([{"name": "Heron", "purl": "pkg:npm/heron@1.0.0"}], ["affected"]),
        ([{"name": "example.org/birds/kit/api", "purl": "pkg:golang/example.org/birds/kit@v0.2.0#api"}], ["affected"]),
    ],
)
def test_what_an_sbom_says_outside_the_purl_settles_a_doubt(birds, components, expected):
    found = report(birds, sbom={"bomFormat": "CycloneDX", "components": components}).findings
    assert [one.verdict for one in found] == expected
