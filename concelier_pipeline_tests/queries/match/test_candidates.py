"""What is kept between queries never outlives the truth."""

from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache
from msgspec.structs import replace

from concelier_pipeline.queries.match import candidates
from concelier_pipeline.store.packing import pack_observation, unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS
from concelier_pipeline_tests.support.matching import finding, report, verdicts
from concelier_pipeline_tests.support.records import cve, kev, osv

PURL = "pkg:npm/widget@2.5.0"
AFFECTED = {cve(1): "affected"}


def widget(fixed, day=1):
    return osv("GHSA-1", cve(1), package="widget", span=("0", fixed), day=day)


def test_each_run_is_seen_and_so_is_the_past(pipeline):
    first = pipeline.run(widget("3.0.0"))
    assert not finding(pipeline, PURL).known_exploited
    pipeline.run(kev([1]))
    assert finding(pipeline, PURL).known_exploited
    pipeline.ingest(widget("2.0.0", day=2))
    assert verdicts(pipeline, PURL) == AFFECTED
    pipeline.run()
    assert verdicts(pipeline, PURL) == {}
    assert not finding(pipeline, PURL, as_of=first.id).known_exploited
    assert verdicts(pipeline, PURL) == {}


def test_a_replay_is_seen_even_where_the_linkset_stays_the_same(pipeline):
    first = pipeline.run(widget("2.0.0"))
    with pipeline.store() as store:
        [row] = store.find(OBSERVATIONS)
        said = unpack_observation(row.derived)
        misread = replace(said.general, affected=(replace(said.general.affected[0], default_status="affected"),))
        store.put(OBSERVATIONS, [replace(row, derived=pack_observation(replace(said, general=misread)))])
    pipeline.run(full=True)
    assert verdicts(pipeline, PURL) == AFFECTED
    assert pipeline.run(replay=True).digest == first.digest
    assert verdicts(pipeline, PURL) == {}


def test_a_match_reads_no_observation(pipeline):
    pipeline.run(widget("3.0.0"))
    with pipeline.store() as store:
        store.delete(OBSERVATIONS, OneOf("source", ["ghsa"]))
    assert verdicts(pipeline, PURL) == AFFECTED


def test_tenants_and_threads_stay_apart_within_the_bound(embedded, monkeypatch):
    other = embedded.another()
    embedded.run(widget("3.0.0"))
    other.run(widget("2.0.0"))
    kept = LRUCache(20_000, getsizeof=candidates.kept.getsizeof)
    monkeypatch.setattr(candidates, "kept", kept)

    def count(number):
        return len(report((embedded, other)[number % 2], PURL, f"pkg:npm/clean{number}@1.0.0").findings)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(80))) == [1, 0] * 40
    assert 0 < kept.currsize <= 20_000
