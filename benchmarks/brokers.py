"""A tenant's observation events sent to each real broker, beside its bare client in the same run.

    python benchmarks/brokers.py HOME [--spooled COUNT]

HOME is copied, not changed. The bare client pipelines batches of 500 from memory: `publish_async` with the same
message ids on NATS, and a plain XADD, which drops no duplicate, on Redis. The target is half of its rate.
`--spooled` instead spools that many events, made from the tenant's, and flushes them to Redis.
"""

import argparse
import asyncio
import json
import resource
import shutil
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from statistics import median

import nats
import redis
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1]))

from concelier_pipeline.bus.sender import Sender, take
from concelier_pipeline.bus.spool import SEGMENT_BYTES, SEGMENT_EVENTS, Spool, segment_of, spool_root
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.event import LINKSET_UPDATED, OBSERVATION_UPDATED, with_event_id
from concelier_pipeline.operations.resend import flush
from concelier_pipeline.queries.delivery import DELIVERY_KEY, DeliveryState
from concelier_pipeline.settings import DEFAULT_TENANT, Settings
from concelier_pipeline.stages.emit.deliver import EventDelivery, released_span
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import editing_document, load_state
from concelier_pipeline_tests.support.brokers import SERVERS, TOPIC

ROUNDS = 3


def bare_nats(url, events):
    async def publish():
        async with await nats.connect(url) as client:
            streams = client.jetstream()
            await streams.add_stream(name="BARE", subjects=[TOPIC], duplicate_window=168 * 3600)
            for batch in batched(events, 500):
                acks = [await streams.publish_async(TOPIC, e.body, headers={"Nats-Msg-Id": e.event_id}) for e in batch]
                await asyncio.gather(*acks)

    asyncio.run(publish())


def bare_redis(url, events):
    with redis.from_url(url) as client:
        for batch in batched(events, 500):
            pipe = client.pipeline(transaction=False)
            for event in batch:
                pipe.xadd(TOPIC, {"event_id": event.event_id, "event": event.body})
            pipe.execute()


@contextmanager
def fresh(kind):
    with tempfile.TemporaryDirectory() as folder:
        server = SERVERS[kind](Path(folder) / kind)
        try:
            yield server
        finally:
            server.kill()


def timed(work, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu


def deliver(settings, store):
    with closing(Sender(settings)) as sender:
        courier = EventDelivery(settings, store.tenant, store, Spool(spool_root(settings.home), store.tenant), sender)
        courier.deliver()
    return courier.ledger.totals


def one_round(kind, home, store, events):
    """By way of sending, its wall and CPU seconds."""

    def send_all(settings):
        assert deliver(settings, store)["sent"] == len(events)

    with fresh(kind) as server:
        times = {"bare client": timed(bare_nats if kind == "nats" else bare_redis, server.start().url, events)}
    for way in ("from the log", "from the spool"):
        with fresh(kind) as server:
            with editing_document(store, DELIVERY_KEY, DeliveryState) as state:
                state.broker, state.spooled = server.url, {}
                state.through = {LINKSET_UPDATED: load_state(store).linkset_events}
            settings = Settings(home, bus_url=server.url, bus_timeout_seconds=60)
            if way == "from the spool":
                assert deliver(settings, store)["spooled"] == len(events)
            server.start()
            times[way] = timed(send_all, settings)
    return times


def compare(home, store):
    events = list(released_span(store, OBSERVATION_UPDATED, 0))
    print(f"{len(events):,} events, median of {ROUNDS} rounds")
    print(f"{'broker':<8}{'sent':<16}{'events/s':>10}{'of bare':>9}{'client CPU µs':>15}")
    for kind in SERVERS:
        rounds = [one_round(kind, home, store, events) for _ in range(ROUNDS)]
        for way in rounds[0]:
            wall, cpu = (median(times[way][part] for times in rounds) for part in (0, 1))
            share = median(times["bare client"][0] / times[way][0] for times in rounds)
            print(f"{kind:<8}{way:<16}{len(events) / wall:>10,.0f}{share:>9.2f}{cpu / len(events) * 1e6:>15.1f}")


def multiplied(store):
    for revision in count(1):
        for event in released_span(store, OBSERVATION_UPDATED, 0):
            envelope = json.loads(event.body)
            del envelope["event_id"]
            envelope["trace"]["revision"] = revision
            event_id, body = with_event_id(envelope, event.subject)
            yield replace(event, event_id=event_id, body=body)


def large_spool(home, store, wanted):
    def peak_megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before, events, spool = peak_megabytes(), islice(multiplied(store), wanted), Spool(home / "carried", store.tenant)
    while batch := take(events, SEGMENT_EVENTS, SEGMENT_BYTES):
        spool.write(segment_of(OBSERVATION_UPDATED, batch))
    size = sum(file.stat().st_size for file in spool.folder.iterdir()) >> 20
    with fresh("redis") as server:
        began = time.perf_counter()
        sent = flush(Settings(home, bus_url=server.start().url), store.tenant, home / "carried").sent
        seconds = time.perf_counter() - began
    print(f"{'sent':>10}{'spool MB':>10}{'flush s':>9}{'MB at start':>13}{'peak MB':>9}")
    print(f"{sent:>10,}{size:>10,}{seconds:>9.1f}{before:>13.0f}{peak_megabytes():>9.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--spooled", type=int, metavar="COUNT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        shutil.copytree(options.home / "tenants", home / "tenants")
        with open_store(Settings(home), DEFAULT_TENANT) as store:
            if options.spooled:
                large_spool(home, store, options.spooled)
            else:
                compare(home, store)


if __name__ == "__main__":
    main()
