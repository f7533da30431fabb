import json
import random
import shutil
import tracemalloc

import pytest

from concelier_pipeline.bus.spool import Spool, segment_of
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event, with_event_id
from concelier_pipeline.stages.emit import deliver
from concelier_pipeline_tests.bus.publisher import Publisher, ids, oversized, records
from concelier_pipeline_tests.support.command import concelier, concelier_json


def event(cursor, about):
    envelope = {"tenant_id": "t", "source": "s", "advisory_ids": ["A"], "trace": {"revision": cursor}}
    event_id, body = with_event_id(envelope, about)
    return Event(cursor, event_id, about, "s", "A", body)


def spool_of(folder, *segments):
    spool = Spool(folder, "t")
    for events in segments:
        spool.write(segment_of(OBSERVATION_UPDATED, events))
    return spool


def waiting(spool):
    return [event for _, event in spool.merged(spool.names())]


def test_files_merge_by_observation_and_then_by_age(tmp_path):
    chance = random.Random(1)
    events = [event(cursor, f"{chance.randrange(40):024x}") for cursor in range(1, 1001)]
    spool = spool_of(tmp_path, *(events[start : start + 300] for start in range(0, 1000, 300)))
    assert waiting(spool) == sorted(events, key=lambda one: (one.subject, one.cursor))


def test_merging_holds_little_of_the_spool(tmp_path):
    spool = spool_of(tmp_path, *([event(n, f"{n % 977:024x}") for n in range(k, 20_000, 4)] for k in range(4)))
    tracemalloc.start()
    count = sum(1 for _ in spool.merged(spool.names()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000
    assert peak < sum(file.stat().st_size for file in spool.folder.iterdir()) / 10


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda lines: b"".join(lines)[:-9], [0, 1]),
        (lambda lines: b"".join(lines)[:-1] + b"\0" * 50, [0, 1, 2]),
        (lambda lines: lines[0][:40] + lines[1] + lines[2], [1, 2]),
        (lambda lines: lines[0] + lines[1].replace(b'"A"', b'"B"') + lines[2], [0, 2]),
        (lambda lines: b"\xef\xbb\xbf" + b"".join(lines).replace(b"\n", b"\r\n"), [0, 1, 2]),
        (lambda lines: b"", []),
    ],
)
def test_a_torn_file_loses_none_of_its_whole_events(tmp_path, damage, kept):
    events = [event(number + 1, f"{number:024x}") for number in range(3)]
    spool = spool_of(tmp_path, events)
    (name,) = spool.names()
    (spool.folder / name).write_bytes(damage((spool.folder / name).read_bytes().splitlines(keepends=True)))
    assert not spool.is_intact(name)
    assert spool.salvage(name) == 3 - len(kept)
    assert waiting(spool) == [events[number] for number in kept]


def test_the_log_stands_in_for_torn_and_lost_files(broker, monkeypatch):
    monkeypatch.setattr(deliver, "SEGMENT_EVENTS", 7)
    publisher = Publisher()
    publisher.run(records(20))
    torn, lost, _ = publisher.spool_files()
    torn.write_bytes(torn.read_bytes()[:1000])
    lost.unlink()
    publisher.run()
    assert not lost.exists()
    broker.start()
    assert publisher.flush().sent == 40
    publisher.assert_delivered_once(broker)
    assert ids(broker.events()) == sorted(ids(publisher.log()))


def test_a_flush_that_stops_goes_on_from_there(broker):
    publisher = Publisher()
    publisher.run(records(10))
    broker.start()
    assert publisher.flush(most=3).waiting == publisher.status().unsent == 14
    flushed = publisher.flush()
    assert (flushed.sent, flushed.duplicates) == (14, 0)
    publisher.assert_delivered_once(broker)


@pytest.mark.parametrize("into_home", [False, True])
def test_a_carried_spool_is_flushed_by_tenant_and_observation(broker, home, tmp_path, monkeypatch, into_home):
    publishers = [Publisher("b"), Publisher("a")]
    for publisher in publishers:
        publisher.run(records(10))
    elsewhere = tmp_path / "elsewhere"
    carried = shutil.move(home / "spool", elsewhere / "spool" if into_home else tmp_path / "stick")
    monkeypatch.setenv("CONCELIER_HOME", str(elsewhere))
    broker.start()
    assert concelier_json("events", "flush", *([] if into_home else [carried]))["sent"] == 40
    assert ids(broker.events()) == sorted(event_id for one in publishers for event_id in ids(one.log()))
    assert not list(carried.glob("*/*.jsonl*"))
    assert not (elsewhere / "tenants").exists()


def test_a_carried_spool_keeps_what_is_torn_or_refused(broker, home):
    publisher = Publisher()
    publisher.run(records(5), oversized())
    (file,) = publisher.spool_files()
    file.write_bytes(
        b"".join(line[:50] if b'"GHSA-3"' in line else line for line in file.read_bytes().splitlines(True))
    )
    broker.start()
    done = concelier("events", "flush", home / "spool", "--json", status=3)
    assert json.loads(done.stdout).items() >= {"sent": 4 + 6, "refused": 1, "torn": 1, "waiting": 0}.items()
    assert len(publisher.spool_files("*.damaged")) == 1

    (refused,) = publisher.spool_files("*.refused")
    refused.rename(refused.with_suffix(""))
    broker.take_large_events()
    assert publisher.flush(carried=home / "spool").sent == 1


def test_a_spool_from_elsewhere_is_not_taken_for_the_tenants_own(broker, home, tmp_path):
    other = Publisher(home=tmp_path / "other")
    other.run(records(3, first=100))
    publisher = Publisher()
    publisher.run(records(3))
    shutil.copytree(tmp_path / "other/spool", home / "spool", dirs_exist_ok=True)
    broker.start()
    publisher.flush()
    assert ids(broker.events()) == sorted(ids(publisher.log() + other.log()))
