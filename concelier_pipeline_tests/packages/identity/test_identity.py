import json

import pytest

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.packages.identity.package import identify, identify_collection, purl_version
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline_tests.support.paths import shared


@pytest.mark.parametrize(
    ("ecosystem", "name", "canonical", "other_spellings"),
    [
        ("PyPI", "Dunlin._INI", "pkg:pypi/dunlin-ini", ["pkg:PyPI/DUNLIN.ini", "PKG://pypi/dunlin_ini#src"]),
        ("npm", "@corp/kit", "pkg:npm/%40corp/kit", ["pkg:npm/@corp/kit", "pkg:npm/%40corp%2Fkit@1.0.0"]),
        ("npm", "JSONKit", "pkg:npm/JSONKit", []),
        ("Go", "example.org/Corp/Auth", "pkg:golang/example.org/Corp/Auth", ["pkg:golang/example.org/corp/auth"]),
        ("Maven", "org.Ex:core", "pkg:maven/org.Ex/core", ["pkg:maven/org.Ex:core@1?type=jar"]),
        ("NuGet", "Ex.Json", "pkg:nuget/Ex.Json", ["pkg:nuget/ex.json"]),
        ("crates.io", "ex_json", "pkg:cargo/ex_json", ["pkg:cargo/Ex-json"]),
        ("Packagist:https://example.org/8", "Ex/Core", "pkg:composer/ex/core", []),
        ("SwiftURL", "https://example.org/a/Nio.git", "pkg:swift/example.org/a/Nio", ["pkg:swift/example.org/a/nio"]),
        ("Rocky Linux:9", "libstdc++", "pkg:rpm/rocky-linux/libstdc%2B%2B", ["pkg:rpm/Rocky/libstdc++"]),
    ],
)
def test_all_spellings_share_a_key(ecosystem, name, canonical, other_spellings):
    package = identify(ecosystem, name, None)
    assert package.purl == canonical
    for spelling in [canonical, *other_spellings]:
        assert parse_query(spelling).package.key == package.key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("pkg:npm/kit", "pkg:npm/@corp/kit"),
        ("pkg:npm/JSONKit", "pkg:npm/jsonkit"),
        ("pkg:golang/example.org/a", "pkg:golang/example.org/a/v2"),
        ("pkg:deb/debian/curl", "pkg:deb/ubuntu/curl"),
    ],
)
def test_different_packages_stay_apart(one, other):
    assert parse_query(one).keys != parse_query(other).keys


def test_an_ecosystem_without_a_purl_type_still_has_a_key():
    package = identify("Photon OS", "quill", None)
    assert (package.purl, package.key) == (None, "photon-os:quill")
    assert identify(None, "name alone", "no purl") is None


@pytest.mark.parametrize(
    ("ecosystem", "purl_end", "release"),
    [
        ("Debian:12", "deb/debian/a@1?distro=debian-12.4", "12"),
        ("Debian:12", "deb/debian/a@1?distro=bookworm", "12"),
        ("Debian:12", "deb/debian/a@1-2+deb12u1", "12"),
        ("Debian:sid", "deb/debian/a@1?distro=unstable", "sid"),
        ("Ubuntu:22.04:LTS", "deb/ubuntu/a@1?distro=jammy", "22.04"),
        ("Ubuntu:22.04:LTS", "deb/ubuntu/a@1?distro=ubuntu-22.04", "22.04"),
        ("Ubuntu", "deb/ubuntu/a@1-2+deb12u1", ""),
        ("Alpine:v3.18", "apk/alpine/a@1?distro=alpine-3.18.4", "3.18"),
        ("Wolfi", "apk/wolfi/a@1?distro=wolfi-20230201", ""),
        ("AlmaLinux:9", "rpm/almalinux/a@1?distro=almalinux-9.3", "9"),
        ("AlmaLinux:8", "rpm/alma/a@1-2.module_el8.9.0%2B3", "8"),
        ("Red Hat:enterprise_linux:9::appstream", "rpm/rhel/a@1-2.el9_3", "9"),
        ("SUSE:Linux Enterprise Server 15 SP4", "rpm/sles/a@1?distro=sles-15.4", "15.4"),
    ],
)
def test_records_and_scanners_name_a_release_alike(ecosystem, purl_end, release):
    stated, asked = identify(ecosystem, "a", None), parse_query(f"pkg:{purl_end}").package
    assert stated == asked
    assert asked.release == release


def test_variants_of_a_release_stay_apart():
    assert identify("Ubuntu:Pro:FIPS:18.04:LTS", "a", None).release == "18.04:pro:fips"
    assert identify("Red Hat:openshift:4.12::el8", "a", None).release == "8:openshift:4.12:el8"
    assert identify("Red Hat:rhel_software_collections:3::el7", "a", None).release.startswith("7:")


@pytest.mark.parametrize(
    ("purl", "source_key", "source_version"),
    [
        ("pkg:deb/debian/libheron1@1.2-1%2Bb1?upstream=heron%401.2-1", "deb:debian/heron", "1.2-1"),
        ("pkg:apk/alpine/libheron@1.2-r0?upstream=heron", "apk:alpine/heron", "1.2-r0"),
        ("pkg:rpm/redhat/libs@1-2.el9?epoch=3&upstream=he-ron-1-2.el9.src.rpm", "rpm:redhat/he-ron", "1-2.el9"),
    ],
)
def test_a_binary_is_also_looked_up_by_its_source_package(purl, source_key, source_version):
    query = parse_query(purl)
    assert query.package.key in query.keys
    assert [(one.key, one.version) for one in query.lookups if one.role == "source"] == [(source_key, source_version)]


@pytest.mark.parametrize(
    ("url", "name", "purl"),
    [
        ("https://pypi.example/project/x", "Dunlin_Toml", "pkg:pypi/dunlin-toml"),
        ("https://repo.maven.example/maven2", "org.ex:core", "pkg:maven/org.ex/core"),
        ("https://repo.maven.example/maven2", "core", None),
        ("https://pkg.go.example", "net/http", "pkg:golang/stdlib"),
        ("https://pkg.go.example", "cmd/go", "pkg:golang/toolchain"),
        ("https://pkg.go.example", "golang.org/x/net/http2", "pkg:golang/golang.org/x/net"),
        ("https://go.example.org", "tool", None),
        ("https://example.org/pypi", "tool", None),
        ("", "tool", None),
    ],
)
def test_cve_collections(url, name, purl):
    package = identify_collection(url, name)
    assert (package and package.purl) == purl


def test_purl_version():
    purls = ["pkg:rpm/a/b@1-2?epoch=3", "pkg:rpm/a/b@4:1-2?epoch=3", "pkg:npm/@a/b", "b@1"]
    assert [purl_version(purl) for purl in purls] == ["3:1-2", "4:1-2", None, None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("django==4.2", "pkg:"),
        ("pkg:", "type"),
        ("pkg:pypi/@1.0", "name"),
        ("pkg:maven/core@1", "group"),
        ("pkg:deb/curl@1", "distribution"),
        ("pkg:npm/" + "a" * 5000, "longer"),
    ],
    ids=range(6),
)
def test_a_bad_purl_is_refused_with_its_cause(text, cause):
    with pytest.raises(UsageError, match=f": it .*{cause}"):
        parse_query(text)


PURL_TYPES = "apk bitnami cargo composer cran deb gem golang hackage hex maven npm nuget pub pypi rpm swift"


def test_the_purl_specification_s_examples():
    for kind in PURL_TYPES.split():
        tests = json.loads(shared(f"corpus/specs/purl/tests/types/{kind}-test.json").read_text())["tests"]
        parsed = [test for test in tests if test["test_type"] == "parse" and not test.get("expected_failure")]
        assert parsed, kind
        for test in parsed:
            want, query = test["expected_output"], parse_query(test["input"])
            # A Go module's tail may stand in the subpath.
            path = "/".join(filter(None, [want["namespace"], want["name"], kind == "golang" and want["subpath"]]))
            assert query.package.key == identify(None, None, f"pkg:{want['type']}/{path}").key, test["input"]
            assert (query.version or "").endswith(want["version"] or ""), test["input"]
