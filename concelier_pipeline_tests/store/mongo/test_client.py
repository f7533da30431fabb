"""Servers that are wrong, away or restarted."""

import traceback

import pytest

from concelier_pipeline.model.errors import StoreError, UsageError
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.link import publish
from concelier_pipeline_tests.store.rows import opened
from concelier_pipeline_tests.support import mongo
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import free_port

pytestmark = pytest.mark.mongo


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgres://me:hunter2@{}", UsageError),
        ("mongodb://me:hunter2@x@{}", UsageError),
        ("mongodb://me:hunter2/x@{}/db", UsageError),
        ("mongodb://{0}/hunter2@localhost", UsageError),
        ("mongodb://{}/?tls=hunter2", UsageError),
        ("mongodb://me:hunter2@{}/?serverSelectionTimeoutMS=100", StoreError),
    ],
)
def test_no_error_repeats_the_password(monkeypatch, recwarn, url, kind):
    monkeypatch.setenv("CONCELIER_STORE_URL", url.format(f"127.0.0.1:{free_port()}"))
    with pytest.raises(kind) as raised:
        opened()
    assert "hunter2" not in "".join([*traceback.format_exception(raised.value), *map(str, recwarn)])


def test_a_wrong_password_is_named_but_not_shown(mongod, monkeypatch):
    monkeypatch.setenv("CONCELIER_STORE_URL", mongod.url().replace("//", "//me:hunter2@"))
    told = concelier("show", cve(1), status=1).stderr
    assert "Authentication failed" in told
    assert "hunter2" not in told


def test_a_standalone_server_is_told_how_to_become_a_replica_set(tmp_path, monkeypatch):
    with mongo.running(tmp_path, replica_set=False) as server:
        for options in ("", "?replicaSet=rs0&serverSelectionTimeoutMS=3000"):
            monkeypatch.setenv("CONCELIER_STORE_URL", server.url() + options)
            with pytest.raises(StoreError, match=r"--replSet rs0.*rs\.initiate\(\)"):
                opened()
        assert mongo.DATABASE not in server.client.list_database_names()


def test_killing_the_server_mid_run_loses_nothing(embedded, tmp_path, monkeypatch):
    records = [osv(f"GHSA-{number}", cve(number // 2)) for number in range(20)]
    digest = embedded.run(*records).digest
    server = mongo.Mongod(tmp_path)
    server.start()
    try:
        monkeypatch.setenv("CONCELIER_STORE_URL", server.url() + "?serverSelectionTimeoutMS=3000")
        with pytest.raises(StoreError, match=r"rs\.initiate\(\)"):
            opened()
        server.initiate()
        pipeline = Pipeline(load_settings())

        # Inside the transaction that publishes, after its first writes.
        with monkeypatch.context() as patch:
            patch.setattr(publish, "_outdated_entries", lambda *_: server.kill() or set())
            with pytest.raises(StoreError, match="no answer from the server"):
                pipeline.run(*records)
        server.start()
        server.await_primary()

        assert pipeline.run().digest == digest
        assert pipeline.faults() == {}
        events = pipeline.export("events")
        assert len(events) == len({event["event_id"] for event in events}) == len(records)
    finally:
        server.kill()
