import subprocess

import pytest
from pymongo import MongoClient

from concelier_pipeline.settings import load_settings
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline_tests.support import mongo
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import free_port, listening, program, wait_until

pytestmark = pytest.mark.mongo


@pytest.fixture
def router(tmp_path):
    """The URL of the smallest cluster: one server, which is both its configuration server and its shard."""
    port = free_port()
    command = [program("mongos"), "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    with mongo.running(tmp_path, "--configsvr") as server:
        command += ["--configdb", f"rs0/127.0.0.1:{server.port}", "--logpath", tmp_path / "mongos.log"]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: listening(port), "mongos to listen", 300)
                yield f"mongodb://127.0.0.1:{port}/sharded"
            finally:
                process.kill()


def test_every_collection_can_be_sharded_by_tenant(embedded, router, monkeypatch):
    first, revised = osv("GHSA-a", cve(1)), osv("GHSA-a", cve(2), day=2)
    monkeypatch.setenv("CONCELIER_STORE_URL", router)
    pipeline = Pipeline(load_settings())
    with MongoClient(router) as client:
        client.admin.command("transitionFromDedicatedConfigServer")
        pipeline.run(first)
        for name in client.sharded.list_collection_names():
            client.admin.command("shardCollection", f"sharded.{name}", key={"tenantId": 1})
    assert pipeline.run(revised).digest == embedded.run(revised).digest
    assert pipeline.faults() == {}
    assert pipeline.another().run(first).linked.written == 1
    with pipeline.store() as store, store.snapshot():
        assert store.count(LINKSETS) == 1
