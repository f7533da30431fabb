"""That each destination hears of everything once, and that its URL stays secret."""

import logging
import zipfile

import dagster as dg
import pytest
from msgspec.structs import replace

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.messages import message_sensor
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.notify import send_test, send_waiting
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.store.state import editing_document
from concelier_pipeline.store.tables import EVENTS
from concelier_pipeline_tests.stages.notify.test_news import flaw
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.dagster_runs import results_without_run
from concelier_pipeline_tests.support.records import HIGH, cve, write
from concelier_pipeline_tests.support.servers import free_port
from concelier_pipeline_tests.support.webhook import SECRET

LONG_AGO = "2020-01-02T03:04:00.000000Z"


def told(hook):
    """Returns the numbers of the flaws in each new message."""
    return [[number for number in range(1, 10) if cve(number) in message] for message in hook.take()]


def fetched_at(tenant, feed, at):
    with tenant.store() as store, editing_document(store, FETCH_PREFIX + feed, FetchState) as state:
        state.last_attempt = state.last_success = at


def test_an_outage_delays_one_destination_and_repeats_nothing_at_the_other(any_store, shop, hook, other_hook):
    shop.run(flaw(1))
    shop.configure(hook.url, other_hook.url)
    hook.status = 503
    shop.run(flaw(2))
    report = shop.run(flaw(3)).emitted.messages
    assert (report.sent, report.waiting, told(other_hook)) == (1, 2, [[2], [3]])
    assert "destination 1 (json): 2 (the service answered with HTTP status 503)" in report.troubles[0]
    hook.status = 302
    assert send_waiting(shop.settings, "default").waiting == 2
    hook.status = 200
    assert send_waiting(shop.settings, "default").troubles == []
    shop.run()
    assert (told(hook), told(other_hook)) == ([[2], [3]], [])


def test_a_long_backlog_is_one_message_without_what_has_closed(shop, hook):
    shop.configure(hook.url)
    hook.status = 500
    for number in range(1, 7):
        shop.run(flaw(number))
    hook.status = 200
    shop.run(flaw(1, day=2, span=("0", "0.1.0")), flaw(6, HIGH, day=2))
    (message,) = hook.take()
    assert message.startswith(f"Concelier (default): 5 new findings\n{cve(6)}, high\nNew in shop")
    assert (cve(1) in message, "covers 7 runs" in message, "closed since: 1 finding" in message) == (False, True, True)


def test_a_destination_keeps_its_place_when_the_settings_are_edited(shop, hook, other_hook, monkeypatch):
    shop.configure(hook.url, other_hook.url)
    hook.status = 401
    shop.run(flaw(1))
    shop.configure(f"{hook.url}-2", f"{other_hook.url}-2")
    shop.run(flaw(2))
    shop.configure(f"{other_hook.url}-2", {"url": "$HOOK_URL", "min_band": "low"})
    assert "the environment variable HOOK_URL is not set" in shop.run().emitted.messages.troubles[0]
    monkeypatch.setenv("HOOK_URL", f"{hook.url}-3\n")
    hook.status = 200
    shop.run()
    assert told(hook) == told(other_hook) == [[1], [2]]

    shop.configure()
    shop.run(flaw(3))
    shop.configure(hook.url)
    shop.run(flaw(4))
    assert told(hook) == [[4]]


def test_no_event_is_told_before_its_release_or_if_it_is_backfilled(shop, hook):
    shop.configure(hook.url)
    shop.ingest(flaw(1), flaw(2))
    with shop.open() as run:
        link_and_publish(run)
        update_findings(run)
        assert send_waiting(shop.settings, "default").sent == 0
        first, _ = run.store.find(EVENTS[FINDING_UPDATED], order=["cursor"])
        marked = first.body.replace(b'"trace":{', b'"trace":{"backfilled":true,')
        run.store.put(EVENTS[FINDING_UPDATED], [replace(first, body=marked)])
        emit(run)
    assert told(hook) == [[2]]


def test_a_stale_feed_is_told_once_with_or_without_a_run(shop, hook, other_hook):
    shop.configure(hook.url, {"url": other_hook.url, "watches": ["shop"]}, feeds=["osv:npm", "osv:PyPI", "kev"])
    for feed in ("osv:npm", "osv:PyPI"):
        fetched_at(shop, feed, now())
    assert send_waiting(shop.settings, "default").sent == 0
    fetched_at(shop, "osv:PyPI", LONG_AGO)
    send_waiting(shop.settings, "default")
    assert ("PyPI last succeeded at 2020-01-02 03:04 UTC" in hook.take()[0], other_hook.take()) == (True, [])
    shop.configure(hook.url, {"url": other_hook.url, "watches": ["shop"]}, feeds=["osv:npm", "osv:PyPI"])
    for at in (LONG_AGO, LONG_AGO, now(), LONG_AGO):
        fetched_at(shop, "osv:npm", at)
        shop.run()
    for server in (hook, other_hook):
        assert [message.split("\n")[0] for message in server.take()] == ["Concelier (default): 1 stale feed"] * 2


def test_dagster_warns_of_an_outage_and_its_sensor_sends_afterwards(shop, hook):
    shop.configure(hook.url)
    shop.ingest(flaw(1))
    hook.status = 500
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("tenant", ["default"])
        result = defs.resolve_job_def("pipeline").execute_in_process(instance=instance, partition_key="default")
        (warning,) = (check for check in result.get_asset_check_evaluations() if not check.passed)
        assert (result.success, "Messages waiting for destination 1" in warning.description) == (True, True)

        def tick():
            with dg.build_sensor_context(instance, resources={"concelier": Concelier()}) as context:
                return message_sensor(Names()).evaluate_tick(context).skip_message

        hook.status = 200
        with shop.open() as run, run.lease():
            assert "another run" in tick()
        assert [tick(), tick(), told(hook)] == ["default: messages sent: 1", "No message waits.", [[1]]]
        (lifted,) = results_without_run(instance)
        assert (lifted.asset_check_key, lifted.passed) == (warning.asset_check_key, True)


def test_the_commands_and_a_restore_keep_the_url_secret_and_repeat_nothing(shop, hook, home, tmp_path, monkeypatch):
    shop.configure(hook.url)
    shop.run(flaw(1))
    assert told(hook) == [[1]]
    hook.status = 500
    outputs = [
        concelier("run", write(tmp_path / "input", flaw(2))),
        concelier("status"),
        concelier("notify", "pending"),
    ]
    assert "messages     1 waiting" in outputs[0].stdout
    assert all("Messages waiting for destination 1 (json): 1" in done.stdout + done.stderr for done in outputs)
    assert cve(2) in outputs[2].stdout
    outputs += [concelier("notify", "test", status=3), concelier("dump", dump := tmp_path / "dump.zip")]
    with zipfile.ZipFile(dump) as archive:
        written = [archive.read(name) for name in archive.namelist()]
    written += [file.read_bytes() for file in home.rglob("*") if file.is_file() and file.name != "concelier.toml"]
    written += [(done.stdout + done.stderr).encode() for done in outputs]
    assert not any(SECRET.encode() in data or hook.address.encode() in data for data in written)

    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "elsewhere"))
    concelier("restore", dump)
    (tmp_path / "elsewhere/concelier.toml").write_text((home / "concelier.toml").read_text())
    hook.status = 200
    assert (concelier_json("notify", "send")["sent"], told(hook)) == (1, [[2]])


def test_a_run_that_fails_still_tells_of_a_stale_feed(shop, hook, tmp_path):
    shop.configure(hook.url, feeds=["kev"], signing_required=True)
    fetched_at(shop, "kev", LONG_AGO)
    concelier("run", write(tmp_path / "input", flaw(1)), status=1)
    assert ["kev last succeeded" in message for message in hook.take()] == [True]


def test_no_logger_or_error_shows_a_url(shop, hook, caplog):
    closed = f"json://user:{SECRET}@127.0.0.1:{free_port()}/{SECRET}"
    shop.configure(hook.url, closed, f"unheard://{SECRET}", f"{hook.url}?method={SECRET}")
    with caplog.at_level(1):
        results = send_test(shop.settings, "default")
        logging.getLogger("urllib3").warning("Later records pass.")
    assert [(tried.error or "")[:14] for tried in results] == ["", "the connection", "Apprise does n", "Apprise does n"]
    assert (caplog.messages, len(hook.take())) == (["Later records pass."], 1)
    assert SECRET not in repr([results, shop.settings.tenants, shop.settings.of_tenant("default").destinations])


@pytest.mark.parametrize(
    "setting",
    [
        '"URL"',
        '["SECRET"]',
        '["$SECRET"]',
        '[{"URL" = 1}]',
        '[{url = "URL", min_band = "URL"}]',
        '[{url = "URL", watches = ["URL"]}]',
        '[{url = "URL", watches = []}]',
        '[{"URL" = 1, "URL" = 2}]',
        "[URL]",
    ],
)
def test_a_wrong_setting_is_refused_without_its_url(home, setting):
    home.mkdir()
    value = setting.replace("URL", "json://127.0.0.1/SECRET").replace("SECRET", SECRET)
    (home / "concelier.toml").write_text(f"[tenants.default]\nnotify = {value}")
    with pytest.raises(UsageError) as raised:
        load_settings()
    assert SECRET not in str(raised.value)
