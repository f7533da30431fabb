import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from concelier_pipeline.web.metrics.request_counts import (
    COUNTS_FILE,
    HITS,
    IMMEDIATE_SAVES_PER_SECOND,
    RequestCounts,
    read_counts,
)
from concelier_pipeline_tests.support.api import linkset, scrape, serving
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import wait_until

HIT = "lnm_cache_hit_total", "ghsa"
STORED = "lnm_cache_write_total", "stored"


def test_counts_of_runs_and_of_every_worker_reach_the_scrape_and_outlive_them(embedded):
    embedded.run(osv("GHSA-1", cve(1)), osv("PYSEC-1", cve(1)))
    with serving("--workers", "2") as server:
        client = server.client()
        client.headers["Connection"] = "close"
        for count in range(1, 21):
            linkset(client, cve(1))
            assert scrape(client)[HIT] == count
        linkset(client, cve(1), source="pysec")
        wait_until(lambda: scrape(client)[STORED] == 2, "the fill")
        embedded.run(osv("GHSA-1", cve(1), day=2), osv("GHSA-2", cve(2)))
        counted = scrape(client)
        assert (counted[STORED], counted["lnm_cache_write_total", "replaced"]) == (3, 1)
        assert counted["concelier_events_observation_updated_total", "released", "ghsa", "default"] == 3
        assert counted["lnm_cache_rebuild_ms_count",] == counted["lnm_cache_rebuild_ms_bucket", "+Inf"] == 1
        assert counted["lnm_cache_rebuild_ms_sum",] > 0

        workers = [one for one in psutil.Process(server.process.pid).children() if "spawn_main" in str(one.cmdline())]
        assert len(workers) == 2
        for worker in workers:
            worker.kill()
        psutil.wait_procs(workers, 60)
        assert scrape(client) == counted
        linkset(client, cve(1))
        assert scrape(client)[HIT] == 21


def test_a_broken_tenant_leaves_the_others_metrics(embedded, home):
    embedded.run(osv("GHSA-1", cve(1)))
    (home / "tenants/broken.sqlite").write_text("no database" * 100)
    with serving() as server:
        assert scrape(server.client())[STORED] == 1


def test_the_counts_of_several_workers_are_added_up(home):
    with closing(RequestCounts(home)) as first, closing(RequestCounts(home)) as second:
        for worker in [first, second] * 2:
            worker.add("default", HITS, "ghsa")
        assert read_counts(home, ["default"]) == {HITS: {"ghsa": 4}}


def test_a_burst_of_counts_is_saved_in_one_batch(home):
    with closing(RequestCounts(home)) as counts:
        for _ in range(1000):
            counts.add("default", HITS, "ghsa")
        assert read_counts(home, ["default"]) == {HITS: {"ghsa": IMMEDIATE_SAVES_PER_SECOND}}
    assert read_counts(home, ["default"]) == {HITS: {"ghsa": 1000}}


def test_a_locked_counts_file_fails_no_request_and_loses_no_count(embedded, home):
    embedded.run(osv("GHSA-1", cve(1)))
    with serving() as server:
        with closing(sqlite3.connect(home / COUNTS_FILE)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            assert linkset(server.client(), cve(1))["cached"]
        wait_until(lambda: read_counts(home, ["default"]) == {HITS: {"ghsa": 1}}, "the next save")


def test_a_damaged_counts_file_is_explained(home):
    home.mkdir(exist_ok=True)
    (home / COUNTS_FILE).write_text("no database" * 100)
    assert "delete it" in concelier("serve", status=1, timeout=60).stderr


@pytest.fixture
def collector():
    received = []

    class CollectorHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, ExportMetricsServiceRequest.FromString(body)))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), CollectorHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.parametrize("workers", ["1", "2"])
def test_otlp_by_its_standard_variables(embedded, collector, workers):
    url, received = collector
    embedded.run(osv("GHSA-1", cve(1)))
    with serving("--workers", workers, OTEL_EXPORTER_OTLP_ENDPOINT=url, no_proxy="127.0.0.1") as server:
        linkset(server.client(), cve(1))
        linkset(server.client(), "GHSA-1", source="ghsa")
    [(path, request)] = received
    assert path == "/v1/metrics"
    [meter] = request.resource_metrics[0].scope_metrics
    assert meter.scope.name == "StellaOps.Concelier.Linksets"
    metrics = {metric.name: metric for metric in meter.metrics}
    assert metrics.pop("lnm.cache.rebuild_ms").histogram.data_points[0].count == 1
    assert [point.as_int for point in metrics.pop("concelier_open_rejections").gauge.data_points] == [0]
    assert metrics.pop("concelier_last_publication_timestamp_seconds").gauge.data_points[0].as_double > 1.7e9
    assert {name: [point.as_int for point in metric.sum.data_points] for name, metric in metrics.items()} == {
        "lnm.cache.write_total": [2],
        "lnm.cache.hit_total": [1],
        "concelier_events_observation_updated_total": [1],
    }
