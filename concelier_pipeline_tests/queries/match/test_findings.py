"""One finding for each flaw, with all that a reader needs to act on it."""

import random

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import cve_record, distro, entry, finding, report
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

ONE, TWO = cve(1), cve(2)
HERON = "pkg:deb/debian/heron@1.0-1?distro=debian-12"


def debian(urgency="not yet assigned", fixed="2.0-1"):
    stated = entry("Debian:12", "heron", fixed, ecosystem_specific={"urgency": urgency})
    return osv(f"DEBIAN-{ONE}", upstream=[ONE], affected=[stated], summary="heron reads too far")


@pytest.mark.parametrize("link", ["upstream", "related", "aliases"])
def test_an_erratum_and_its_cves_are_one_finding_for_each_cve(pipeline, link):
    pipeline.run(
        debian(), distro("DSA-1-1", "Debian:12", "heron", "2.0-1", summary="heron update") | {link: [ONE, TWO]}
    )
    found = report(pipeline, HERON).findings
    assert [(one.advisory_id, one.errata, len(one.claims)) for one in found] == [
        (ONE, ("DSA-1-1",), 2),
        (TWO, ("DSA-1-1",), 1),
    ]
    assert [one.title for one in found] == ["heron reads too far", "heron update"]


def test_an_earlier_erratum_does_not_dispute_the_distributions_own_record(embedded):
    embedded.run(debian(), distro("DLA-1-1", "Debian:12", "heron", "0.9-1", related=[ONE]))
    assert (finding(embedded, HERON).verdict, finding(embedded, HERON).errata) == ("affected", ())


@pytest.mark.parametrize(
    ("urgency", "band"), [("unimportant", "low"), ("high**", "high"), ("not yet assigned", "critical")]
)
def test_a_distributions_own_rating_decides_for_its_build_alone(embedded, urgency, band):
    embedded.run(debian(urgency), osv("GHSA-1", ONE, vector=CRITICAL, package="heron"))
    found = finding(embedded, HERON)
    assert (found.band, [one.band for one in found.severities if not one.decides]) == (band, ["critical"])
    assert finding(embedded, "pkg:npm/heron@1.0.0").band == "critical"


def test_a_distributions_word_on_the_flaw_comes_before_its_word_on_the_erratum(embedded):
    rating = "https://access.redhat.com/security/updates/classification/#important"
    erratum = distro("RHSA-1", "Red Hat:enterprise_linux:9", "heron", "2-1.el9", related=[ONE, TWO], urls=[rating])
    own = distro(f"RHSA-{ONE}", "Red Hat:enterprise_linux:9", "heron", "2-1.el9", database_specific={"severity": "low"})
    embedded.run(erratum, own, osv("GHSA-2", TWO, vector=CRITICAL))
    assert [one.band for one in report(embedded, "pkg:rpm/redhat/heron@1-1.el9").findings] == ["low", "high"]


def test_a_rating_of_one_package_is_not_lent_to_another(embedded):
    def rated(name, vector):
        return entry("npm", name, "2.0.0", severity=[{"type": "CVSS_V3", "score": vector}])

    embedded.run(
        osv("ACME-1", ONE, affected=[rated("server", CRITICAL), rated("cli", MEDIUM)]), osv("GHSA-1", ONE, package="ui")
    )
    assert [finding(embedded, f"pkg:npm/{name}@1.0.0").band for name in ("server", "cli", "ui")] == [
        "critical",
        "medium",
        None,
    ]


def test_a_mild_word_does_not_hide_a_grave_score(embedded):
    embedded.run(osv("GHSA-1", ONE, vector=CRITICAL, package="rpi", database_specific={"severity": "MODERATE"}))
    assert finding(embedded, "pkg:npm/rpi@0.0.2").reaches("critical")


def test_a_finding_tells_of_conflicts_and_of_a_rejected_or_disputed_cve(embedded):
    tagged = samples.nvd(id=TWO, cveTags=[{"tags": ["disputed"]}], metrics={})
    embedded.run_whole(
        osv("GHSA-1", ONE, package="widget"),
        cve_record(ONE, state="REJECTED"),
        osv("GHSA-2", TWO, package="widget"),
        tagged,
    )
    found = Advisories().match("pkg:npm/widget@1.0.0")
    assert (list(found.cve_status), list(found.conflicts)) == (["rejected", "disputed"], [["status-disagree"], []])
    page = concelier("match", "pkg:npm/widget@1.0.0").stdout
    assert ("the CVE is rejected; status-disagree" in page, "the CVE is tagged as disputed" in page) == (True, True)
    assert "The CVE is tagged as disputed in nvd" in concelier("show", TWO).stdout


@pytest.mark.parametrize(
    ("spans", "upgrade", "remaining"),
    [
        ([("0", "1.1.0"), ("0", "1.2.0")], "1.2.0", []),
        # The highest fix of today's findings has a flaw of its own.
        ([("0", "1.1.0"), ("1.1.0", "1.3.0"), ("2.0.0", "2.1.0")], "1.3.0", []),
        ([("0", "1.1.0"), ("1.2.0",)], "1.1.0", []),
        # One flaw has no fix.
        ([("0", "1.1.0"), ("0",), ("0", "1.2.0"), ("2.0.0", "2.1.0")], "1.2.0", [1]),
        # Every fixed version has a flaw that today's version lacks.
        ([("0", "1.1.0"), ("1.1.0",)], "1.1.0", [1]),
        ([("0",), ("2.0.0", "2.1.0")], None, [0]),
    ],
)
def test_the_upgrade_is_the_lowest_version_that_fixes_all_that_can_be_fixed(embedded, spans, upgrade, remaining):
    embedded.run([osv(f"GHSA-{n}", package="widget", span=span) for n, span in enumerate(spans)])
    [advice] = report(embedded, "pkg:npm/widget@1.0.0", "pkg:npm/other@1.0.0").upgrades
    assert (advice.to, advice.remaining) == (upgrade, tuple(f"GHSA-{n}" for n in remaining))


def test_what_an_upgrade_leaves_is_what_a_match_of_that_version_finds(embedded):
    chance, versions = random.Random(26), [f"{major}.{minor}.0" for major in (1, 2) for minor in range(4)]
    records = []
    for number in range(160):
        span = sorted(chance.sample(versions, 2))[: chance.choice((1, 2, 2, 2))]
        records.append(osv(f"GHSA-{number}", cve(number - number % 2), package=f"p{number // 8}", span=span))
    embedded.run(records)
    purls = [f"pkg:npm/p{package}@{version}" for package in range(20) for version in versions]
    found, flaws = report(embedded, *purls), {purl: set() for purl in purls}
    for each in found.findings:
        flaws[each.purl].add(each.advisory_id)
    assert len({(bool(advice.to), bool(advice.remaining)) for advice in found.upgrades}) == 3
    for advice in found.upgrades:
        there = flaws[f"{advice.purl.partition('@')[0]}@{advice.to}" if advice.to else advice.purl]
        assert (set(advice.remaining), set(advice.fixes)) == (there, flaws[advice.purl] - there)
        assert bool(advice.to) == bool(advice.fixes)


def test_an_upgrade_heeds_every_source_and_stays_in_its_stream(embedded):
    def stream(name, number, fix):
        stated = entry("AlmaLinux:9", "node", f"{fix}-1.module_el9.1.0+1+a")
        return osv(name, related=[cve(9)], summary=f"Low: node:{number} security update", affected=[stated])

    embedded.run(
        osv("GHSA-1", ONE, package="widget"),
        osv("ACME-1", ONE, package="widget", span=("0", "3.0.0")),
        *(stream("ALSA-1", 18, "18.5"), stream("ALSA-2", 20, "20.1")),
    )
    found = report(embedded, "pkg:npm/widget@1.0.0", "pkg:rpm/almalinux/node@18.1-1.module_el9.0.0+1+a")
    assert [one.to for one in found.upgrades] == ["3.0.0", "18.5-1.module_el9.1.0+1+a"]


def test_a_routine_erratum_is_no_finding_whatever_it_links_to(embedded):
    embedded.run(
        distro("DLA-1-1", "Debian:12", "heron", "2.0-1", summary="heron - new timezone database"),
        distro("DLA-2-1", "Debian:12", "heron", "2.0-1", summary="heron - security update"),
        distro("ALBA-1", "AlmaLinux:9", "heron", "2-1.el9", urls=[f"https://example.org/{ONE}"]),
    )
    assert [one.advisory_id for one in report(embedded, HERON, "pkg:rpm/almalinux/heron@1-1.el9").findings] == [
        "DLA-2-1"
    ]


def test_an_upgrade_also_ends_the_flaws_of_a_module_that_the_purl_may_mean(embedded):
    embedded.run(distro("GO-1", "Go", "example.org/kit/api", "0.2.0"), distro("GO-2", "Go", "example.org/kit", "0.3.0"))
    assert [one.to for one in report(embedded, "pkg:golang/example.org/kit@v0.1.0#api").upgrades] == ["0.3.0"]


def test_a_terminal_that_knows_only_ascii_gets_the_findings(embedded, monkeypatch):
    embedded.run(osv("GHSA-1", package="heron", summary="h\u00e9ron"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"h\xe9ron" in concelier("match", "pkg:npm/heron@1.0.0").stdout
