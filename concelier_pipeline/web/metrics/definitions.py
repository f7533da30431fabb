"""Defines the metrics and reads their values, for both Prometheus and OTLP.

Runs and workers count in other processes, so the values are read from the stores and the counts file on demand.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, NotReadyError, StoreError
from concelier_pipeline.queries.delivery import event_counts
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.problems import count_open_rejections
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import PUBLICATIONS
from concelier_pipeline.web.errors import log
from concelier_pipeline.web.metrics.request_counts import (
    HITS,
    REBUILD_BOUNDS_MS,
    REBUILD_MS,
    REBUILDS,
    WRITES,
    read_counts,
)


class CounterMetric(NamedTuple):
    name: str
    description: str
    label_names: tuple[str, ...]
    by_labels: Mapping[tuple[str, ...], int]


class GaugeMetric(NamedTuple):
    name: str
    description: str
    label_names: tuple[str, ...]
    by_labels: Mapping[tuple[str, ...], float]


class HistogramMetric(NamedTuple):
    name: str
    description: str
    upper_bounds: tuple[float, ...]
    # The count in each bucket, which is not cumulative. The last bucket holds the values above every bound.
    buckets: list[int]
    total: float


Metric = CounterMetric | GaugeMetric | HistogramMetric


class RunCounts(NamedTuple):
    """Holds what one tenant's runs have counted, and the current state of its feeds and input."""

    cache_writes_by_result: Mapping[str, int]
    events_by_source_and_result: Mapping[tuple[str, str], int]
    seconds_since_success_by_feed: Mapping[str, float]
    bad_files_by_feed: Mapping[str, int]
    # The time of the last publication, in seconds since 1970. None if nothing has been published yet.
    published_at: float | None
    open_rejections: int


def read_run_counts(settings: Settings, store: Store) -> RunCounts:
    state = load_state(store)
    feeds = [feed for feed in feed_statuses(store, settings) if feed.listed or feed.last_attempt]
    ages = {feed.name: time.time() - _seconds(feed.last_success) if feed.last_success else math.inf for feed in feeds}
    last = get_one(store, PUBLICATIONS, state.publications)
    published_at = _seconds(last.at) if last else None
    bad_files = {feed.name: len(feed.bad_files) for feed in feeds}
    return RunCounts(
        state.cache_writes, event_counts(store), ages, bad_files, published_at, count_open_rejections(store)
    )


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _gauges(by_tenant: Mapping[str, RunCounts]) -> list[GaugeMetric]:
    tenants = by_tenant.items()
    return [
        GaugeMetric(
            "concelier_feed_age_seconds",
            "Since the feed last succeeded",
            ("tenant", "feed"),
            {
                (name, feed): age
                for name, counts in tenants
                for feed, age in counts.seconds_since_success_by_feed.items()
            },
        ),
        GaugeMetric(
            "concelier_feed_files_set_aside",
            "Listed files that could not be read",
            ("tenant", "feed"),
            {(name, feed): count for name, counts in tenants for feed, count in counts.bad_files_by_feed.items()},
        ),
        GaugeMetric(
            "concelier_last_publication_timestamp_seconds",
            "When a run last published a change",
            ("tenant",),
            {(name,): counts.published_at for name, counts in tenants if counts.published_at},
        ),
        GaugeMetric(
            "concelier_open_rejections",
            "Input that was not read",
            ("tenant",),
            {(name,): counts.open_rejections for name, counts in tenants},
        ),
    ]


def read_metrics(home: Path, by_tenant: Mapping[str, RunCounts]) -> list[Metric]:
    """Returns the metrics of the tenants in `by_tenant`. A counter or gauge that has no value is left out."""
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
    return [
        *(counter for counter in counters if counter.by_labels),
        *(gauge for gauge in _gauges(by_tenant) if gauge.by_labels),
        rebuilds,
    ]


@contextmanager
def skipping_if_unreadable(tenant: str) -> Iterator[None]:
    """Skips a missing or broken tenant, so that the others' metrics are still reported."""
    try:
        yield
    except NotFoundError:
        pass
    except (StoreError, NotReadyError) as error:
        log.error("no metrics for tenant %s: %s", tenant, error)
