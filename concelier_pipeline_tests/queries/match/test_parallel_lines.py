"""Module streams, extended support, layered products and FIPS are lines of their own."""

from urllib.parse import quote

import pytest

from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.matching import accusers, entry, finding
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

ALMA, RHEL = "AlmaLinux:8", "Red Hat:enterprise_linux:9::baseos"


def modular(version, build=100):
    return f"{version}.module_el8.10.0+{build}+0a1b"


def erratum(name, flaw, *entries, summary="Important: security update"):
    return osv(name, related=[cve(flaw)], summary=summary, affected=list(entries))


def red_hat_vex():
    def product(name, **helper):
        return {"name": name, "product_id": name, "product_identification_helper": helper}

    products = [
        *(product(f"el{n}", cpe=f"cpe:/o:redhat:enterprise_linux:{n}") for n in (7, 8, 9)),
        product("unfixed", purl="pkg:rpm/redhat/plover?arch=src"),
        product("fixed", purl="pkg:rpm/redhat/plover@1.2-3.el8?arch=src&epoch=1"),
        product("spared", purl="pkg:rpm/redhat/plover-doc@1.2-3.el8?arch=noarch&epoch=1"),
        {"name": "plover", "product_id": "bare"},
    ]
    statuses = {
        "known_affected": ["el9:unfixed", "el7:bare"],
        "fixed": ["el8:fixed"],
        "known_not_affected": ["el8:spared"],
    }
    relationships = [
        {
            "product_reference": name[4:],
            "relates_to_product_reference": name[:3],
            "full_product_name": {"product_id": name},
        }
        for names in statuses.values()
        for name in names
    ]
    threats = [
        {"category": "impact", "details": word, "product_ids": [name]}
        for word, name in (("Low", "el9:unfixed"), ("Important", "el8:fixed"))
    ]
    return {
        "document": {
            "csaf_version": "2.0",
            "publisher": {"namespace": "https://example.org"},
            "tracking": {"id": "VEX"},
        },
        "product_tree": {"full_product_names": products, "relationships": relationships},
        "vulnerabilities": [{"cve": cve(20), "product_status": statuses, "threats": threats}],
    }


@pytest.fixture(scope="module")
def errata(tmp_path_factory):
    tenant = Pipeline(Settings(tmp_path_factory.mktemp("errata")))
    tenant.run(
        erratum(
            "ALSA-13",
            1,
            entry(ALMA, "terndb", modular("13.22-1")),
            entry(ALMA, "audit", modular("1.5-2")),
            summary="Low: terndb:13 update",
        ),
        erratum(
            "ALSA-16",
            1,
            entry(ALMA, "terndb", modular("16.10-1")),
            entry(ALMA, "audit", modular("16.0-2")),
            summary="Low: terndb:16 update",
        ),
        erratum("ALSA-sso", 2, entry(ALMA, "sso", modular("2.4.9-5")), summary="Low: sso:2.3 security update"),
        erratum(
            "ALSA-rebuilt", 3, entry(ALMA, "zip", modular("1.7-1", 300)), entry(ALMA, "zip", modular("1.7-1", 200))
        ),
        erratum("ALSA-lang", 4, entry(ALMA, "lang", "4:5.26-417.el8"), entry(ALMA, "lang-Time", "1:1.31-417.el8")),
        erratum("ALSA-8.9", 5, entry(ALMA, "gull", "1.0-5.el8_9")),
        erratum("ALSA-8.10", 5, entry(ALMA, "gull", "1.0-7.el8_10")),
        osv("ALBA-routine", affected=[entry(ALMA, "gull", "9.0-1.el8")]),
        osv("ALBA-flaw", affected=[entry(ALMA, "skua", "9.0-1.el8")], related=[cve(6)]),
        erratum("RHSA-main", 10, entry(RHEL, "libauk", "0:3.7-23.el9_3")),
        erratum("RHSA-eus", 10, entry("Red Hat:rhel_eus:9.2::baseos", "libauk", "0:3.7-21.el9_2.3")),
        erratum("RHSA-10", 11, entry("Red Hat:enterprise_linux:10.0", "libauk", "0:4.0-1.el10_0")),
        erratum("RHSA-openshift", 12, entry("Red Hat:openshift:4.14::el9", "libauk", "0:3.9-1.rhaos4.14.el9")),
        erratum("RHSA-unmarked", 13, entry("Red Hat:openstack:17::el9", "libauk", "0:3.9-1.el9")),
        erratum("RHSA-collection", 14, entry("Red Hat:rhel_software_collections:3::el7", "rh-auk", "0:2-1.el7")),
        red_hat_vex(),
        erratum("USN-pro", 30, entry("Ubuntu:Pro:22.04:LTS", "snipe", "6.0-1ubuntu1+esm1")),
        osv(f"UBUNTU-{cve(30)}", affected=[entry("Ubuntu:22.04:LTS", "snipe")]),
        erratum(
            "USN-plain",
            31,
            entry("Ubuntu:22.04:LTS", "knot", "3.0-15"),
            entry("Ubuntu:Pro:FIPS-updates:22.04:LTS", "knot", "3.0-15+Fips2"),
        ),
        erratum("USN-fips", 32, entry("Ubuntu:Pro:FIPS-updates:22.04:LTS", "ruff", "1.9-3+Fips1.2")),
    )
    return tenant


def alma(name, version, more=""):
    return f"pkg:rpm/almalinux/{name}@{quote(version)}?distro=almalinux-8.10{more}"


@pytest.mark.parametrize(
    ("purl", "expected"),
    [
        (alma("terndb", modular("13.22-1")), ""),
        (alma("terndb", modular("13.23-1")), ""),
        (alma("terndb", modular("13.20-1")), "ALSA-13"),
        (alma("terndb", modular("16.8-1"), "&modularitylabel=terndb:16:8100:0a1b"), "ALSA-16"),
        (alma("terndb", "10.1-1.el8"), ""),
        (alma("audit", modular("1.5-1"), "&rpmmod=terndb:13"), "ALSA-13"),
        (alma("audit", modular("1.5-3"), "&rpmmod=terndb:13"), ""),
        (alma("audit", modular("1.5-2")), ""),
        (alma("audit", modular("1.5-1")), "ALSA-13? ALSA-16?"),
        (alma("audit", modular("1.5-1"), f"&upstream=terndb-{quote(modular('13.20-1'))}.src.rpm"), "ALSA-13"),
        (alma("sso", modular("2.4.9-1")), "ALSA-sso"),
        (alma("zip", modular("1.7-1", 200)), ""),
        (alma("zip", modular("1.7-1", 100)), "ALSA-rebuilt"),
        (alma("lang-Errors", "1.28-420.el8", "&epoch=0&upstream=lang-5.26-420.el8.src.rpm"), ""),
        (alma("lang-Errors", "1.28-416.el8", "&epoch=9&upstream=lang-5.26-416.el8.src.rpm"), "ALSA-lang"),
        (alma("lang-Time", "1.31-420.el8", "&epoch=1&upstream=lang-5.26-420.el8.src.rpm"), ""),
        (alma("gull", "1.0-5.el8_9"), ""),
        (alma("gull", "1.0-6.el8_10"), "ALSA-8.10"),
        (alma("gull", "1.0-4.el8"), "ALSA-8.9 ALSA-8.10"),
        (alma("skua", "1.0-1.el8"), "ALBA-flaw"),
        ("pkg:rpm/redhat/libauk@3.7-24.el9?distro=redhat-9.7", ""),
        ("pkg:rpm/redhat/libauk@3.7-20.el9?distro=redhat-9.7", "RHSA-main"),
        ("pkg:rpm/redhat/libauk@3.7-21.el9_2.1?distro=redhat-9.7", "RHSA-main"),
        ("pkg:rpm/redhat/libauk@3.7-21.el9_2.1?distro=redhat-9.2", "RHSA-main RHSA-eus"),
        ("pkg:rpm/redhat/libauk@3.7-21.el9_2.4?distro=redhat-9.2", ""),
        ("pkg:rpm/redhat/libauk@3.7-22.el9_3?distro=redhat-9.2", "RHSA-main"),
        ("pkg:rpm/redhat/libauk@3.8-1.rhaos4.14.el9", "RHSA-openshift"),
        ("pkg:rpm/redhat/rh-auk@1-1.el7", "RHSA-collection"),
        ("pkg:rpm/redhat/plover-libs@9-1.el9?upstream=plover-9-1.el9.src.rpm", "VEX"),
        ("pkg:rpm/redhat/plover@1.0-1.el7", "VEX"),
        ("pkg:rpm/redhat/plover@1.2-2.el8?epoch=1", "VEX"),
        ("pkg:rpm/redhat/plover@1.2-4.el8?epoch=1", ""),
        ("pkg:rpm/redhat/plover-doc@1.2-2.el8?epoch=1&upstream=plover-1.2-2.el8.src.rpm", ""),
        ("pkg:deb/ubuntu/snipe@6.0-1ubuntu1?distro=jammy", f"USN-pro UBUNTU-{cve(30)}"),
        ("pkg:deb/ubuntu/snipe@6.0-1ubuntu1%2Besm1?distro=jammy", ""),
        ("pkg:deb/ubuntu/knot@3.0-15?distro=jammy", ""),
        ("pkg:deb/ubuntu/knot@3.0-15%2BFips1?distro=jammy", "USN-plain"),
        ("pkg:deb/ubuntu/ruff@1.9-3?distro=jammy", ""),
    ],
)
def test_only_the_builds_own_line_speaks(errata, purl, expected):
    assert accusers(errata, purl) == set(expected.split())


def test_red_hats_rating_is_that_of_the_product(errata):
    assert [finding(errata, f"pkg:rpm/redhat/plover@1.0-1.el{n}?epoch=1").band for n in (8, 9)] == ["high", "low"]
