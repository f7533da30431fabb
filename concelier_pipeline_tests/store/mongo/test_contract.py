"""The collections as other tools see them."""

import json
import random
from base64 import b64encode
from datetime import datetime

import pytest
from bson import Decimal128, ObjectId
from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.ids import linkset_id
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.store.packing import compress, decompress
from concelier_pipeline.store.tables import CACHE, LINKSETS, OBSERVATIONS
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

RECORDS = [
    osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", modified="2025-01-02T03:04:05.678901Z"),
    osv("GO-1", cve(1), vector=MEDIUM, published="9999-12-31T23:59:59.999999Z"),
]


def as_date(text):
    return datetime.fromisoformat(text.removesuffix("Z"))


def unstamped(pipeline, what):
    return [one | {"createdAt": None, "builtByJobId": None} for one in pipeline.export(what)]


def assert_same_as_on_sqlite(pipeline, *inputs):
    embedded = Pipeline(replace(pipeline.settings, store_url=None))
    assert pipeline.run(*inputs).digest == embedded.run(*inputs).digest
    for what in ("linksets", "cache"):
        assert unstamped(pipeline, what) == unstamped(embedded, what) != []


def test_the_same_input_gives_what_sqlite_gives(pipeline):
    assert_same_as_on_sqlite(pipeline, FIXTURES, *RECORDS)


def test_documents_have_the_contracts_fields_and_types(pipeline, mongo_database):
    run = pipeline.run(*RECORDS)
    shown, [cached] = pipeline.show(cve(1)), pipeline.export("cache")
    ids = list(map(ObjectId, shown["observations"]))

    linkset = mongo_database.advisory_linksets.find_one(ObjectId(linkset_id("default", cve(1))))
    entry = mongo_database.advisory_linkset_cache.find_one({"tenantId": "default", "advisoryId": cve(1)})
    # Later fields are left out where they have nothing to say.
    defaults = {"kind": "flaw", "cna": None}
    [whole] = pipeline.export("linksets")
    said = {name: value for name, value in whole.items() if name in linkset or value != defaults.get(name, [])}
    for stored, exported in ((linkset, said), (entry, cached)):
        expected = exported | {"observations": ids, "createdAt": as_date(exported["createdAt"]), "builtByJobId": run.id}
        assert {name: stored[name] for name in expected} == expected

    first, second = map(mongo_database.advisory_observations.find_one, ids)
    assert (first["tenantId"], first["source"], first["advisoryId"]) == ("default", "ghsa", "GHSA-a")
    assert first["affected"][0]["purl"] == "pkg:npm/widget"
    assert first["severities"][0]["score"] == 9.8
    assert first["provenance"]["sourceArtifactSha"] in shown["provenance"]["observationHashes"]
    assert first["modifiedAt"] == as_date("2025-01-02T03:04:05.678Z")
    assert second["publishedAt"] == as_date("9999-12-31T23:59:59.999Z")
    assert type(first["ingestedAt"]) is datetime


@pytest.mark.parametrize(
    ("value", "visible"),
    [
        ([{"$gt": "1", "a.b": "\0", "": "é"}], True),
        ([1, 1.0, -0.0, 1e-7, 1e300, 2**40, None, True], True),
        ([{"a\0b": "1"}], False),
        ([{"$ref": "a", "$id": "b"}], False),
        ([2**63], False),
    ],
)
def test_odd_values_come_back_byte_for_byte(pipeline, mongo_database, value, visible):
    pipeline.run(*RECORDS)
    with pipeline.store() as store:
        [row] = store.find(LINKSETS)
        body = canonical_json(json.loads(decompress(row.body)) | {"normalized": {"ranges": value}})
        row = replace(row, body=compress(body), content_hash=sha256_hex(body), created_at="9999-12-31T23:59:59.999999Z")
        entry = cache_entry(warm_key("default", row), row, "0001-01-01T00:00:00.000001Z")
        for table, written in ((LINKSETS, row), (CACHE, entry)):
            store.put(table, [written])
            assert store.find(table) == [written]
            stored = mongo_database[table.name].find_one()
            assert ("normalized" in stored, "conflicts" in stored) == (visible, True)


@pytest.mark.parametrize(
    "edit",
    [
        {"$set": {"normalized.severities.0.score": 1.5}},
        {"$set": {"normalized.severities.0.score": Decimal128("9.8")}},
        {"$pop": {"observations": 1}},
        {"$unset": {"conflicts": 1}},
        {"$unset": {"advisoryId": 1}},
        {"$set": {"source": "other"}},
        {"$set": {"builtByJobId": "other"}},
        {"$set": {"createdAt": as_date("2020-01-01T00:00:00Z")}},
        {"$set": {"verdict": "fine"}},
    ],
    ids=str,
)
def test_an_edited_cache_entry_is_noticed(pipeline, mongo_database, edit):
    pipeline.run(*RECORDS)
    mongo_database.advisory_linkset_cache.update_one({}, edit)
    assert list(pipeline.faults()) == ["cache_agrees"]


@pytest.mark.parametrize("table", [LINKSETS, CACHE], ids=lambda table: table.name)
def test_a_replay_mends_an_edit(pipeline, mongo_database, table):
    pipeline.run(*RECORDS)
    before = unstamped(pipeline, "cache")
    mongo_database[table.name].update_one({}, {"$set": {"conflicts": []}})
    assert pipeline.faults()
    pipeline.run(replay=True)
    assert (pipeline.faults(), unstamped(pipeline, "cache")) == ({}, before)


def test_a_record_and_its_linkset_may_be_over_16_mib(pipeline, mongo_database):
    large = osv("GHSA-large", cve(2), package="widget")
    # Random, so that it is still too large once compressed.
    commit = b64encode(random.Random(1).randbytes(17 << 20)).decode()
    large["affected"][0]["ranges"].append({"type": "GIT", "repo": "r", "events": [{"introduced": commit}]})
    assert_same_as_on_sqlite(pipeline, large)
    for table, name in ((OBSERVATIONS, "affected"), (LINKSETS, "normalized"), (CACHE, "normalized")):
        stored = mongo_database[table.name].find_one()
        assert (stored["omitted"], "provenance" in stored, "overflow" in stored) == ([name], True, True)

    pipeline.run(osv("GHSA-large", cve(2), day=2))
    assert set(mongo_database.overflow_parts.distinct("table")) == {"advisory_observations", "upstream_records"}
