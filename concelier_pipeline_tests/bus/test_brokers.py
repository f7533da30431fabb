"""What is particular to one broker."""

import pytest

from concelier_pipeline.bus.broker import SENT
from concelier_pipeline.bus.sender import Sender
from concelier_pipeline.model.event import Event
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.brokers import TOPIC
from concelier_pipeline_tests.support.records import osv

on_nats = pytest.mark.parametrize("broker", ["nats"], indirect=True)
on_redis = pytest.mark.parametrize("broker", ["redis"], indirect=True)
WEEK = 7 * 24 * 3600


@on_nats
def test_a_new_stream_remembers_ids_for_a_week(broker):
    broker.start()
    Publisher().run(records(1))
    assert [info.config.duplicate_window for info in broker.ask(lambda streams: streams.streams_info())] == [WEEK] * 2


@on_nats
def test_an_operators_stream_is_used_with_its_own_limits(broker):
    broker.start().ask(lambda streams: streams.add_stream(name="ALL", subjects=["concelier.>"], max_msg_size=2000))
    publisher = Publisher()
    publisher.run(records(4), osv("GHSA-0-wide", *(f"OTHER-{number}" for number in range(300))))
    assert [entry.advisory_id for entry in publisher.status().refused] == ["GHSA-0-wide"]
    assert publisher.replay(topic="concelier.again").sent == 4
    assert broker.ask(lambda streams: streams.stream_info("ALL")).state.messages == 4 + 5 + 4


@on_nats
def test_the_size_limit_counts_the_header(broker):
    broker.start()
    fitting = (1 << 20) - len("NATS/1.0\r\nNats-Msg-Id: 1\r\n\r\n")
    events = [Event(n, str(n), "", "", "", b"x" * size) for n, size in enumerate((fitting + 1, fitting))]
    sender = Sender(Publisher().settings)
    outcomes = [outcome for settled in sender.send(TOPIC, events) for _, outcome in settled]
    sender.close()
    assert (outcomes[0].result, outcomes[1]) == ("refused", SENT)


@on_nats
def test_a_server_without_jetstream_is_named(broker, monkeypatch):
    command = [word for word in broker.command() if word != "-js"]
    monkeypatch.setattr(broker, "command", lambda: command)
    broker.start()
    assert "JetStream is not available" in Publisher().run(records(1)).emitted.notice


@on_redis
def test_markers_expire(broker):
    broker.start()
    publisher = Publisher()
    publisher.run(records(1))
    assert WEEK - 600 < broker.ask("TTL", f"{TOPIC}:sent:{publisher.log()[0]['event_id']}") <= WEEK


@on_redis
def test_an_append_that_fails_inside_the_script_leaves_no_marker(broker):
    broker.start().ask("ACL SETUSER", "default", "-xadd")
    publisher = Publisher()
    assert publisher.run(records(3)).emitted.pending == 3
    assert broker.ask("KEYS", "*:sent:*") == []
    broker.ask("ACL SETUSER", "default", "+xadd")
    publisher.flush()
    publisher.assert_delivered_once(broker)


@on_redis
def test_a_trimmed_stream_still_drops_duplicates_and_a_new_one_does_not(broker):
    broker.start()
    publisher = Publisher()
    publisher.run(records(3))
    broker.ask("XTRIM", TOPIC, "MAXLEN", 0)
    assert publisher.replay().duplicates == 3
    broker.delete_stream()
    broker.ask("XGROUP CREATE", TOPIC, "early-consumer", "0", "MKSTREAM")
    assert publisher.replay().sent == 3
