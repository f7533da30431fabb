"""Sends the metrics to an OpenTelemetry collector."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.web.metrics.definitions import (
    CounterMetric,
    HistogramMetric,
    Metric,
    read_metrics,
    read_run_counts,
    skipping_if_unreadable,
)

METER = "StellaOps.Concelier.Linksets"

_CUMULATIVE = export.AggregationTemporality.CUMULATIVE
_STARTED = time.time_ns()


class _AllTenantsProducer(export.MetricProducer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def produce(self, timeout_millis: float = 0) -> list[export.ScopeMetrics]:
        by_tenant = {}
        for tenant in list_tenants(self._settings):
            with skipping_if_unreadable(tenant), open_store(self._settings, tenant) as store, store.snapshot():
                by_tenant[tenant] = read_run_counts(self._settings, store)
        metrics = [
            # With a unit, a collector that feeds Prometheus would write lnm_cache_rebuild_ms_milliseconds.
            export.Metric(metric.name, metric.description, unit="", data=_data(metric))
            for metric in read_metrics(self._settings.home, by_tenant)
        ]
        return [export.ScopeMetrics(InstrumentationScope(METER), metrics, schema_url="")]


def _data(metric: Metric) -> export.Sum | export.Gauge | export.Histogram:
    now = time.time_ns()
    if not isinstance(metric, HistogramMetric):
        points = [
            export.NumberDataPoint(dict(zip(metric.label_names, labels, strict=True)), _STARTED, now, count)
            for labels, count in metric.by_labels.items()
        ]
        is_counter = isinstance(metric, CounterMetric)
        return export.Sum(points, _CUMULATIVE, is_monotonic=True) if is_counter else export.Gauge(points)
    point = export.HistogramDataPoint(
        attributes={},
        start_time_unix_nano=_STARTED,
        time_unix_nano=now,
        count=sum(metric.buckets),
        sum=metric.total,
        bucket_counts=metric.buckets,
        explicit_bounds=metric.upper_bounds,
        # The smallest and largest values are not recorded, and OTLP does not require them.
        min=None,
        max=None,
    )
    return export.Histogram([point], _CUMULATIVE)


def _resource() -> Resource:
    resource = Resource.create()
    unnamed = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource.merge(Resource({SERVICE_NAME: "concelier"})) if unnamed else resource


def _otlp_enabled() -> bool:
    if os.getenv("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if exporters := os.getenv("OTEL_METRICS_EXPORTER", ""):
        return "otlp" in exporters
    return bool(os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"))


@contextmanager
def exporting_metrics(settings: Settings) -> Iterator[None]:
    """Exports the metrics over OTLP while the block runs, if the standard OTEL_* variables ask for that.

    Only the server's main process exports. It reads every worker's counts from the shared file.
    """
    if not _otlp_enabled():
        yield
        return
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol and protocol != "http/protobuf":
        raise UsageError(f"OTLP is sent as http/protobuf, but an OTEL_EXPORTER_OTLP variable asks for {protocol!r}")
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

    reader = export.PeriodicExportingMetricReader(
        OTLPMetricExporter(), metric_producers=[_AllTenantsProducer(settings)]
    )
    provider = MeterProvider([reader], _resource(), shutdown_on_exit=False)
    try:
        yield
    finally:
        provider.shutdown()
