"""Watched products."""

import itertools
import json
import random
from contextlib import suppress

import jsonschema_rs
import pytest
from msgspec.structs import replace

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.defs.sensors import unpublished_work
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.model.times import now
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.store.tables import FINDINGS, WATCHED_PACKAGES
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.matching import database, distro
from concelier_pipeline_tests.support.records import (
    CRITICAL,
    MEDIUM,
    cpe_match,
    cve,
    denial,
    epss_text,
    kev,
    nvd_record,
    osv,
)
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

A, WIDGET, HERON = cve(1), "pkg:npm/widget@1.0.0", "pkg:deb/debian/heron@1-1?distro=debian-12.4"
FLAW = osv("GHSA-a", A, package="widget", vector=MEDIUM)
FAR = "2099-01-01T00:00:00.000000Z"


@pytest.fixture
def watch(tmp_path):
    def put(name, *purls, statements=None, **fields):
        vex = [] if statements is None else [saved(tmp_path / "vex.json", openvex(*statements))]
        Advisories().watch(name, saved(tmp_path / "bom.json", cyclonedx(*purls, **fields)) if purls else None, vex=vex)

    return put


def news(pipeline, *inputs, **options):
    """Runs, and gives the change and the cause of each new event."""
    seen = len(pipeline.export("events", FINDING_UPDATED))
    pipeline.run(*inputs, **options)
    events = pipeline.export("events", FINDING_UPDATED)[seen:]
    for event in events:
        jsonschema_rs.validate(schema_of(FINDING_UPDATED), event)
    assert (pipeline.faults(), due(pipeline)) == ({}, None)
    return [f"{event['change']} {event['why']}" for event in events]


def due(pipeline):
    work = unpublished_work(pipeline.settings, pipeline.tenant)
    return work and work.why


def test_each_change_has_one_event_that_says_why(pipeline, watch):
    pipeline.run_whole(osv("GHSA-other", package="other"))
    watch("shop", WIDGET)
    assert (due(pipeline), news(pipeline)) == ("a watch changed", [])
    assert news(pipeline, FLAW | {"aliases": []}) == ["opened advisory"]
    assert news(pipeline, osv("GHSA-a", A, package="widget", vector=MEDIUM, day=2)) == ["changed advisory"]
    assert news(pipeline, osv("GHSA-a", A, package="widget", vector=MEDIUM, day=3, summary="Reworded")) == []
    assert news(pipeline, InputFile("scores.csv", epss_text(1, {1: 0.5}).encode())) == []
    assert news(pipeline, kev([1])) == ["changed kev"]
    assert news(pipeline, osv("GO-1", A, package="widget", span=("0", "0.5.0"))) == ["changed advisory"]
    Advisories().decide(A, "range-disagree", prefer="go", why="Backported.")
    assert (due(pipeline), news(pipeline)) == ("a decision was made or withdrawn", ["closed decision"])
    assert news(pipeline, osv("GO-1", A, package="widget", span=("0", "0.6.0"), day=2)) == ["opened decision"]
    watch("shop", statements=[statement(A, WIDGET)])
    assert news(pipeline) == ["closed vex"]
    assert Advisories().findings()[["state", "author", "epss"]].to_numpy().tolist() == [
        ["suppressed", "Quill Security", 0.5]
    ]
    watch("shop", statements=[])
    assert news(pipeline) == ["opened vex"]
    assert len({event["finding_id"] for event in pipeline.export("events", FINDING_UPDATED)}) == 1
    watch("shop", "pkg:npm/widget@1.1.0")
    assert sorted(news(pipeline)) == ["closed sbom", "opened sbom"]
    Advisories().unwatch("shop")
    assert news(pipeline) == ["closed unwatched"]
    with pipeline.store() as store:
        assert store.count(FINDINGS) == store.count(WATCHED_PACKAGES) == 0


def test_a_statement_and_a_decision_expire(embedded, watch, monkeypatch):
    embedded.run(osv("GHSA-b", cve(2), package="widget"), osv("GO-2", cve(2), package="widget", span=("0", "0.5.0")))
    Advisories().decide(cve(2), "range-disagree", prefer="go", why="Backported.", expires_at=FAR)
    watch("shop", WIDGET, statements=[statement(A, WIDGET, status_notes="Expires 2099-01-01.")])
    assert news(embedded) == news(embedded, FLAW) == []
    for module in (
        "snapshot.decisions",
        "queries.watches.progress",
        "stages.findings.stage",
        "stages.findings.changes",
    ):
        monkeypatch.setattr(f"concelier_pipeline.{module}.now", lambda: FAR)
    assert (due(embedded), news(embedded)) == ("a VEX statement or a decision expired", ["opened expiry"] * 2)


def test_an_errata_finding_follows_its_cve_and_survives_a_point_release(embedded, watch):
    embedded.run(distro("DSA-1-1", "Debian:12", "heron", "2-1", upstream=[A]))
    watch("image", HERON)
    assert news(embedded) == ["opened sbom"]
    assert news(embedded, kev([1])) == ["changed kev"]
    watch("image", HERON.replace("12.4", "12.5"))
    assert news(embedded) == []


def test_a_decision_is_followed_after_its_flaw_gets_another_key(embedded, watch):
    embedded.run(denial("AAA-1", "ZZZ-1"), osv("ZZZ-1", package="widget"))
    Advisories().decide("ZZZ-1", "status-disagree", prefer="aaa", why="No flaw.")
    watch("shop", WIDGET)
    assert news(embedded) == news(embedded, osv("ZZZ-1", A, package="widget", day=2)) == []
    Advisories().withdraw(A, "status-disagree", why="It is one.")
    assert news(embedded) == ["opened decision"]


def test_a_statement_follows_the_aliases_of_the_id_that_it_names(embedded, watch):
    watch_vex = [statement("OTHER-1", WIDGET)]
    embedded.run(FLAW)
    watch("shop", WIDGET, statements=watch_vex)
    embedded.run()
    assert news(embedded, osv("OTHER-1", A)) == ["closed vex"]
    assert news(embedded, osv("OTHER-1", cve(2), day=2)) == ["opened vex"]


def test_a_package_that_moves_to_an_uncovered_release_is_not_fixed(embedded, watch):
    embedded.run(distro("DSA-1-1", "Debian:12", "heron", "2-1", upstream=[A]))
    watch("image", HERON)
    embedded.run()
    watch("image", HERON.replace("12.4", "13"))
    assert news(embedded) == ["closed coverage"]


def test_an_event_counts_what_it_cuts_from_a_list(embedded, watch):
    embedded.run_whole(osv("GHSA-other", package="other"))
    watch("shop", WIDGET)
    assert news(embedded, *(osv(f"GHSA-{number}", A, package="widget") for number in range(102))) == ["opened sbom"]
    finding = embedded.export("events", FINDING_UPDATED)[0]["finding"]
    assert (len(finding["records"]), finding["records_omitted"], "fixed_in_omitted" in finding) == (100, 2, False)


def test_a_cpe_is_watched_too(embedded, watch):
    embedded.run(FLAW)
    watch("device", "unused", components=[{"name": "pad", "cpe": "cpe:2.3:a:quill:pad:1.0"}])
    embedded.run(nvd_record(3, cpe_match("a:quill:other")))
    assert news(embedded, nvd_record(2, cpe_match("a:quill:pad"))) == ["opened advisory"]
    assert news(embedded, nvd_record(2, cpe_match("a:quill:other"), lastModified="2025-02-01T00:00:00")) == [
        "closed advisory"
    ]


def test_lost_coverage_is_never_a_clean_product(embedded, watch):
    whole = {"feed": "pypi", "snapshot": True, "allow_removals": True}
    embedded.run(*database("PYSEC", "PyPI"), FLAW, **whole)
    watch("shop", "pkg:pypi/p1@1.0")
    watch("clean", "pkg:pypi/quill@1.0")
    embedded.run()
    watch("shop", "pkg:pypi/p1@1.0", "pkg:pypi/ink@1.0")
    assert sorted(news(embedded, FLAW, **whole)) == ["closed coverage", "opened coverage", "opened coverage"]
    assert Advisories().findings().query("watch == 'clean'").state.tolist() == ["open", "unchecked"]
    assert sorted(news(embedded, *database("PYSEC", "PyPI"), FLAW, **whole)) == [
        "closed coverage",
        "closed coverage",
        "opened advisory",
    ]


def test_a_watched_rebuild_follows_the_coverage_of_its_vendor(embedded, watch):
    def checked_after(ecosystem):
        record = distro("ECHO-1", ecosystem, "other", "1.0", modified=now())
        embedded.run(record, feed="echo", snapshot=True, allow_removals=True)
        return concelier_json("watch", "list")[0]["checked"]

    embedded.run_whole(*database("PYSEC", "PyPI"))
    watch("shop", "pkg:pypi/quill@1.0%2Becho.1")
    assert [checked_after(ecosystem) for ecosystem in ("Echo:npm", "Echo:PyPI", "Echo:npm")] == [0, 1, 0]
    assert Advisories().findings().state.tolist() == ["open", "unchecked"]


def test_a_feed_that_goes_stale_is_lost_coverage(embedded, watch, home):
    embedded.run_whole(*database("PYSEC", "PyPI"))
    watch("clean", "pkg:pypi/quill@1.0")
    embedded.run()
    (home / "concelier.toml").write_text('[tenants.default]\nfeeds = ["osv:PyPI=mirror"]')
    embedded.settings = load_settings()
    assert (due(embedded), news(embedded)) == ("coverage changed", ["opened coverage"])


def test_a_change_costs_its_packages_and_not_the_products(embedded, watch):
    embedded.run(FLAW, osv("GHSA-b", package="other"))
    for name in "abc":
        watch(name, WIDGET, "pkg:npm/other@1.0.0")
    embedded.run()
    report = embedded.run(osv("GHSA-a", A, package="widget", vector=CRITICAL, day=2)).watched
    assert (report.products, report.packages, report.changed) == (0, 1, 3)


def replayed(pipeline):
    """The open findings, as a consumer of the events has them."""
    found = {}
    for event in pipeline.export("events", FINDING_UPDATED):
        assert (event["finding_id"] in found) == (event["change"] != "opened")
        found[event["finding_id"]] = event["watch"], event["finding"]["advisory_id"], event["finding"]["verdict"]
        if event["change"] == "closed":
            del found[event["finding_id"]]
    return sorted(one for one in found.values() if one[1])


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_and_kills_leave_what_a_fresh_match_gives(embedded, watch, seed):
    chance, purls = random.Random(seed), [f"pkg:npm/{name}@{major}.0.0" for name in "ab" for major in (1, 2)] + [HERON]
    embedded.run(FLAW)

    def record(day):
        flaw, name = cve(chance.randint(1, 3)), chance.choice(["GHSA-1", "GHSA-2", "GO-1"])
        if chance.random() < 0.3:
            return chance.choice(
                [distro("DSA-1-1", "Debian:12", "heron", "2-1", upstream=[flaw], day=day), kev([int(flaw[-1])], day)]
            )
        stated = {
            "package": chance.choice("ab"),
            "span": ("0", f"{chance.randint(1, 3)}.0.0"),
            "vector": chance.choice([MEDIUM, CRITICAL]),
        }
        return osv(name, *[flaw] * chance.randint(0, 1), day=day, **stated)

    for day in range(1, 16):
        if chance.random() < 0.4:
            statements = [statement(cve(chance.randint(1, 3)), chance.choice(purls))]
            watch(chance.choice("xy"), *chance.sample(purls, 3), statements=statements)
        with suppress(Killed), dying_in_transaction(embedded, chance.randint(5, 25)):
            embedded.run(record(day))
        embedded.run(record(day))
        assert embedded.faults() == {}
    stored = Advisories().findings().query("state == 'open'").dropna(subset="linkset")
    assert replayed(embedded) == sorted(zip(stored.watch, stored.linkset, stored.verdict, strict=True))


def test_a_kill_at_any_point_neither_loses_nor_doubles_an_event(pipeline, tmp_path):
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET))
    for number in itertools.count():
        tenant = pipeline.another()
        tenant.run(osv("GHSA-b", package="other"))
        Advisories(tenant.tenant).watch("old", sbom)
        tenant.run()
        Advisories(tenant.tenant).watch("new", sbom)
        tenant.ingest(FLAW)
        with tenant.open() as run:
            link_and_publish(run)
            with suppress(Killed), dying_in_transaction(tenant, number):
                update_findings(run)
                emit(run)
                break
        tenant.run()
        assert replayed(tenant) == [("new", A, "affected"), ("old", A, "affected")]
    assert number > 5


def test_the_check_finds_a_stored_finding_that_is_wrong_and_a_full_run_mends_it(embedded, watch):
    embedded.run(FLAW)
    watch("shop", WIDGET)
    embedded.run()
    with embedded.store() as store:
        store.put(FINDINGS, [replace(row, body=row.body.replace(b"medium", b"low")) for row in store.find(FINDINGS)])
    assert embedded.faults() == {"findings_agree": {"shop": f"a fresh match differs on {A}"}}
    assert "findings_agree" in concelier("run", status=3).stderr
    assert news(embedded, full=True) == ["changed advisory"]


def test_the_commands_the_past_and_a_dump(pipeline, tmp_path, monkeypatch):
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET, "pkg:pypi/quill@1.0"))
    assert "is new" in concelier("watch", "add", "shop", sbom).stderr
    first = pipeline.run_whole(FLAW)
    [listed] = concelier_json("watch", "list")
    assert (listed["open"], sum(listed["unchecked"].values()), listed["pending"]) == (1, 1, False)
    concelier("watch", "add", "shop", sbom)
    assert due(pipeline) is None
    accept = "accept", A, WIDGET, "--watch", "shop", "--why", "Unused.", "--expires", "2099-01-01"
    concelier(*accept, "--product", "pkg:oci/another", status=2)
    assert due(pipeline) is None
    concelier(*accept)
    assert len(concelier_json("watch", "show", "shop")["suppressed"]) == 1
    assert concelier_json("run")["findings"] == {"opened": 0, "changed": 0, "closed": 1}
    assert Advisories(as_of=first.id).findings().linkset.tolist() == [A]
    assert Advisories().sql("SELECT state FROM findings").state.tolist() == ["suppressed", "unchecked"]
    events = concelier("export", "finding-events").stdout

    concelier("dump", tmp_path / "all.zip")
    monkeypatch.delenv("CONCELIER_STORE_URL", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "other"))
    concelier("restore", tmp_path / "all.zip")
    concelier("judgments", "withdraw", 1, "--why", "It is used after all.")
    concelier("run")
    assert (after := concelier("export", "finding-events").stdout).startswith(events)
    assert [json.loads(line)["change"] for line in after.splitlines()] == ["opened", "closed", "opened"]
    concelier("watch", "remove", "shop")
    concelier("watch", "show", "shop", status=1)


def test_a_wrong_watch_stores_nothing(embedded, tmp_path):
    embedded.run(FLAW)
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET))
    for name, options in [("Shop API", {}), ("shop", {"vex": sbom}), ("shop", {"vex": [sbom, sbom]})]:
        with pytest.raises(UsageError):
            Advisories().watch(name, sbom, **options)
    with pytest.raises(NotFoundError):
        Advisories().watch("shop", product="shop")
    assert concelier_json("watch", "list") == []
