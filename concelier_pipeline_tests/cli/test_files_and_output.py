"""What the commands leave on the disk and on the screen."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from concelier_pipeline.bus import journal
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline_tests.support.command import CONCELIER, concelier
from concelier_pipeline_tests.support.records import osv, write

FORGED = "x\nNo findings; 1 package checked."


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("command", [["run", "--demo"], ["token", "create"], ["keys", "generate"]])
def test_a_new_home_is_for_its_owner_alone(home, command):
    concelier(*command, umask=0o022)
    assert mode(home) == 0o700


@pytest.mark.parametrize("before", [0o600, 0o664])
@pytest.mark.parametrize("command", [["dump"], ["export", "linksets", "-o"]])
def test_a_replaced_file_keeps_its_permissions(embedded, tmp_path, command, before):
    embedded.run(osv("GO-1"))
    (file := tmp_path / "out").touch()
    file.chmod(before)
    concelier(*command, file, umask=0o022)
    assert (mode(file), file.stat().st_size > 0) == (before, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_writer_that_is_killed_leaves_no_draft(tmp_path):
    (file := tmp_path / "dump.zip").write_text("the old one")
    program = """
import os, pathlib, sys
from concelier_pipeline.model.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as out:
    out.write(b"half" * 10_000)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program, file]).returncode == -signal.SIGKILL
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "the old one")


def test_a_line_break_in_a_name_or_a_version_forges_no_line(tmp_path):
    folder = write(tmp_path / "in", osv("GO-1", package="widget", span=("0", FORGED)))
    (folder / f"{FORGED}.json").write_text("{")
    outputs = [
        concelier("run", folder, status=3),
        concelier("run", tmp_path / FORGED, status=2),
        concelier("status"),
        concelier("show", "GO-1"),
        concelier("match", f"pkg:npm/widget@{FORGED}"),
    ]
    for done in outputs:
        lines = (done.stdout + done.stderr).splitlines()
        assert any("x\\nNo" in line for line in lines), done.args
        assert not any(line.strip().startswith("No findings") for line in lines), done.args


def test_waiting_for_the_lease_is_said(embedded):
    with embedded.open() as run, run.lease():
        waiting = subprocess.Popen(
            [*CONCELIER, "dump", os.fspath(embedded.settings.home / "d")], stderr=subprocess.PIPE
        )
        line = waiting.stderr.readline().decode()
    waiting.communicate()
    assert (line, waiting.returncode) == (
        "Waiting up to 3,600 s for another run, which is writing to tenant 'default'.\n",
        0,
    )


def test_a_journal_on_a_full_disk_is_an_error_and_no_traceback(home, capsys):
    (home / "logs").mkdir(parents=True)
    (home / "logs/events-default.log").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"):
        journal.write_journal(home, "default", OBSERVATION_UPDATED, [("id", "about", "go", "GO-1", "released", None)])
    assert capsys.readouterr().err == ""


def test_dagsters_history_on_a_full_disk_gets_a_message(home):
    concelier("run")
    # No file may grow from the moment that the run is about to begin.
    program = """
import resource, sys
from concelier_pipeline.__main__ import main
from concelier_pipeline.defs.instance import killed_runs
real = killed_runs.holding_run_lock
def on_a_full_disk(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    return real(*arguments)
killed_runs.holding_run_lock = on_a_full_disk
sys.argv = ["concelier", "run"]
main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, "If the disk is full" in done.stderr) == (1, False, True)
