"""How the embedded store keeps a table's `packed` columns."""

import json
import pickle
from contextlib import suppress

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import CACHE, CARRIERS, EVENTS, LINKSETS, OBSERVATIONS, TABLES
from concelier_pipeline_tests.support.damage import in_the_file
from concelier_pipeline_tests.support.records import cve, osv

LOG = EVENTS[OBSERVATION_UPDATED]


def events(first, count, text="Herons nest in colonies, high up in the trees beside slow rivers."):
    return [Event(n, f"e{n}", f"s{n}", "quill", f"Q-{n}", f"{text} {n}".encode()) for n in range(first, first + count)]


def dictionaries(embedded):
    return [rows for (rows,) in in_the_file(embedded, "SELECT rows FROM dictionaries ORDER BY rows")]


def test_the_packed_columns_never_change_since_stored_rows_list_them_in_order():
    of_events = "event_id source advisory_id body"
    assert {table.name: " ".join(table.packed) for table in TABLES if table.packed} == {
        "advisory_observations": "advisory_id content_hash feed origin run_id node tags",
        "carriers": "feed observation_id origin",
        "advisory_linksets": "content_hash created_at built_by facets words tags match_index",
        "advisory_linkset_cache": "advisory_id source created_at document",
        "matched_watches": "summary tags",
        "watched_packages": "body tags",
        "observation_events": of_events,
        "linkset_events": of_events,
        "finding_events": of_events,
    }
    assert all(column in table.packed for table in TABLES for column in {"tags", "words"} & set(table.columns))


def test_a_table_gets_a_dictionary_once_it_has_enough_rows_and_again_as_it_grows(embedded):
    batches = [events(1, 10), events(11, 600), events(611, 600), events(1211, 2000, "Otters hold hands.")]
    with embedded.store() as writer, embedded.store() as reader:
        written = []
        for batch in batches:
            writer.add(LOG, batch)
            written += batch
            assert reader.find(LOG, order=["cursor"]) == written
    assert dictionaries(embedded) == [610, 3210]
    sizes = dict(in_the_file(embedded, "SELECT cursor, length(packed) FROM observation_events"))
    assert 2 * sizes[700] < sizes[7]


def test_a_dictionary_that_was_rolled_back_is_not_used(embedded):
    with embedded.store() as store:
        with suppress(KeyError), store.transaction():
            store.add(LOG, events(1, 600))
            raise KeyError
        store.add(LOG, events(1, 3))
    with embedded.store() as store:
        assert store.find(LOG, order=["cursor"]) == events(1, 3)
    assert dictionaries(embedded) == []


@pytest.mark.parametrize("damage", ["UPDATE dictionaries SET data = ?", "DELETE FROM dictionaries WHERE data != ?"])
def test_a_damaged_dictionary_is_an_error_and_gives_no_wrong_rows(embedded, damage):
    with embedded.store() as store:
        store.add(LOG, events(1, 600))
    [(data,)] = in_the_file(embedded, "SELECT data FROM dictionaries")
    in_the_file(embedded, damage, data.replace(b"Herons", b"Egrets"))
    with embedded.store() as store, pytest.raises(StoreError, match="is damaged"):
        store.find(LOG)


def test_any_columns_can_be_selected_in_any_order(embedded):
    with embedded.store() as store:
        store.add(LOG, events(7, 1, "x"))
        assert store.select(LOG, ["body"]) == [(b"x 7",)]
        assert store.select(LOG, ["body", "subject", "source", "cursor"]) == [(b"x 7", "s7", "quill", 7)]


def test_a_query_on_a_packed_column_is_an_error_and_not_an_empty_answer(embedded):
    with embedded.store() as store:
        with pytest.raises(ValueError, match="source is packed"):
            store.find(LOG, OneOf("source", ["quill"]))
        with pytest.raises(ValueError, match="source is packed"):
            store.find(LOG, order=["-source"])


def test_rows_of_an_earlier_release_are_searched_and_replaced_beside_packed_ones(embedded):
    def found(**asked):
        with embedded.store() as store:
            result = search(store, Search(**asked, sort="advisoryId"))
        assert result.total == len(result.keys)
        return result.keys

    embedded.run(*(osv(f"GHSA-{n}", cve(n), package="heron", summary="Nests fall") for n in (1, 2)))
    with embedded.store() as store:
        [row] = store.find(LINKSETS, OneOf("key", [cve(1)]))
    values = [json.dumps(row.tags) if column == "tags" else getattr(row, column) for column in LINKSETS.packed]
    unpacked = ", ".join(f"{column} = ?" for column in LINKSETS.packed)
    in_the_file(embedded, f"UPDATE advisory_linksets SET packed = NULL, {unpacked} WHERE key = ?", *values, cve(1))
    assert found(q="nests") == found(purl=["pkg:npm/heron"]) == [cve(1), cve(2)]
    embedded.run(osv("GHSA-1", cve(1), package="otter", summary="Dams leak", day=2))
    assert found(q="nests") == found(purl=["pkg:npm/heron"]) == [cve(2)]
    assert found(q="dams") == found(purl=["pkg:npm/otter"]) == [cve(1)]


@pytest.mark.parametrize("table", [LOG, CACHE], ids=lambda table: table.name)
def test_a_damaged_row_is_named_by_verify_and_mended_by_a_replay(embedded, table):
    digest = embedded.run(osv("GHSA-1", cve(1), package="heron")).digest
    in_the_file(embedded, f"UPDATE {table.name} SET packed = substr(packed, 1, 30)")
    assert embedded.faults()
    assert embedded.run(replay=True).digest == digest
    assert embedded.faults() == {}


@pytest.mark.parametrize("table", [CARRIERS, LINKSETS, OBSERVATIONS], ids=lambda table: table.name)
def test_a_damaged_row_that_other_data_rests_on_is_an_error(embedded, table):
    embedded.run(osv("GHSA-1", cve(1)))
    in_the_file(embedded, f"UPDATE {table.name} SET packed = substr(packed, 1, 20)")
    with embedded.store() as store, pytest.raises(StoreError, match=f"of {table.name} is damaged") as error:
        store.find(table)
    # As a worker process hands it back.
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_every_tag_goes_with_its_row(embedded):
    embedded.run(osv("GHSA-1", cve(1)))
    with embedded.store() as store:
        [row] = store.find(LINKSETS)
        store.put(LINKSETS, [replace(row, tags=("p a\0b", "12", 'p "c"'))])
        store.delete(LINKSETS, OneOf("key", [row.key]))
    assert in_the_file(embedded, "SELECT * FROM advisory_linksets_tags") == []
