import json
import os
import signal
import subprocess

from concelier_pipeline.bus import journal
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.brokers import relay
from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json, started


def test_tail_gives_released_events_from_a_cursor():
    publisher = Publisher()
    publisher.run(records(12))
    publisher.ingest(records(1, first=12))
    assert [json.loads(line)["cursor"] for line in concelier("events", "tail").stdout.splitlines()] == [*range(3, 13)]
    assert concelier_json("events", "tail", "--after", 10, "--type", LINKSET_UPDATED) == [
        {"cursor": cursor, "event": publisher.log(LINKSET_UPDATED)[cursor - 1]} for cursor in (11, 12)
    ]


def test_tail_follows():
    publisher = Publisher()
    publisher.run(records(1))
    with subprocess.Popen([*CONCELIER, "events", "tail", "--follow"], stdout=subprocess.PIPE) as tail:
        try:
            lines = [tail.stdout.readline()]
            publisher.run(records(2, first=1))
            lines += [tail.stdout.readline(), tail.stdout.readline()]
        finally:
            tail.kill()
    assert [json.loads(line)["event"] for line in lines] == publisher.log()


def test_resend_report_what_the_broker_did(broker):
    Publisher().run(records(3))
    assert concelier_json("events", "flush", status=1)["waiting"] == 6
    broker.start()
    assert concelier("events", "flush").stdout.startswith("6 sent, 0 duplicates")
    assert concelier_json("events", "replay", "--after", 1) == {"sent": 0, "duplicates": 2, "refused": 0}


def test_flush_needs_a_broker_and_a_known_tenant():
    Publisher().run(records(1))
    assert "no broker is set" in concelier("events", "flush", status=2).stderr
    assert "no tenant" in concelier("events", "flush", "--tenant", "typo", status=1).stderr


def test_flush_refuses_a_folder_that_is_no_spool(broker, home):
    Publisher().run(records(1))
    assert "`spool` folder itself" in concelier("events", "flush", home / "spool/default", status=2).stderr


def test_topics_that_differ_only_in_punctuation_stay_apart(broker):
    broker.start()
    Publisher().run(records(1))
    assert [concelier_json("events", "replay", "--topic", topic)["sent"] for topic in ("a.b", "a_b")] == [1, 1]


def test_a_malformed_broker_address_is_told_before_the_run(home, monkeypatch):
    monkeypatch.setenv("CONCELIER_BUS_URL", "kafka://nowhere")
    assert "bus_url" in concelier("run", "--demo", status=2).stderr
    assert not home.exists()


def test_each_result_is_a_line_in_the_journal_and_none_on_the_terminal(broker, home, capfd):
    publisher = Publisher()
    publisher.run(records(1))
    broker.start()
    publisher.flush()
    (event,) = publisher.log()
    lines = [json.loads(line) for line in (home / "logs/events-default.log").read_text().splitlines()]
    about = [line for line in lines if line["event_id"] == event["event_id"]]
    assert ([line["result"] for line in about], len(lines)) == (["released", "spooled", "sent"], 6)
    assert {(line["tenant"], line["advisory_id"], line["observation_id"]) for line in about} == {
        ("default", "GHSA-0", *event["observation_ids"])
    }
    assert capfd.readouterr() == ("", "")


def test_the_journal_is_bounded(home, monkeypatch):
    monkeypatch.setattr(journal, "FILE_BYTES", 2000)
    for number in range(10):
        Publisher().run(records(2, first=2 * number))
    sizes = [file.stat().st_size for file in (home / "logs").iterdir()]
    assert len(sizes) == 3
    assert max(sizes) <= 2000


def test_ctrl_c_during_a_send_ends_the_run_with_one_line(broker):
    Publisher().ingest(records(600))
    broker.start()
    interrupts = []

    def interrupt(sent):
        if len(sent) > 100_000 and not interrupts:
            interrupts.append(process.send_signal(signal.SIGINT))

    with relay(broker, interrupt) as url, started("run", env=os.environ | {"CONCELIER_BUS_URL": url}) as process:
        (line,) = process.communicate()[1].splitlines()
    assert line.startswith("error: the run was interrupted")
    Publisher().run()
    Publisher().assert_delivered_once(broker)
