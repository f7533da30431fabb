"""What befalls a run that the command line started."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import dagster as dg
from msgspec.structs import replace

from concelier_pipeline.defs.instance.killed_runs import close_killed_runs
from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline_tests.support.command import concelier, concelier_json, started
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.servers import wait_until


def statuses(instance):
    return [run.status.name for run in instance.get_runs()]


@contextmanager
def stuck_run(pipeline):
    """A run that waits in its first step, since we hold the lease."""
    with pipeline.open() as run, run.lease(), open_instance(pipeline.settings) as instance, started("run") as process:
        (run_id,) = wait_until(instance.get_run_ids, "the run")
        wait_until(lambda: instance.all_logs(run_id, dg.DagsterEventType.STEP_START), "its first step")
        yield instance, process


def test_a_killed_run_is_closed_at_once_and_a_live_one_is_not(embedded):
    with stuck_run(embedded) as (instance, process):
        close_killed_runs(instance)
        assert statuses(instance) == ["STARTED"]
        process.kill()
        process.wait()
        close_killed_runs(instance)
        assert statuses(instance) == ["FAILURE"]


def test_ctrl_c_gives_one_clear_line(embedded):
    with stuck_run(embedded) as (instance, process):
        process.send_signal(signal.SIGINT)
        (line,) = [line for line in process.communicate()[1].splitlines() if not line.startswith("Waiting")]
        assert line.startswith("error: the run was interrupted. Nothing stored is lost")
        assert (process.returncode, statuses(instance)) == (1, ["FAILURE"])


def test_two_first_runs_at_once_after_a_kill_during_set_up(embedded, home):
    # It dies as Dagster is about to make the tables of a database whose file exists.
    doomed = (
        "import os, sqlalchemy; from concelier_pipeline.__main__ import main;"
        "from dagster._core.storage.event_log.schema import SqlEventLogStorageMetadata as tables;"
        "sqlalchemy.event.listen(tables, 'before_create', lambda *_, **__: os._exit(9)); main()"
    )
    assert subprocess.run([sys.executable, "-c", doomed, "run"]).returncode == 9
    assert (home / "dagster/history/runs/index.db").exists()
    with started("run", "--demo") as one, started("run", "--demo") as other:
        for process in (one, other):
            assert all(line.startswith("Waiting") for line in process.communicate()[1].splitlines())
            assert process.returncode == 0
    with open_instance(embedded.settings) as instance:
        assert statuses(instance) == ["SUCCESS"] * 2


def test_a_failed_check_is_told_with_its_linkset_and_a_replay_mends_it(embedded):
    digest = embedded.run(osv("GHSA-1", cve(1))).digest
    with embedded.store() as store:
        store.put(LINKSETS, [replace(get_one(store, LINKSETS, cve(1)), body=b"damaged")])
    assert f"publishing stopped.\n  {cve(1)}: " in concelier("run", status=1).stderr
    replayed = concelier_json("replay")
    assert (replayed["digest"], replayed["events"]["emitted"]) == (digest, 0)
