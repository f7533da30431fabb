"""The manual's examples of events and consumers work as they stand."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import jsonschema_rs

from concelier_pipeline.model.event import EVENT_TYPES, message_id
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.servers import wait_until


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


@contextmanager
def consuming(code, folder):
    with (folder / "handled").open("a") as output:
        process = subprocess.Popen([sys.executable, "-c", code], cwd=folder, stdout=output)
    try:
        yield lambda: [json.loads(line) for line in (folder / "handled").read_text().split("\n")[:-1]]
        assert process.poll() is None
    finally:
        process.kill()
        process.wait()


def test_the_envelopes_fit_their_schemas():
    for event_type, event in zip(EVENT_TYPES, map(json.loads, blocks("reference/events.md", "json")), strict=True):
        jsonschema_rs.validate(schema_of(event_type), event)
        assert event.pop("event_id") == message_id(
            event, event.get("linkset_id") or event.get("finding_id") or event["observation_ids"][0]
        )


def test_the_consumer_acks_and_handles_each_event_once(broker, tmp_path):
    consumers = blocks("how-to/receive-events.md", "python")
    (code,) = (block for block in consumers if block.splitlines()[0].endswith(broker.scheme))
    assert len(code.splitlines()) <= 10
    broker.start()
    # On a busy machine the broker may stall for longer than the default timeout, and events would go to the spool.
    publisher = Publisher(bus_dedupe_hours=0.2 / 3600, bus_timeout_seconds=60)
    publisher.run(records(5))
    with consuming(code, tmp_path) as handled:
        wait_until(lambda: len(handled()) == 5 and not broker.unacked("my-service"), "the first events")

    # Past the window the broker stores events twice, and only the consumer's own memory drops them.
    wait_until(lambda: publisher.replay().sent, "the broker to forget")
    publisher.run(records(2, first=5))
    assert len(broker.events()) > 7
    with consuming(code, tmp_path) as handled:
        wait_until(lambda: not broker.unacked("my-service"), "every ack")
        assert handled() == publisher.log()
