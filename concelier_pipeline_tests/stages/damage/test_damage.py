"""A damaged value gives an error and never another answer. `verify` names it, and `replay` and `dump` get past it."""

import json
import random
import shutil
from contextlib import suppress

import pytest
from msgspec.structs import replace

from concelier_pipeline.client import Advisories
from concelier_pipeline.model.event import EVENT_TYPES, FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.operations.dump import dump
from concelier_pipeline.operations.restore import checked_manifest, restore
from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline.queries.read_through import read_through
from concelier_pipeline.queries.watches.stored import match_watch
from concelier_pipeline.stages.damage.remedies import REMEDIES
from concelier_pipeline.store import tables
from concelier_pipeline.store.packing import DamagedError, compress, decompress
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.damage import cells, damage, flipped, in_the_file, overwrite
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, epss_text, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WIDGET = "pkg:npm/widget@5.0.0"
RECORDS = [
    osv("GHSA-a", cve(1), package="widget", span=("0", "9.0.0"), vector=CRITICAL),
    osv("GO-1", cve(1), vector=MEDIUM),
    osv("GHSA-b", cve(20), package="widget", span=("0", "8.0.0")),
]
VEX = openvex(statement(cve(20), WIDGET))
DERIVED = [
    tables.OBSERVATIONS,
    tables.REVISIONS,
    tables.CARRIERS,
    tables.LINKSETS,
    tables.CACHE,
    tables.INVENTORIES,
    tables.MATCHED_WATCHES,
    tables.WATCHED_PACKAGES,
    tables.FINDINGS,
    tables.EVENTS[OBSERVATION_UPDATED],
    tables.EVENTS[LINKSET_UPDATED],
]
NOT_DERIVED = [
    tables.UPSTREAM,
    tables.PUBLICATIONS,
    tables.PROBLEMS,
    tables.EPSS,
    tables.DECISIONS,
    tables.WATCHES,
    tables.WATCH_LOG,
    tables.WATCH_UPDATES,
    tables.JUDGMENT_LOG,
    tables.EVENTS[FINDING_UPDATED],
    tables.DOCUMENTS,
]


def fill(pipeline):
    pipeline.run(InputFile("epss.csv", epss_text(1, {1: 0.5}).encode()), InputFile("cut.json", b'{"id": "GHSA-c", '))
    pipeline.run_whole(*RECORDS)
    Advisories().decide(cve(1), "severity-disagree", prefer="go", why="Needs a login.")
    with pipeline.store() as store:
        put_watch(store, "shop", json.dumps(cyclonedx(WIDGET)).encode(), {"v.json": json.dumps(VEX).encode()}, "a")
    return pipeline.run().digest


def watched(pipeline):
    with pipeline.store() as store:
        report = match_watch(store, pipeline.settings, "shop")
    return [[(finding.advisory_id, finding.band) for finding in part] for part in (report.findings, report.suppressed)]


def cached(pipeline):
    with pipeline.store() as store:
        return json.loads(read_through(store, cve(1), None, None, {}).document) | {"createdAt": None}


QUESTIONS = [
    lambda pipeline: verdicts(pipeline, WIDGET),
    lambda pipeline: pipeline.export("linksets"),
    lambda pipeline: pipeline.export("observations"),
    lambda pipeline: pipeline.show(cve(1)),
    lambda pipeline: [pipeline.export("events", event_type) for event_type in EVENT_TYPES],
    watched,
    cached,
]


def dumped_and_restored(pipeline, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with pipeline.open() as run, (folder / "dump.zip").open("wb") as out:
        manifest = dump(run, out)
    restored = Pipeline(replace(pipeline.settings, home=folder / "home", store_url=None))
    with restored.open() as run:
        restore(run, folder / "dump.zip", checked_manifest(folder / "dump.zip"))
    return manifest, restored


def test_every_table_has_a_remedy():
    assert set(REMEDIES) == set(tables.TABLES)


def test_no_flipped_bit_changes_a_compressed_value():
    for text in (b"x" * 16, json.dumps(RECORDS).encode()):
        packed = compress(text)
        for bit in range(8 * len(packed)):
            with suppress(DamagedError):
                assert decompress((int.from_bytes(packed) ^ 1 << bit).to_bytes(len(packed))) == text


@pytest.mark.parametrize("table", DERIVED + NOT_DERIVED, ids=lambda table: table.name)
def test_a_flipped_bit_in_any_column_is_noticed_and_got_past(embedded, home, tmp_path, table):
    digest, chance, file = fill(embedded), random.Random(table.name), home / "tenants/default.sqlite"
    answers, sound = [ask(embedded) for ask in QUESTIONS], file.read_bytes()
    found = cells(embedded, table.name)
    by_column = {cell.column: cell for cell in chance.sample(found, len(found))}
    # A look-up by a damaged value finds no row, so these are noticed only by `verify`.
    looked_up = {table.key, *(index[0] for index in table.indexes if table is not tables.LINKSETS)}
    assert by_column
    for cell in by_column.values():
        file.write_bytes(sound)
        overwrite(embedded, cell, flipped(cell.value, chance))
        for ask, answer in zip(QUESTIONS, answers, strict=True) if cell.column not in looked_up else ():
            with suppress(DamagedError):
                assert ask(embedded) == answer, cell
        assert embedded.faults(), cell

        manifest, restored = dumped_and_restored(embedded, tmp_path / "restored")
        ran = embedded.run(replay=True)
        assert (restored.run().digest, ran.digest, ran.emitted.emitted) == (digest, digest, 0), cell
        assert verdicts(restored, WIDGET) == verdicts(embedded, WIDGET) == answers[0], cell
        if table in DERIVED:
            assert (manifest.lost, ran.observed.repaired.lost, ran.emitted.linkset_events) == ((), 0, 0), cell
            assert (embedded.faults(), restored.faults(), watched(embedded)) == ({}, {}, answers[-2]), cell


@pytest.mark.parametrize(
    ("table", "column"),
    [(tables.OBSERVATIONS, "derived"), (tables.REVISIONS, "change"), (tables.FINDINGS, "body")],
    ids=["observation", "revision", "finding"],
)
def test_a_replay_mends_on_either_store(pipeline, table, column):
    digest = fill(pipeline)
    damage(pipeline, table, column, random.Random(0))
    assert table.name in next(iter(pipeline.faults()["stored_values"]))
    ran = pipeline.run(replay=True)
    assert (ran.observed.repaired.mended, ran.digest, pipeline.faults()) == (1, digest, {})


def test_the_commands_get_past_a_damaged_packed_value_and_a_damaged_state(embedded, tmp_path):
    digest = fill(embedded)
    damage(embedded, tables.OBSERVATIONS, "node", random.Random(0))
    damage(embedded, tables.LINKSETS, "facets", random.Random(0))
    assert "`concelier replay` mends" in concelier("match", WIDGET, "--fail-on", "low", status=1).stderr
    checks = concelier_json("verify", status=1)["checks"]
    assert (checks["stored_values"]["failed"], checks["events_complete"]["failed"]) == (2, 0)
    in_the_file(embedded, "UPDATE documents SET value = substr(value, 2) WHERE key = 'state'")
    assert "documents state: it is damaged" in concelier("verify", status=1).stdout
    assert concelier_json("dump", tmp_path / "dump.zip")["digest"] == digest
    replayed = concelier_json("replay")
    assert (replayed["damage"], replayed["events"]["emitted"]) == ({"mended": 3, "lost": 0}, 0)
    assert concelier_json("verify")["digest"] == digest


def test_a_damaged_upstream_record_is_named_and_comes_back_from_its_source(pipeline, tmp_path):
    digest = pipeline.run_whole(RECORDS[0]).digest
    damage(pipeline, tables.UPSTREAM, "data", random.Random(0))
    assert "upstream record of ghsa:GHSA-a" in concelier("dump", tmp_path / "dump.zip", status=3).stderr
    for tenant in (dumped_and_restored(pipeline, tmp_path / "restored")[1], pipeline):
        assert "GHSA-a: its upstream record is damaged" in tenant.run(replay=True).observed.warnings[0]
        assert verdicts(tenant, WIDGET) == {cve(1): "affected"}
        assert (tenant.run_whole(RECORDS[0]).digest, tenant.faults()) == (digest, {})


def test_a_record_that_is_lost_altogether_leaves_the_restored_tenant_unchecked(embedded, tmp_path):
    embedded.run_whole(RECORDS[0], RECORDS[2])
    in_the_file(embedded, "UPDATE upstream_records SET data = x'00' WHERE rowid = 1")
    in_the_file(embedded, "UPDATE advisory_observations SET derived = x'00'")
    assert "concelier dump" in concelier("replay", status=1).stderr
    manifest, restored = dumped_and_restored(embedded, tmp_path / "restored")
    assert len(manifest.lost) == 1
    gate = ["match", "pkg:npm/other@1.0.0", "--fail-on", "low"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONCELIER_HOME", str(restored.settings.home))
        concelier(*gate, status=3)
        restored.run()
        concelier(*gate, status=3)


@pytest.mark.parametrize("part", ["sbom", "vex"])
def test_a_damaged_watch_is_named_holds_up_no_other_and_can_be_replaced(pipeline, tmp_path, part):
    pipeline.run_whole(*RECORDS)
    files = {"sbom": saved(tmp_path / "bom.json", cyclonedx(WIDGET)), "vex": saved(tmp_path / "v.json", VEX)}
    concelier("watch", "add", "shop", files["sbom"], "--vex", files["vex"])
    damage(pipeline, *{"sbom": (tables.WATCHES, "sbom"), "vex": (tables.JUDGMENT_LOG, "data")}[part], random.Random(0))
    with pipeline.store() as store:
        put_watch(store, "other", files["sbom"].read_bytes(), {}, "a")
    ran = pipeline.run()
    assert (ran.watched.opened, "of the watch shop is damaged" in ran.watched.damaged[0]) == (2, True)
    assert [bool(watch["damage"]) for watch in concelier_json("watch", "list", status=3)] == [False, True]
    assert "replaces it" in concelier("watch", "show", "shop", status=1).stderr
    manifest, restored = dumped_and_restored(pipeline, tmp_path / "restored")
    assert ("shop" in manifest.lost[0], len(restored.run(full=True).watched.damaged)) == (True, 1)
    concelier("watch", {"sbom": "add", "vex": "vex"}[part], "shop", files[part])
    assert pipeline.run(replay=True).watched.opened == 1
    assert pipeline.faults() == {}


def test_a_damaged_withdrawal_does_not_bring_its_decision_back(embedded):
    fill(embedded)
    Advisories().withdraw(cve(1), "severity-disagree", why="It was wrong.")
    in_the_file(embedded, "UPDATE decisions SET body = x'00' WHERE withdraws")
    assert embedded.run(replay=True).observed.repaired.lost == 1
    assert [decision["state"] for decision in embedded.show(cve(1))["decisions"]] == ["withdrawn"]


def test_a_full_rebuild_gives_up_nothing(embedded):
    fill(embedded)
    damage(embedded, tables.EPSS, "scores", random.Random(0))
    assert embedded.run(full=True).observed.repaired.lost == 1
    assert len(in_the_file(embedded, "SELECT key FROM epss_scores")) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE revisions SET feed = CAST(x'ff' AS TEXT) WHERE cursor = 1",
        "UPDATE advisory_linksets_tags SET tag = tag || 'x' WHERE tag LIKE '%widget'",
        "UPDATE advisory_observations SET packed = NULL",
    ],
    ids=["text that is no longer UTF-8", "an index of tags", "a value that is gone"],
)
def test_other_damage_is_named_and_mended(embedded, statement):
    digest = fill(embedded)
    in_the_file(embedded, statement)
    assert "stored_values" in embedded.faults()
    assert (embedded.run(replay=True).digest, embedded.faults(), len(verdicts(embedded, WIDGET))) == (digest, {}, 2)


def test_rows_whose_dictionary_is_damaged_are_derived_again(embedded):
    digest = embedded.run(*(osv(f"GHSA-{number}", cve(number), package="widget") for number in range(600))).digest
    assert in_the_file(embedded, "UPDATE dictionaries SET checksum = 0 RETURNING id")
    assert (embedded.run(replay=True).digest, embedded.faults()) == (digest, {})


def test_a_damaged_schema_is_named(embedded, home):
    embedded.run(*RECORDS)
    file = home / "tenants/default.sqlite"
    file.write_bytes(file.read_bytes().replace(b"sqlite_autoindex_carriers", b"sqlite_autoindex_carrier\xff"))
    assert "default.sqlite is damaged" in concelier("verify", status=1).stderr


def test_a_tenant_whose_file_is_no_database_can_be_deleted(embedded, home):
    embedded.run(*RECORDS)
    (home / "tenants/default.sqlite").write_bytes(b"no database" * 100)
    concelier("tenant", "delete", "default", "--yes")
    assert concelier_json("tenant", "list") == []
