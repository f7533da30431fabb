import hashlib
import sqlite3
from contextlib import closing

import zstandard

from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.store.dictionary import DICTIONARY
from concelier_pipeline.store.packing import compress, decompress, pack_observation, unpack_observation
from concelier_pipeline.store.tables import CACHE, EVENTS
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT, observe
from concelier_pipeline_tests.support.records import cve, erratum, osv


def stored_values(embedded, table):
    with embedded.store() as store, closing(sqlite3.connect(store.path)) as database:
        return [value for (value,) in database.execute(f"SELECT {table.json_column} FROM {table.name}")]


def test_the_dictionary_never_changes_since_stored_values_need_it():
    assert hashlib.sha256(DICTIONARY).hexdigest()[:16] == "b027d4e938e18880"


def test_what_was_packed_without_the_dictionary_still_unpacks():
    text = b'{"advisoryId":"CVE-2099-1","conflicts":[]}' * 3
    assert decompress(zstandard.compress(text, 1)) == decompress(compress(text)) == text


def test_events_and_cache_entries_take_under_half_their_size(embedded):
    embedded.run(osv("GHSA-1", cve(1), package="widget"))
    for table in (CACHE, *EVENTS.values()):
        with embedded.store() as store:
            plain = b"".join(value for (value,) in store.select(table, [table.json_column]))
        assert 2 * len(b"".join(stored_values(embedded, table))) <= len(plain)
    assert stored_values(embedded, CACHE)


def test_a_store_that_is_not_migrated_yet_gets_values_that_its_release_can_read(embedded):
    embedded.run(osv("GHSA-1", cve(1)))
    with embedded.store() as store:
        [entry] = store.find(CACHE)
        store.format_version = 1
        store.put(CACHE, [entry])
        assert store.find(CACHE) == [entry]
    assert stored_values(embedded, CACHE) == [entry.document]


def test_a_packed_event_that_is_damaged_is_named_by_verify(embedded):
    embedded.run(osv("GHSA-1", cve(1)))
    with embedded.store() as store, closing(sqlite3.connect(store.path, isolation_level=None)) as database:
        database.execute("UPDATE observation_events SET body = substr(body, 1, 30)")
    assert [list(faults) for faults in embedded.faults().values()] == [[f"{OBSERVATION_UPDATED} 1"]]


def test_observations_come_back_as_they_were_packed():
    for record in (*(make() for make in EVERY_FORMAT), erratum({1: "ab", 2: "cba", 3: ""})):
        observation = observe(record)
        assert unpack_observation(pack_observation(observation)) == observation


def test_products_that_flaws_have_in_common_are_in_memory_once():
    observation = unpack_observation(pack_observation(observe(erratum({1: "ab", 2: "cb"}))))
    first, second = (observation.by_cve[cve(number)].affected for number in (1, 2))
    assert first[1] is second[1]
    assert [entry.package for entry in observation.everything().affected] == ["redhat/a", "redhat/b", "redhat/c"]
