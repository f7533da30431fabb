"""Formats the metrics in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CollectorRegistry, core, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from concelier_pipeline.web.metrics.definitions import CounterMetric, HistogramMetric, Metric


@dataclass(eq=False)
class _MetricsCollector(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterator[core.Metric]:
        for metric in self.metrics:
            name = metric.name.replace(".", "_")
            if not isinstance(metric, HistogramMetric):
                kind = CounterMetricFamily if isinstance(metric, CounterMetric) else GaugeMetricFamily
                family = kind(name, metric.description, labels=metric.label_names)
                for labels, count in metric.by_labels.items():
                    family.add_metric(labels, count)
                yield family
            else:
                bounds = [*map(str, metric.upper_bounds), "+Inf"]
                buckets = list(zip(bounds, accumulate(metric.buckets), strict=True))
                yield HistogramMetricFamily(name, metric.description, buckets=buckets, sum_value=metric.total)


def prometheus_text(metrics: list[Metric]) -> bytes:
    # Each scrape has its own registry, because each token sees different tenants.
    registry = CollectorRegistry()
    registry.register(_MetricsCollector(metrics))
    return generate_latest(registry)
