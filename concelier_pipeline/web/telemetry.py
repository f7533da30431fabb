"""The meter, for Prometheus and OTLP. Its values are counted in other processes, so they are read, not recorded."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from prometheus_client import CollectorRegistry, generate_latest

from concelier_pipeline.model.errors import NotFoundError, StoreError, UsageError
from concelier_pipeline.queries.delivery import event_counts
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.web.counts import HITS, REBUILD_BOUNDS_MS, REBUILD_SUM, REBUILDS, WRITES, read_counts
from concelier_pipeline.web.problems import log

METER = "StellaOps.Concelier.Linksets"

_CUMULATIVE = export.AggregationTemporality.CUMULATIVE
_STARTED = time.time_ns()

# What a tenant's runs have counted: cache writes by result, and events by source and result.
RunCounts = tuple[Mapping[str, int], Mapping[tuple[str, str], int]]


def run_counts(store: Store) -> RunCounts:
    return load_state(store).cache_writes, event_counts(store)


def measure(settings: Settings, by_tenant: Mapping[str, RunCounts]) -> export.ScopeMetrics:
    """Of these tenants and no other."""
    served = read_counts(settings.home, by_tenant)
    writes = Counter({result: int(count) for result, count in served[WRITES].items()})
    events = []
    for tenant, (cache_writes, by_source) in by_tenant.items():
        writes.update(cache_writes)
        events += [({"tenant": tenant, "source": s, "result": r}, count) for (s, r), count in by_source.items()]
    hits = [({"source": source}, int(count)) for source, count in served[HITS].items()]
    metrics = [
        _counter("lnm.cache.write_total", "Cache writes", [({"result": r}, count) for r, count in writes.items()]),
        _counter("lnm.cache.hit_total", "Requests answered from the cache", hits),
        _rebuilds(served[REBUILDS], served[REBUILD_SUM].get("", 0)),
        _counter("concelier_events_observation_updated_total", "Observation events", events),
    ]
    return export.ScopeMetrics(InstrumentationScope(METER), [one for one in metrics if one.data.data_points], "")


def _counter(name: str, description: str, values: Collection[tuple[dict[str, str], int]]) -> export.Metric:
    points = [export.NumberDataPoint(labels, _STARTED, time.time_ns(), count) for labels, count in values]
    return export.Metric(name, description, "", export.Sum(points, _CUMULATIVE, is_monotonic=True))


def _rebuilds(by_bucket: Mapping[str, float], total_ms: float) -> export.Metric:
    buckets = [int(by_bucket.get(str(number), 0)) for number in range(len(REBUILD_BOUNDS_MS) + 1)]
    point = export.HistogramDataPoint(
        {},
        _STARTED,
        time.time_ns(),
        sum(buckets),
        total_ms,
        buckets,
        REBUILD_BOUNDS_MS,
        # Buckets keep no extremes, and OTLP lets them be absent.
        min=None,
        max=None,
    )
    # With a unit, Prometheus would call it lnm_cache_rebuild_ms_milliseconds.
    return export.Metric("lnm.cache.rebuild_ms", "Rebuilds on a miss", "", export.Histogram([point], _CUMULATIVE))


def _resource() -> Resource:
    found = Resource.create()
    unnamed = str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return found.merge(Resource({SERVICE_NAME: "concelier"})) if unnamed else found


class _Scrape(PrometheusMetricReader):
    """A reader for one scrape, since each caller sees other tenants."""

    def __init__(self, registry: CollectorRegistry, measured: export.ScopeMetrics) -> None:
        super().__init__(disable_target_info=True, scope_info_enabled=False, registry=registry)
        self._receive_metrics(export.MetricsData([export.ResourceMetrics(Resource.get_empty(), [measured], "")]))

    def collect(self, timeout_millis: float = 0) -> None:  # type: ignore[misc]
        pass


def prometheus_text(measured: export.ScopeMetrics) -> bytes:
    registry = CollectorRegistry()
    _Scrape(registry, measured)
    return generate_latest(registry)


@contextmanager
def skipping_if_unreadable(tenant: str) -> Iterator[None]:
    """One broken tenant must not take the others' metrics with it."""
    try:
        yield
    except NotFoundError:
        pass
    except StoreError as error:
        log.error("no metrics for tenant %s: %s", tenant, error)


class _EveryTenant(export.MetricProducer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def produce(self, timeout_millis: float = 0) -> list[export.ScopeMetrics]:
        by_tenant = {}
        for tenant in list_tenants(self._settings):
            with skipping_if_unreadable(tenant), open_store(self._settings, tenant) as store, store.snapshot():
                by_tenant[tenant] = run_counts(store)
        return [measure(self._settings, by_tenant)]


def _otlp_wanted() -> bool:
    variable = os.environ.get
    if variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if exporters := variable("OTEL_METRICS_EXPORTER", ""):
        return "otlp" in exporters
    return bool(variable("OTEL_EXPORTER_OTLP_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"))


@contextmanager
def exporting(settings: Settings) -> Iterator[None]:
    """Sends OTLP where the standard variables ask for it. One process does, as it sees the counts of all workers."""
    if not _otlp_wanted():
        yield
        return
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol and protocol != "http/protobuf":
        raise UsageError(f"OTLP is sent as http/protobuf, but an OTEL_EXPORTER_OTLP variable asks for {protocol!r}")
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

    reader = export.PeriodicExportingMetricReader(OTLPMetricExporter(), metric_producers=[_EveryTenant(settings)])
    provider = MeterProvider([reader], _resource(), shutdown_on_exit=False)
    try:
        yield
    finally:
        provider.shutdown()
