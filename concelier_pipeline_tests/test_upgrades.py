"""What a release stored opens in today's code, whole."""

import itertools
import json
import os
from contextlib import suppress

import pytest
from msgspec.structs import replace

from concelier_pipeline.defs.sensors import unpublished_work
from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.errors import NotReadyError
from concelier_pipeline.model.event import LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.operations.tenants import delete_tenant, listed_tenant
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.settings import load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.packing import compress, decompress, pack
from concelier_pipeline.store.protocol import FORMAT_VERSION
from concelier_pipeline.store.state import editing_state
from concelier_pipeline.store.tables import CARRIERS, LINKSETS, OBSERVATIONS
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.api import linkset, serving
from concelier_pipeline_tests.support.brokers import Redis
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv, write
from concelier_pipeline_tests.support.released import FIRST_RELEASE, Release

TWELVE = [osv(f"GHSA-{n}", cve(100 + n), vector=CRITICAL, package="widget") for n in range(12)]
FIRST_ARRIVAL = ("_id", "source", "advisoryId", "ingestedAt", "provenance", "standing", "revisions")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(FIRST_RELEASE, tmp_path_factory.mktemp("release"))


def stored_facts(ask):
    """All that no upgrade may change. `ask` runs a command of either release, and gives its JSON."""
    observations = ask("export", "observations", "--all-revisions")
    return {
        "observations": [{name: one[name] for name in FIRST_ARRIVAL} for one in observations],
        "revisions": [
            # The first release did not tell the kind of an edit.
            {name: value for name, value in one.items() if value is not None and name != "kind"}
            for number in (100, 111)
            for one in ask("history", cve(number))["entries"]
            if one["revision"]
        ],
        OBSERVATION_UPDATED: ask("events", "tail", "--after", 0),
    }


def linkset_log(ask):
    return ask("events", "tail", "--after", 0, "--type", LINKSET_UPDATED)


def test_a_tenant_of_the_first_release_opens_whole(release, any_store, tmp_path, monkeypatch, request):
    broker = Redis(tmp_path / "broker")
    monkeypatch.setenv("CONCELIER_BUS_URL", broker.url)
    broker.start()
    try:
        first = release.json("run", write(tmp_path / "day1", *TWELVE), "--snapshot", "mirror")
        broker.kill()
        revised = osv("GHSA-0", cve(100), vector=MEDIUM, package="widget", day=2)
        ran = release.json("run", write(tmp_path / "day2", revised, *TWELVE[1:-1]), "--snapshot", "mirror")
        assert (ran["observations"]["revised"], ran["observations"]["removed"], ran["events"]["pending"]) == (1, 1, 2)
        release.run("run", FIXTURES)
        token = release.json("token", "create")["token"]
        release.run("dump", tmp_path / "old.zip")
        facts, old_linkset_log = stored_facts(release.json), linkset_log(release.json)

        # Readers leave the store as it is, so the old release can go on writing to it.
        for command in (["status"], ["show", cve(100)], ["dump", tmp_path / "refused.zip"]):
            assert "`concelier run --tenant default` upgrades it" in concelier(*command, status=1).stderr
        assert stored_facts(release.json) == facts
        before = release.json("show", cve(100))

        broker.start()
        with serving() as server:
            client = server.client(token=token)
            assert client.get(f"/v1/lnm/linksets/{cve(100)}").status_code == 503
            assert "Migrating tenant 'default' from store format 1" in concelier("run").stderr
            assert linkset(client, cve(100))["observations"] == before["observations"]
        sent = [event["event_id"] for event in broker.events()]
    finally:
        broker.kill()

    assert stored_facts(concelier_json) == facts
    assert linkset_log(concelier_json)[: len(old_linkset_log)] == old_linkset_log
    assert sorted(sent) == sorted(line["event"]["event_id"] for line in facts[OBSERVATION_UPDATED])
    assert concelier_json("status")["delivery"]["unsent"] == 0
    assert concelier_json("show", cve(111), "--as-of", first["runId"])["advisoryId"] == cve(111)
    digest = concelier_json("verify")["digest"]
    concelier("dump", tmp_path / "migrated.zip")
    assert "newer release" in release.run("status", status=1).stderr

    monkeypatch.delenv("CONCELIER_BUS_URL")
    for dump in ("old.zip", "migrated.zip"):
        monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / f"from-{dump}"))
        if any_store == "mongo":
            request.getfixturevalue("mongod").empty()
        assert concelier_json("restore", tmp_path / dump)["digest"] == digest
        assert stored_facts(concelier_json) == facts
        assert concelier_json("run")["events"]["emitted"] == 0
        with open_store(load_settings(), "default") as store:
            assert all(one.origin for one in store.find(CARRIERS) if one.feed == "files")


def test_a_tenant_that_is_not_upgraded_is_listed_taken_up_by_the_sensor_and_can_be_deleted(release, tmp_path):
    release.run("run", write(tmp_path / "in", TWELVE[0]))
    assert "upgrades it" in listed_tenant(load_settings(), "default").error
    assert "earlier release" in unpublished_work(load_settings(), "default").why
    delete_tenant(load_settings(), "default")
    assert list_tenants(load_settings()) == []


def test_a_migration_that_dies_at_any_point_is_finished_by_the_next_run(release, pipeline, tmp_path):
    folder = write(tmp_path / "in", *TWELVE)
    release.run("run", folder)
    before = sorted((one["_id"], one["ingestedAt"]) for one in release.json("export", "observations"))
    # Each death leaves the store to the next try, which gets one transaction further.
    for number in itertools.count():
        try:
            with dying_in_transaction(pipeline, number):
                pipeline.run()
            break
        except Killed:
            # Readers get all of the tenant, or are told that a run is needed.
            with suppress(NotReadyError), open_store(pipeline.settings, "default") as store:
                assert len(list(exports.linksets(catalog_of(store)))) == 12
    assert number > 3
    with pipeline.store() as store:
        assert store.format_version == FORMAT_VERSION
        assert store.select(OBSERVATIONS, ("id", "ingested_at"), order=["id"]) == before
    assert pipeline.faults() == {}
    # The migration has told the store which folder each record came from.
    (folder / "00000.json").unlink()
    assert pipeline.run(folder, feed="mirror", snapshot=True).observed.removed == 1


def test_what_the_first_release_misread_is_put_right(release, embedded, tmp_path):
    typo = {"modified": "2205-01-01T00:00:00Z"}
    release.run("run", write(tmp_path / "a", TWELVE[0], osv("GHSA-1", package="other") | typo))
    slip = samples.lnm(affected=[{"ecosystem": "pip", "name": "quill", "versions": ["<2.0"]}])
    refused_today = (
        samples.without(samples.lnm(advisoryId="Q-2", affects=[]), "affected"),
        samples.csaf(csaf_version="2.1"),
    )
    stub = {"id": "GHSA-0", "modified": "2025-06-01T00:00:00Z"}
    release.run("run", write(tmp_path / "b", stub, TWELVE[1], slip, *refused_today))
    assert release.json("match", "pkg:npm/widget@1.0.0")["findings"] == []

    embedded.run()
    assert verdicts(embedded, "pkg:npm/widget@1.0.0") == {cve(100): "affected", cve(101): "affected"}
    assert verdicts(embedded, "pkg:pypi/quill@1.0") == {cve(1): "unknown"}
    assert embedded.faults() == {}
    concelier("dump", tmp_path / "dump.zip")
    concelier("restore", tmp_path / "dump.zip", env=os.environ | {"CONCELIER_HOME": str(tmp_path / "elsewhere")})


def test_bodies_that_lack_a_field_of_today_are_explained_to_readers_and_rebuilt_by_a_run(pipeline):
    digest = pipeline.run(*TWELVE[:2]).digest
    with pipeline.store() as store, editing_state(store) as state:
        for row in store.find(LINKSETS):
            body = canonical_json(samples.without(json.loads(decompress(row.body)), "precedence"))
            store.put(LINKSETS, [replace(row, body=compress(body), content_hash=sha256_hex(body))])
        for row in store.find(OBSERVATIONS):
            store.put(OBSERVATIONS, [replace(row, derived=compress(pack({"source": row.source})))])
        state.linked_rules, state.reader_version = RULES_VERSION - 1, READER_VERSION - 1
        state.linkset_sum, state.tally = recount(store)
    with pipeline.store() as store, pytest.raises(NotReadyError, match="`concelier run`"):
        list(TABLES["members"].lines(catalog_of(store)))

    ran = pipeline.run()
    assert (ran.digest, ran.emitted.emitted, pipeline.faults()) == (digest, 0, {})
    assert [event["change"] for event in pipeline.export("events", LINKSET_UPDATED)[2:]] == ["updated"] * 2
