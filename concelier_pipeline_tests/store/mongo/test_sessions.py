"""The lease, and what the server may do to a transaction or a snapshot."""

import time
from contextlib import contextmanager

import pytest

from concelier_pipeline.model.errors import BusyError, StoreError
from concelier_pipeline.store.mongo import lease
from concelier_pipeline.store.tables import DOCUMENTS, LINK_QUEUE, DocumentRow
from concelier_pipeline_tests.store.rows import enqueue, queued


def test_a_lease_outlives_its_term_while_its_holder_lives(store, other, monkeypatch):
    monkeypatch.setattr(lease, "LIFE_SECONDS", 2)
    with store.lease(0), store.transaction():
        enqueue(store, "a")
        with pytest.raises(BusyError), other.lease(3):
            pass
    assert queued(other) == ["a"]


@pytest.fixture
def stalled(monkeypatch):
    """Holders stop renewing, as on a machine that was put to sleep."""
    monkeypatch.setattr(lease, "LIFE_SECONDS", 0.2)
    monkeypatch.setattr(lease, "_renew", lambda *_: None)


def test_a_holder_that_lost_the_lease_can_write_nothing_more(store, other, stalled):
    with store.lease(0):
        with other.lease(30):
            enqueue(other, "new")
        for write in (
            lambda: enqueue(store, "old"),
            lambda: store.put(DOCUMENTS, [DocumentRow("old", b"")]),
            lambda: store.delete(LINK_QUEUE),
        ):
            with pytest.raises(StoreError, match="taken the write lease"), store.lease(0):
                write()
    with store.lease(0):
        enqueue(store, "again")
    assert (queued(store), store.count(DOCUMENTS)) == (["again", "new"], 0)


def test_nor_can_it_commit_what_it_had_begun(store, other, stalled):
    def overtaken():
        with store.lease(0), store.transaction():
            enqueue(store, "old")
            # The server would end the old transaction by itself, but only after a minute.
            with other.lease(30):
                enqueue(other, "new")

    with pytest.raises(StoreError, match="taken the write lease"):
        overtaken()
    assert queued(store) == ["new"]


def test_a_transaction_survives_a_delete_from_outside_such_as_the_ttl_sweeps(store, mongo_database):
    store.put(DOCUMENTS, [DocumentRow("a", b"old")])
    with store.transaction():
        enqueue(store, "before")
        mongo_database.documents.delete_many({})
        store.put(DOCUMENTS, [DocumentRow("a", b"new")])
    assert (queued(store), store.find(DOCUMENTS)) == (["before"], [DocumentRow("a", b"new")])


@pytest.mark.parametrize("command", ["find", "insert", "commitTransaction"])
def test_a_transaction_survives_a_broken_connection(store, mongod, command):
    with store.lease(0), store.transaction():
        enqueue(store, "before")
        fault = {"failCommands": [command], "closeConnection": True, "appName": "concelier"}
        mongod.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=fault)
        enqueue(store, "after")
    assert queued(store) == ["after", "before"]


def test_a_dropped_transaction_is_not_made_again_on_what_has_changed(store, other, mongod):
    def dropped():
        with store.transaction():
            enqueue(store, f"after {len(queued(store))} others")
            mongod.client.admin.command("killAllSessions", [])
            enqueue(other, "between")

    with pytest.raises(StoreError, match="another writer came first"):
        dropped()
    assert queued(store) == ["between"]


@contextmanager
def server_setting(mongod, name, value):
    was = mongod.client.admin.command({"setParameter": 1, name: value})["was"]
    try:
        yield
    finally:
        mongod.client.admin.command({"setParameter": 1, name: was})


def test_a_snapshot_outlasts_the_servers_history_unless_the_tenant_changes(store, other, mongod):
    def forget_history():
        for _ in range(3):
            time.sleep(0.7)
            mongod.client.elsewhere.ticks.insert_one({})

    enqueue(store, "a")
    with server_setting(mongod, "minSnapshotHistoryWindowInSeconds", 0), store.snapshot():
        forget_history()
        assert queued(store) == ["a"]
        enqueue(other, "b")
        forget_history()
        for _ in range(2):
            with pytest.raises(StoreError, match="minSnapshotHistoryWindowInSeconds"):
                queued(store)
