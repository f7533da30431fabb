"""Collects the metrics, and gives them to Prometheus and to OpenTelemetry collectors."""
