from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from pymongo.errors import DuplicateKeyError

from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import FORMAT_VERSION, NewerFormatError
from concelier_pipeline_tests.store.rows import enqueue, opened, queued
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import wait_until


def ttl_indexes(database):
    indexes = database.advisory_linkset_cache.list_indexes()
    return [(dict(index["key"]), index["expireAfterSeconds"]) for index in indexes if "expireAfterSeconds" in index]


def test_every_index_starts_with_the_tenant(store, mongo_database):
    keys = [
        list(i["key"]) for name in mongo_database.list_collection_names() for i in mongo_database[name].list_indexes()
    ]
    assert {key[0] for key in keys} == {"_id", "tenantId"}


def test_the_cache_is_unique_by_tenant_id_and_source(pipeline, mongo_database):
    pipeline.run(osv("GHSA-a", cve(1)))
    with pytest.raises(DuplicateKeyError):
        mongo_database.advisory_linkset_cache.insert_one(
            {"tenantId": "default", "advisoryId": cve(1), "source": "ghsa"}
        )


def test_the_ttl_index_follows_the_settings_of_writers(pipeline, mongo_database):
    for seconds in (None, 600, 600, 900, None):
        with open_store(replace(pipeline.settings, cache_ttl_seconds=seconds), "default", create=True):
            pass
        with open_store(replace(pipeline.settings, cache_ttl_seconds=5), "default"):
            assert ttl_indexes(mongo_database) == ([({"createdAt": 1}, seconds)] if seconds else [])


def test_entries_expire_and_that_is_no_fault(pipeline, mongo_database):
    expiring = Pipeline(replace(pipeline.settings, cache_ttl_seconds=1))
    expiring.run(osv("GHSA-a", cve(1)))
    wait_until(lambda: not expiring.export("cache"), "the entry to expire")
    assert expiring.faults() == {}


def test_several_writers_may_meet_a_new_database_at_once(any_store, mongod, monkeypatch):
    monkeypatch.setenv("CONCELIER_STORE_URL", mongod.url("new"))
    monkeypatch.setenv("CONCELIER_CACHE_TTL_SECONDS", "600")

    def first_run(name):
        with opened() as store, store.lease(120):
            enqueue(store, name)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(first_run, "abc"))
    with opened() as store:
        assert queued(store) == list("abc")


def test_a_newer_format_is_refused(store, mongo_database):
    mongo_database.tenants.update_one({}, {"$set": {"formatVersion": FORMAT_VERSION + 1}})
    for tenant in ("default", "new"):
        with pytest.raises(NewerFormatError):
            opened(tenant)
    assert mongo_database.tenants.distinct("tenantId") == ["default"]
