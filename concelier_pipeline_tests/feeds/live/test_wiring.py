"""The command, the checks, the schedule and the sensor."""

import json

import dagster as dg

from concelier_pipeline.defs import build_definitions
from concelier_pipeline.defs.checks.feeds import freshness_sensor
from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.dagster_runs import results_without_run
from concelier_pipeline_tests.support.feed_servers import KEV_FILE, Reply, as_json, publish_osv
from concelier_pipeline_tests.support.records import kev, osv, write

RECORDS = [osv(f"PYSEC-2099-{number}") for number in range(1, 13)]


def configure(home, *feeds, top=""):
    home.mkdir(exist_ok=True)
    (home / "concelier.toml").write_text(f"{top}\n[tenants.idle]\n[tenants.default]\nfeeds = {json.dumps(feeds)}\n")


def evaluations(summary):
    with open_instance(load_settings()) as instance:
        entries = instance.all_logs(summary["runId"], of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        job = instance.get_run_by_id(summary["runId"]).job_name
    return job, [entry.dagster_event.event_specific_data for entry in entries]


def checks_of(summary):
    """The job of a run and, by name, the cause of each check that failed in it."""
    job, results = evaluations(summary)
    return job, {result.check_name: result.description for result in results if not result.passed}


def test_a_failed_feed_is_loud_and_no_credential_is_kept(service, home):
    publish_osv(service, RECORDS)
    service.files[KEV_FILE] = Reply(403, headers={"message": "hush-word is wrong"})
    base = service.url.replace("//", "//ann:hush-word@") + "?token=hush-token"
    done = concelier("run", "--feed", f"osv:PyPI={base}", "--feed", f"kev={base}", "--json", status=3)
    summary = json.loads(done.stdout)
    assert (summary["linksets"]["total"], summary["events"]["emitted"]) == (12, 12)
    assert done.stderr.splitlines() == summary["problems"]
    assert summary["problems"][0].startswith("failed: kev: ")
    job, failed = checks_of(summary)
    assert (job, list(failed)) == ("refresh", ["feeds_fetched"])
    assert "HTTP 403" in failed["feeds_fetched"]
    kept = [done.stdout.encode(), *(path.read_bytes() for path in home.rglob("*") if path.is_file())]
    assert not any(b"hush" in data for data in kept)


def test_a_file_that_is_set_aside_is_named_and_fails_nothing(service):
    publish_osv(service, RECORDS[1:])
    publish_osv(service, RECORDS, archive=False)
    del service.files["/PyPI/PYSEC-2099-1.json"]
    named = "osv:PyPI: set aside: PYSEC-2099-1.json: HTTP 404 Not Found"
    summary = concelier_json("run", "--feed", f"osv:PyPI={service.url}")
    assert (summary["problems"], summary["warnings"]) == ([], [f"warning: {named}"])
    assert f"feed {named}" in concelier("status").stdout
    (check,) = [result for result in evaluations(summary)[1] if result.check_name == "feeds_fetched"]
    assert (check.passed, "PYSEC-2099-1.json" in check.description) == (True, True)


def test_listed_feeds_are_fetched_only_when_there_is_no_other_input(service, home, feeds, tmp_path):
    configure(home, f"kev={service.url}")
    service.files[KEV_FILE] = as_json(kev(range(12)))
    feeds.ingest(paths=(write(tmp_path / "all", *RECORDS),), snapshot="own")
    job, failed = checks_of(concelier_json("run", write(tmp_path / "few", *RECORDS[:2]), "--snapshot", "own", status=3))
    assert (job, list(failed), service.paths()) == ("pipeline", ["no_snapshot_held"], [])
    assert "10 of the feed's 12" in failed["no_snapshot_held"]

    feeds.sync(f"kev={service.url}")
    service.files[KEV_FILE] = as_json(kev(range(3)))
    feeds.sync(f"kev={service.url}")
    assert concelier_json("run", status=3)["problems"][0].startswith("held: kev: the snapshot would remove 9")
    summary = concelier_json("run", "--allow-removals")
    assert summary["observations"]["removed"] == 9
    assert "feeds_fresh" not in checks_of(summary)[1]


def test_a_feed_without_an_address_is_wrong_usage():
    assert "folder:own=PATH" in concelier("run", "--feed", "folder:own", status=2).stderr


def test_the_schedule_is_on_and_registers_the_tenants_that_list_feeds(home, service):
    configure(home, f"kev={service.url}", top='feeds_cron = "5 * * * *"')
    schedule = build_definitions().resolve_schedule_def("refresh_feeds")
    assert (schedule.cron_schedule, schedule.default_status) == ("5 * * * *", dg.DefaultScheduleStatus.RUNNING)
    with open_instance(load_settings()) as instance:
        requests = schedule(dg.build_schedule_context(instance, resources={"concelier": Concelier()}))
        assert [request.partition_key for request in requests] == ["default"]
        assert instance.get_dynamic_partitions("tenant") == ["default"]


def test_freshness_fails_without_any_run(home, service, feeds):
    feed = f"kev={service.url}"
    service.files[KEV_FILE] = as_json(kev([1]))
    feeds.sync(feed)
    cursor, verdicts = None, []
    with dg.DagsterInstance.ephemeral() as instance:
        for hours in (24, 1e-9, 1e-9, 24):
            configure(home, feed, top=f"feed_max_age_hours = {hours}")
            context = dg.build_sensor_context(instance, cursor=cursor, resources={"concelier": Concelier()})
            cursor = freshness_sensor(Names())(context).cursor
            verdicts.append([(one.check_name, one.partition, one.passed) for one in results_without_run(instance)])
    stale, fresh = ("feeds_fresh", "default", False), ("feeds_fresh", "default", True)
    assert verdicts == [[], [stale], [stale], [stale, fresh]]
