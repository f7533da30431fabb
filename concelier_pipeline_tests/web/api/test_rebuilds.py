"""Readers and fills beside a run that is writing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from concelier_pipeline.queries.read_through import read_through, store_fills
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.store.state import editing_state
from concelier_pipeline.store.tables import CACHE
from concelier_pipeline_tests.support.api import linkset, scrape, serving
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, cve, osv
from concelier_pipeline_tests.support.servers import wait_until

FLAWS = range(1, 5)
CONTENT = ("observations", "normalized", "conflicts", "provenance")


def edition(day):
    vector = (CRITICAL, HIGH)[day % 2]
    return [osv(f"{prefix}-{n}", cve(n), day=day, vector=vector) for n in FLAWS for prefix in ("GHSA", "PYSEC")]


def content(document):
    return [document[field] for field in CONTENT]


def test_readers_get_whole_published_entries_and_nothing_stale_afterwards(pipeline):
    published = []

    def publish(day):
        pipeline.run(*edition(day))
        latest = {one["advisoryId"]: content(one) for one in pipeline.export("linksets")}
        published.extend(latest.values())
        return latest

    asks = [(n, f"{prefix}-{n}", {"source": "pysec"}) for n in FLAWS for prefix in ("GHSA", "PYSEC")]
    asks += [(n, cve(n), {"includeObservations": True}) for n in FLAWS]
    done = threading.Event()

    def read(client):
        seen = []
        while not done.is_set():
            seen += [linkset(client, asked, **parameters) for _, asked, parameters in asks]
        return seen

    publish(1)
    with serving("--workers", "2") as server, ThreadPoolExecutor() as threads:
        readers = [threads.submit(read, server.client()) for _ in range(2)]
        client = server.client()
        try:
            for day in range(2, 6):
                latest = publish(day)
                for n, asked, parameters in asks:
                    assert content(linkset(client, asked, **parameters)) == latest[cve(n)]
        finally:
            done.set()
        seen = [one for reader in readers for one in reader.result()]
    assert len({one["observations"][0] for one in seen}) > len(FLAWS)
    for one in seen:
        assert content(one) in published
        if "members" in one:
            assert [member["observationId"] for member in one["members"]] == one["observations"]
    assert pipeline.faults() == {}


def test_readers_do_not_wait_for_a_writer_nor_see_its_work(pipeline):
    pipeline.run(*edition(1))
    before = content(pipeline.show(cve(1)))
    pipeline.ingest(*edition(2))
    with serving() as server, pipeline.open() as run:
        client = server.client()
        link(run)
        # The build is staged but unchecked, and the writer stays in its transaction until the readers are done.
        with run.lease(), editing_state(run.store) as state:
            run.store.delete(CACHE)
            state.build += 1
            hit, miss = linkset(client, cve(1)), linkset(client, cve(1), source="pysec")
            assert (hit["cached"], miss["cached"]) == (True, False)
            assert content(hit) == content(miss) == before
            assert client.get("/v1/lnm/linksets").json()["total"] == len(FLAWS)
            wait_until(lambda: scrape(client).get(("lnm_cache_write_total", "busy")) == 1, "the fill to give up")
        assert not linkset(client, cve(1), source="pysec")["cached"]


@pytest.mark.parametrize(
    ("runs", "result"),
    [
        ([[osv("GHSA-9", cve(9))]], "stored"),
        ([[osv("GHSA-1", cve(1), "ALIAS-1", day=2)]], "outdated"),
        ([[osv("GHSA-2", cve(2), "ALIAS-1")]], "outdated"),
        ([[osv("GHSA-1", cve(1), "ALIAS-1", details="edited")], [osv("GHSA-1", cve(1), "ALIAS-1")]], "outdated"),
    ],
    ids=["another linkset changed", "its linkset changed", "its id leads elsewhere too", "changed and changed back"],
)
def test_a_fill_that_a_run_overtakes_is_dropped(pipeline, runs, result):
    pipeline.run(osv("GHSA-1", cve(1), "ALIAS-1"))
    with pipeline.store() as store:
        with store.snapshot():
            fill = read_through(store, "ALIAS-1", "ghsa", None, {}).fill
        for records in runs:
            pipeline.run(*records)
        assert store_fills(store, [fill]) == {result: 1}
    assert pipeline.faults() == {}


def test_an_entry_on_its_way_to_the_store_is_served_only_while_its_linkset_stands(embedded):
    embedded.run(*edition(1))
    with embedded.store() as store:
        filling = {(cve(1), "pysec"): read_through(store, cve(1), "pysec", None, {}).fill}
        assert read_through(store, cve(1), "pysec", None, filling).fill is None
        embedded.run(*edition(2))
        assert read_through(store, cve(1), "pysec", None, filling).fill is not None
