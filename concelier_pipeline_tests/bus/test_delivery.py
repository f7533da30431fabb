"""Whatever goes wrong, each broker ends with every event exactly once."""

import signal
import subprocess
import sys

import pytest

from concelier_pipeline.bus.broker import BrokerDownError
from concelier_pipeline.model.errors import MissingExtraError, UsageError
from concelier_pipeline.model.event import LINKSET_UPDATED, topic_of
from concelier_pipeline.operations import resend
from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.bus.publisher import Publisher, ids, oversized, records
from concelier_pipeline_tests.support.brokers import relay, slowed
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import osv

KILLED_BEFORE_RECORDING = """
import os, signal
from concelier_pipeline.stages.emit.ledger import Ledger
from concelier_pipeline_tests.bus.publisher import Publisher

save = Ledger.save
Ledger.save = lambda self: os.kill(os.getpid(), signal.SIGKILL) if self.totals["sent"] else save(self)
Publisher().run()
"""


def test_a_run_sends_both_types_in_the_order_of_the_log(broker):
    broker.start()
    publisher = Publisher()
    emitted = publisher.run(records(40)).emitted
    assert (emitted.emitted, emitted.pending, emitted.notice) == (40, 0, None)
    assert broker.events() == publisher.log()
    publisher.run(records(40))
    publisher.assert_delivered_once(broker)
    assert publisher.counts() == {("ghsa", "released"): 40, ("ghsa", "sent"): 40}


def test_broker_absent_at_start(broker, any_store):
    publisher = Publisher()
    publisher.run(records(20))
    emitted = publisher.run(records(10, first=20)).emitted
    assert (emitted.emitted, emitted.pending) == (10, 30)
    assert "60 in the spool" in emitted.notice
    assert broker.url in publisher.flush().error == publisher.status().last_error

    broker.start()
    assert publisher.flush().sent == 60
    publisher.assert_delivered_once(broker)
    assert ids(broker.events()) == sorted(ids(publisher.log())) != ids(publisher.log())
    assert publisher.status().last_error is None
    assert publisher.counts() == {("ghsa", result): 30 for result in ("released", "spooled", "sent")}


@pytest.mark.parametrize("spooled", [False, True])
def test_broker_killed_mid_send(broker, spooled):
    Publisher().run(records(300)) if spooled else Publisher().ingest(records(300))
    broker.start()
    with relay(broker, lambda sent: len(sent) > 100_000 and broker.kill()) as url:
        pending = Publisher(bus_url=url).run().emitted.pending
    assert 0 < pending < 300

    broker.start()
    assert 300 - pending <= len(broker.events()) < 300
    flushed = Publisher().flush()
    assert flushed.sent + flushed.duplicates == pending + 300
    Publisher().assert_delivered_once(broker)


@pytest.mark.parametrize("spooled", [False, True])
def test_publisher_killed_between_ack_and_record(broker, spooled):
    publisher = Publisher()
    publisher.run(records(30)) if spooled else publisher.ingest(records(30))
    broker.start()
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_RECORDING], cwd=CHECKOUT).returncode == -signal.SIGKILL
    assert (len(broker.events()), publisher.status().unsent) == (30, 60)

    publisher.run()
    publisher.assert_delivered_once(broker)
    assert publisher.counts()["ghsa", "duplicate"] == 30


@pytest.mark.parametrize("spooled", [False, True])
def test_a_b_a_is_three_events_in_order(broker, spooled):
    publisher = Publisher()
    if not spooled:
        broker.start()
    for summary in "ABA":
        publisher.run(osv("GHSA-1", summary=summary))
    if spooled:
        broker.start()
        publisher.flush()
    publisher.assert_delivered_once(broker)
    revisions = {}
    for event in broker.events():
        revisions.setdefault(event["observation_ids"][0], []).append(event["trace"]["revision"])
    assert sorted(revisions.values()) == [[1, 3], [2]]


def test_a_replay_gives_a_late_broker_the_history_and_counts_duplicates(broker):
    Publisher(bus_url=None).run(records(20))
    broker.start()
    publisher = Publisher()
    assert "concelier events replay" in publisher.run(records(5, first=20)).emitted.notice
    assert broker.events() == publisher.log()[20:]
    assert publisher.replay(after=3, through=7) == resend.Sent(sent=4)
    assert broker.events()[5:] == publisher.log()[3:7]
    assert publisher.replay() == resend.Sent(sent=16, duplicates=9)
    assert publisher.replay(LINKSET_UPDATED) == resend.Sent(sent=20, duplicates=5)
    publisher.assert_delivered_once(broker)
    assert publisher.run().emitted.notice is None


def test_a_replay_fills_a_deleted_stream_or_another_topic(broker):
    broker.start()
    publisher = Publisher()
    publisher.run(records(20))
    assert publisher.replay(topic="rebuild.search").sent == 20
    assert broker.events("rebuild.search") == publisher.log()
    assert publisher.counts()["ghsa", "sent"] == 20
    broker.delete_stream()
    assert publisher.replay().sent == 20
    publisher.assert_delivered_once(broker)
    for topic in ("", "all.>", "a b", "a\r\nPING", topic_of(LINKSET_UPDATED)):
        with pytest.raises(UsageError, match="a topic is"):
            publisher.replay(topic=topic)
    broker.kill()
    with pytest.raises(BrokerDownError):
        publisher.replay()


def test_another_broker_gets_what_the_last_did_not_ack(broker, tmp_path):
    old = type(broker)(tmp_path / "old").start()
    try:
        Publisher(bus_url=old.url).run(records(3))
    finally:
        old.kill()
    Publisher(bus_url=old.url).run(records(4, first=3))
    assert Publisher(bus_url=None).run(records(5, first=7)).emitted.pending == 0
    broker.start()
    assert "is new to this tenant" in Publisher().run().emitted.notice
    assert sorted(ids(broker.events())) == sorted(ids(Publisher().log()[3:]))


def test_a_run_does_not_wait_for_a_broker_that_hangs(broker):
    broker.start().process.send_signal(signal.SIGSTOP)
    emitted = Publisher(bus_timeout_seconds=0.2).run(records(10)).emitted
    assert emitted.pending == 10
    broker.process.send_signal(signal.SIGCONT)
    Publisher().flush()
    Publisher().assert_delivered_once(broker)


def test_a_run_gives_up_on_a_slow_broker_and_a_flush_does_not(broker):
    with slowed(broker.start(), 0.05) as url:
        publisher = Publisher(bus_url=url, bus_timeout_seconds=1)
        assert "too slow" in publisher.run(records(200)).emitted.notice
        assert publisher.flush().error is None
    publisher.assert_delivered_once(broker)


def test_a_full_broker_is_down_and_its_failed_appends_poison_nothing(broker):
    broker.start().set_full(True)
    publisher = Publisher()
    assert publisher.run(records(10)).emitted.pending == 10
    assert (publisher.status().refused, broker.events()) == ([], [])
    broker.set_full(False)
    publisher.flush()
    publisher.assert_delivered_once(broker)


@pytest.mark.parametrize("spooled", [False, True])
def test_a_refused_event_is_set_aside_and_blocks_nothing(broker, spooled):
    publisher = Publisher()
    publisher.run(records(5), oversized()) if spooled else publisher.ingest(records(5), oversized())
    broker.start()
    emitted = publisher.run(records(5, first=5)).emitted
    assert (emitted.pending, len(broker.events())) == (1, 10)
    assert "GHSA-large" in emitted.notice
    (entry,) = publisher.status().refused
    assert (entry.advisory_id, publisher.status().unsent) == ("GHSA-large", 0)
    assert "the broker takes 1,048,576" in entry.cause

    with publisher.store() as store:
        assert resend.resend_refused(publisher.settings, store).refused == 1
        broker.take_large_events()
        assert resend.resend_refused(publisher.settings, store).sent == 1
    publisher.assert_delivered_once(broker)


def test_a_missing_client_library_is_named_and_loses_nothing(broker, monkeypatch):
    broker.start()
    with monkeypatch.context() as patch:
        for module in ("jetstream", "redis_streams"):
            patch.setitem(sys.modules, f"concelier_pipeline.bus.{module}", None)
        with pytest.raises(MissingExtraError, match=f'"{broker.scheme}" extra'):
            Publisher().run(records(3))
    Publisher().run()
    Publisher().assert_delivered_once(broker)


def test_a_backfills_events_reach_no_broker_and_count_as_no_backlog(broker, tmp_path):
    broker.start()
    repository = Repository(tmp_path / "ours")
    repository.commit("2025-03-01", {"a.json": osv("GO-1")})
    pipeline = Pipeline(load_settings())
    pipeline.backfill(ours=repository)
    publisher = Publisher()
    assert (publisher.status().unsent, len(publisher.export("events"))) == (0, 1)
    publisher.run([osv("GO-2", '"backfilled":true')])
    with publisher.store() as store:
        resend.resend(publisher.settings, store, LINKSET_UPDATED)
    assert broker.events() == publisher.export("events")[1:]
    assert [event["advisory_id"] for event in broker.events(topic_of(LINKSET_UPDATED))] == ["GO-2"]
