"""The metrics and their values, for both Prometheus and OTLP.

Runs and workers count in other processes, so the values are read from the stores and the counts file on demand.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, StoreError
from concelier_pipeline.queries.delivery import event_counts
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.web.counts import HITS, REBUILD_BOUNDS_MS, REBUILD_MS, REBUILDS, WRITES, read_counts
from concelier_pipeline.web.errors import log


class CounterMetric(NamedTuple):
    name: str
    description: str
    label_names: tuple[str, ...]
    by_labels: Mapping[tuple[str, ...], int]


class HistogramMetric(NamedTuple):
    name: str
    description: str
    upper_bounds: tuple[float, ...]
    # Not cumulative. The last bucket holds the values above every bound.
    buckets: list[int]
    total: float


class RunCounts(NamedTuple):
    """What one tenant's runs have counted."""

    cache_writes_by_result: Mapping[str, int]
    events_by_source_and_result: Mapping[tuple[str, str], int]


def read_run_counts(store: Store) -> RunCounts:
    return RunCounts(load_state(store).cache_writes, event_counts(store))


def read_metrics(home: Path, by_tenant: Mapping[str, RunCounts]) -> list[CounterMetric | HistogramMetric]:
    """Covers only the tenants in `by_tenant`. A counter that has counted nothing is left out."""
    requests = read_counts(home, by_tenant)
    hits: dict[tuple[str, ...], int] = {(source,): int(count) for source, count in requests[HITS].items()}
    writes: Counter[tuple[str, ...]] = Counter({(result,): int(count) for result, count in requests[WRITES].items()})
    events: dict[tuple[str, ...], int] = {}
    for tenant, runs in by_tenant.items():
        writes.update({(result,): count for result, count in runs.cache_writes_by_result.items()})
        events |= {(tenant, *labels): count for labels, count in runs.events_by_source_and_result.items()}
    counters = [
        CounterMetric("lnm.cache.write_total", "Cache writes", ("result",), writes),
        CounterMetric("lnm.cache.hit_total", "Requests answered from the cache", ("source",), hits),
        CounterMetric(
            "concelier_events_observation_updated_total", "Observation events", ("tenant", "source", "result"), events
        ),
    ]
    buckets = [int(requests[REBUILDS][str(index)]) for index in range(len(REBUILD_BOUNDS_MS) + 1)]
    rebuilds = HistogramMetric(
        "lnm.cache.rebuild_ms", "Rebuilds on a miss", REBUILD_BOUNDS_MS, buckets, requests[REBUILD_MS][""]
    )
    return [*(counter for counter in counters if counter.by_labels), rebuilds]


@contextmanager
def skipping_if_unreadable(tenant: str) -> Iterator[None]:
    """Skips a missing or broken tenant, so that the others' metrics are still reported."""
    try:
        yield
    except NotFoundError:
        pass
    except StoreError as error:
        log.error("no metrics for tenant %s: %s", tenant, error)
