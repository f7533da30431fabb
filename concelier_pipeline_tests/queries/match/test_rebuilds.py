"""Packages that a vendor such as Echo or Root has rebuilt with fixes backported."""

import pytest

from concelier_pipeline_tests.support.matching import accusers, distro, entry, report, verdicts
from concelier_pipeline_tests.support.records import cve, osv

A, B = cve(1), cve(2)
DEBIAN, ALPINE = "?distro=debian-12", "?distro=alpine-3.18.4"


@pytest.mark.parametrize(
    ("vendor", "ecosystem", "name", "rebuilt_name", "purl", "mark"),
    [
        ("Echo", "PyPI", "heron", "Heron", "pkg:pypi/heron@{}", "+echo."),
        ("Echo", "npm", "heron", "heron", "pkg:npm/heron@{}", "+echo."),
        ("Echo", "NuGet", "Heron", "Heron", "pkg:nuget/heron@{}", "+echo."),
        ("Echo", "Maven", "org.a:heron", "org.a:heron", "pkg:maven/org.a/heron@{}", "+echo."),
        ("Root", "npm", "heron", "@rootio/heron", "pkg:npm/%40rootio/heron@{}", "-root.io."),
        ("Root", "npm", "heron", "@rootio/heron", "pkg:npm/heron@{}", "-root.io."),
        ("Root", "npm", "@a/heron", "@rootio/a__heron", "pkg:npm/%40rootio/a__heron@{}", "-root.io."),
        ("Root", "PyPI", "heron", "rootio_heron", "pkg:pypi/rootio-heron@{}", "+root.io."),
        ("Root", "Maven", "org.a:heron", "io.root.org.a:heron", "pkg:maven/io.root.org.a/heron@{}", "-root.io."),
        ("Root", "Debian:12", "heron", "rootio-heron", "pkg:deb/debian/rootio-heron@{}" + DEBIAN, "-1.root.io."),
        ("Root", "Alpine:3.18", "heron", "rootio-heron", "pkg:apk/alpine/rootio-heron@{}" + ALPINE, "-r1007"),
        ("TuxCare", "npm", "heron", "heron", "pkg:npm/heron@{}", "-tuxcare."),
        ("TuxCare", "RHEL:7", "heron", "heron", "pkg:rpm/redhat/heron@{}?distro=rhel-7.9", "-1.el7.tuxcare.els"),
    ],
)
def test_the_vendors_fix_counts_for_its_rebuilds_of_that_version_alone(
    embedded, vendor, ecosystem, name, rebuilt_name, purl, mark
):
    upstream = ecosystem.replace("RHEL", "Red Hat:enterprise_linux")
    embedded.run(
        distro("GHSA-a", upstream, name, "3.0.0", A),
        distro("GHSA-b", upstream, name, "3.0.0", B),
        distro("V-a", f"{vendor}:{ecosystem}", rebuilt_name, f"2.0.0{mark}2", upstream=[A]),
    )
    assert accusers(embedded, purl.format(f"2.0.0{mark}1")) == {"GHSA-a", "GHSA-b", "V-a"}
    for number in (2, 10):
        assert verdicts(embedded, purl.format(f"2.0.0{mark}{number}")) == {B: "affected"}
    assert verdicts(embedded, purl.format(f"2.1.0{mark}5")) == {A: "affected", B: "affected"}
    assert verdicts(embedded, purl.format(f"3.0.0{mark}1")) == {}


def test_a_flaw_of_the_rebuild_alone_has_an_upgrade_and_reaches_no_plain_package(embedded):
    embedded.run(distro("ECHO-a", "Echo:npm", "heron", "2.0.0+echo.2", upstream=[A]))
    answer = report(embedded, "pkg:npm/heron@2.0.0%2Becho.1", "pkg:npm/heron@1.0.0", "pkg:npm/heron@1.0.0-root.io.1")
    assert [(found.advisory_id, found.claims[0].next_fix) for found in answer.findings] == [(A, "2.0.0+echo.2")]


def test_a_rebuild_has_the_flaws_of_the_version_that_was_rebuilt(embedded):
    up_to = entry(
        "npm", "heron", ranges=[{"type": "SEMVER", "events": [{"introduced": "2.0.0"}, {"last_affected": "2.0.0"}]}]
    )
    embedded.run(
        osv("GHSA-a", A, affected=[up_to]),
        distro("DSA-1", "Debian:12", "heron", "2.0-1+deb12u1"),
        osv("OWN-1", affected=[entry("PyPI", "heron", introduced="2.0+echo.2")]),
        osv("MAL-1", affected=[entry("PyPI", "rootio-wren")]),
    )
    for version in ("2.0.0+echo.1", "2.0.0-root.io.1"):
        assert accusers(embedded, f"pkg:npm/heron@{version}") == {"GHSA-a"}
    assert accusers(embedded, f"pkg:deb/debian/heron@2.0-1.root.io.1{DEBIAN}") == {"DSA-1"}
    assert [accusers(embedded, f"pkg:pypi/heron@2.0+echo.{number}") for number in (1, 2)] == [set(), {"OWN-1"}]
    assert accusers(embedded, "pkg:pypi/rootio-wren@1.0") == {"MAL-1"}


def test_a_fix_for_another_release_of_the_distribution_clears_nothing(embedded):
    embedded.run(
        distro("DSA-1", "Debian:12", "heron", "3.0-1", A),
        distro("ROOT-a", "Root:Debian:11", "rootio-heron", "2.0-1.root.io.1", upstream=[A]),
    )
    assert accusers(embedded, f"pkg:deb/debian/rootio-heron@2.0-1.root.io.1{DEBIAN}") == {"DSA-1"}
