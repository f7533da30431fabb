"""Running it for years: tenants, mistakes, Dagster's history and the service."""

import math
import os
import pty
import subprocess

import pytest

from concelier_pipeline.cli.main import COMMANDS
from concelier_pipeline.model.errors import NotReadyError
from concelier_pipeline.operations.tenants import delete_tenant
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline_tests.support.api import scrape, serving
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, cve_record, osv, write
from concelier_pipeline_tests.support.servers import program

A, WIDGET = cve(1), "pkg:npm/widget@1.0.0"
GOOD, MISTAKEN = osv("GHSA-a", A, package="widget"), osv("GHSA-a", A, package="other", day=9)


def test_the_help_has_every_command_under_its_task():
    modules = (CHECKOUT / "concelier_pipeline/cli/commands").glob("[a-z]*.py")
    assert sorted(name for names in COMMANDS.values() for name in names) == sorted(file.stem for file in modules)
    page = concelier("--help").stdout
    assert page.index("Check your software") < page.index(" watch ") < page.index("Settle conflicts")
    assert concelier("--version").stdout.startswith("concelier 0.")


def test_a_run_is_taken_back_and_stays_so(pipeline):
    mirror = {"feed": "mirror", "snapshot": True, "allow_removals": True}
    pipeline.run(GOOD, osv("GHSA-kept"), **mirror)
    mistake = pipeline.run(MISTAKEN, osv("GHSA-b"), osv("GHSA-c"))
    pipeline.run(osv("GHSA-c", day=2))
    plan = concelier_json("take-back", mistake.id, "--dry-run")
    assert (plan, verdicts(pipeline, WIDGET)) == ({"ghsa:GHSA-a": "reverted", "ghsa:GHSA-b": "removed"}, {})
    assert concelier_json("take-back", mistake.id)["events"]["emitted"] == 2
    pipeline.run(replay=True)
    assert (verdicts(pipeline, WIDGET), set(pipeline.members())) == ({A: "affected"}, {A, "GHSA-kept", "GHSA-c"})
    assert pipeline.show("GHSA-b", mistake.id)["advisoryId"] == "GHSA-b"
    assert pipeline.run(osv("GHSA-kept"), **mirror).observed.removed == 1
    assert pipeline.faults() == {}


def take_back(pipeline, *runs):
    with pipeline.open() as run:
        observe(run, mistakes=[one.id for one in runs])
    pipeline.run(replay=True)
    assert pipeline.faults() == {}
    return {one["advisoryId"]: one["modifiedAt"][8:10] for one in pipeline.export("observations")}


def copy_of(day):
    return osv("GHSA-a", A, day=day)


def test_what_a_feed_brought_since_the_mistake_becomes_current(pipeline):
    pipeline.run(copy_of(1), feed="mirror")
    mistake = pipeline.run(copy_of(9), osv("GHSA-b", day=9), osv("GHSA-c", day=9))
    assert pipeline.run(copy_of(2), osv("GHSA-b", day=2), osv("GHSA-c", day=9), feed="mirror").observed.stale == 2
    assert take_back(pipeline, mistake) == {"GHSA-a": "02", "GHSA-b": "02", "GHSA-c": "09"}


@pytest.mark.parametrize("together", [True, False])
def test_two_mistakes_in_one_record_are_both_taken_back(embedded, together):
    embedded.run(copy_of(1))
    first, second = embedded.run(copy_of(8)), embedded.run(copy_of(9))
    if not together:
        assert take_back(embedded, second) == {"GHSA-a": "08"}
    assert take_back(embedded, first, *[second] * together) == {"GHSA-a": "01"}


def test_what_a_mistaken_snapshot_removed_comes_back_and_is_its_feeds_again(pipeline):
    mirror = {"feed": "mirror", "snapshot": True, "allow_removals": True}
    pipeline.run(copy_of(1), **mirror)
    mistake = pipeline.run(osv("GHSA-b"), **mirror)
    assert concelier_json("take-back", mistake.id, "--dry-run") == {"ghsa:GHSA-a": "restored", "ghsa:GHSA-b": "removed"}
    assert take_back(pipeline, mistake) == {"GHSA-a": "01"}
    assert pipeline.run(osv("GHSA-c"), **mirror).observed.removed == 1


def test_a_record_is_taken_back_by_its_own_id_and_an_older_copy_can_follow(embedded):
    embedded.run(MISTAKEN, osv(A), cve_record(1))
    assert f"cve:{A}, osv:{A}" in concelier("take-back", A, status=2).stderr
    concelier("take-back", "GHSA-a", "GHSA-absent", status=1)
    assert len(embedded.members()[A]) == 2
    assert concelier_json("take-back", "ghsa-a", f"osv:{A}")["observations"]["removed"] == 2
    embedded.run(GOOD)
    embedded.run(replay=True)
    assert verdicts(embedded, WIDGET) == {A: "affected"}


def typing(answer):
    ours, theirs = pty.openpty()
    os.write(ours, answer + b"\n")
    return theirs


def test_deleting_a_tenant_asks_first_and_leaves_the_others(pipeline, home):
    other = Pipeline(pipeline.settings, "default.2")
    pipeline.run(GOOD)
    other.run(GOOD)
    concelier("sql", "FROM linksets")
    assert "--yes" in concelier("tenant", "delete", "default", status=2, stdin=subprocess.DEVNULL).stderr
    concelier("tenant", "delete", "default", status=1, stdin=typing(b"y"))
    assert [(one["name"], one["records"]) for one in concelier_json("tenant", "list")] == [
        ("default", 1),
        ("default.2", 1),
    ]
    concelier("tenant", "delete", "default", stdin=typing(b"default"))
    assert [one["name"] for one in concelier_json("tenant", "list")] == ["default.2"]
    assert [file.name for file in (*home.glob("logs/*"), *home.glob("tables/*"))] == ["events-default.2.log"]
    assert (other.faults(), pipeline.run(osv("GHSA-b")).observed.added, list(pipeline.members())) == ({}, 1, ["GHSA-b"])


def test_a_run_that_waited_writes_nothing_into_a_deleted_tenant(embedded):
    embedded.run(GOOD)
    with embedded.open() as run:
        delete_tenant(embedded.settings, "default")
        with pytest.raises(NotReadyError), run.lease():
            pass


def test_old_runs_leave_dagsters_history_and_not_the_tenants(home, tmp_path):
    first = concelier_json("run", write(tmp_path / "input", GOOD))["runId"]
    second = concelier_json("run")["runId"]
    assert {first, second} <= {file.stem for file in home.glob("dagster/history/runs/*.db")}
    (printed := home / "dagster/storage" / first / "compute_logs").mkdir(parents=True)
    (home / "concelier.toml").write_text("dagster_history_days = 0.000001")
    third = concelier_json("run")["runId"]
    assert {first, second, third} & {file.stem for file in home.glob("dagster/history/runs/*.db")} == {third}
    assert not printed.parent.exists()
    assert Pipeline(load_settings()).show(A, first)["advisoryId"] == A


def test_metrics_tell_how_a_tenant_stands(embedded, home, tmp_path):
    concelier("run", "--feed", f"folder:ours={write(tmp_path / 'input', GOOD)}")
    embedded.run({"id": "GHSA-broken", "affected": []})
    (home / "concelier.toml").write_text('[tenants.default]\nfeeds = ["kev=absent"]')
    with serving() as server:
        metrics = scrape(server.client())
    assert 0 < metrics["concelier_feed_age_seconds", "folder:ours", "default"] < 3600
    assert metrics["concelier_feed_age_seconds", "kev", "default"] == math.inf
    assert metrics["concelier_feed_files_set_aside", "folder:ours", "default"] == 0
    assert metrics["concelier_last_publication_timestamp_seconds", "default"] > 1.7e9
    assert metrics["concelier_open_rejections", "default"] == 1


def test_systemd_accepts_the_unit():
    command = [program("systemd-analyze"), "verify", CHECKOUT / "deploy/concelier.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "concelier" in done.stderr) == (0, False), done.stderr
