"""Runs Dagster's daemon on the product's own instance. For `concelier ui`, also runs Dagster's UI and the pages."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import dagster as dg
from filelock import FileLock

from concelier_pipeline.defs.display.page_links import HOST, last_port, remember_port
from concelier_pipeline.defs.instance.killed_runs import UNDER_WAY, close_killed_runs, mark_run_failed
from concelier_pipeline.defs.instance.opening import dagster_home, open_instance
from concelier_pipeline.defs.instance.own_runs import own_runs
from concelier_pipeline.defs.instance.pruning import prune_history
from concelier_pipeline.defs.instance.stored_links import update_stored_links
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.settings import Settings

_DEFINITIONS = "concelier_pipeline.definitions"
_DAGSTER_OPTIONS = ("-m", _DEFINITIONS, "--log-level", "warning")
# Python code that starts Dagster's daemon. The daemon has no module for `python -m`, and its script may not be on the
# PATH.
_DAGSTER_DAEMON = "import importlib.metadata as m; m.entry_points(group='console_scripts')['dagster-daemon'].load()()"
_POLL_SECONDS = 0.5
_PRUNE_SECONDS = 300
_GRACE_SECONDS = 15


def serve(settings: Settings, port: int, pages_port: int | None, announce: Callable[[str, str], None]) -> None:
    """Runs Dagster's UI, its daemon and the pages until stopped.

    `announce` is called with the URL of the UI and the URL of the pages, once both accept connections.
    """
    with _single_daemon_lock(settings):
        _free_port(port, "--port")
        pages = _free_port(pages_port, "--pages-port") if pages_port else _any_port(last_port(settings), port)
        remember_port(settings, pages)
        commands = [
            ["-m", "dagster", "dev", *_DAGSTER_OPTIONS, "--host", HOST, "--port", str(port)],
            ["-m", "concelier_pipeline", "serve", "--host", HOST, "--port", str(pages)],
        ]
        _supervise(
            settings, commands, [port, pages], lambda: announce(f"http://{HOST}:{port}", f"http://{HOST}:{pages}")
        )


def run_daemon(settings: Settings, announce: Callable[[], None]) -> None:
    """Runs the sensors and schedules until stopped, without listening on any port."""
    with _single_daemon_lock(settings):
        _supervise(settings, [["-c", _DAGSTER_DAEMON, "run", *_DAGSTER_OPTIONS]], [], announce)


def _close_daemon_runs(instance: dg.DagsterInstance) -> None:
    """Marks as failed our runs that a daemon launched and that still seem to be under way.

    Call this only while no daemon is running, because only then is it certain that those runs are dead.
    """
    for run in own_runs(instance, statuses=UNDER_WAY):
        if run.remote_job_origin:
            mark_run_failed(instance, run)


def _supervise(settings: Settings, commands: list[list[str]], ports: list[int], announce: Callable[[], None]) -> None:
    """Starts the commands and watches over them. Returns after Ctrl-C, SIGTERM or SIGHUP, once they have all ended."""
    # Report a wrong setting here in one line, and not in the UI as a code location that fails to load.
    import_module(_DEFINITIONS)
    with open_instance(settings) as instance:
        _close_daemon_runs(instance)
        update_stored_links(instance, settings)
        stops: list[int] = []
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda number, _: stops.append(number))
        with _running_services(settings, commands) as services:
            announced, next_pruning = False, time.monotonic()
            while not stops and all(service.poll() is None for service in services):
                if not announced and (announced := all(map(_is_listening, ports))):
                    announce()
                close_killed_runs(instance)
                if time.monotonic() >= next_pruning:
                    prune_history(instance, settings)
                    next_pruning += _PRUNE_SECONDS
                time.sleep(_POLL_SECONDS)
        _close_daemon_runs(instance)
    if not stops:
        raise ConcelierError("a web server or the daemon stopped by itself; its messages are above")


@contextmanager
def _single_daemon_lock(settings: Settings) -> Iterator[None]:
    make_folder(settings.home, dagster_home(settings))
    try:
        held = FileLock(dagster_home(settings) / "ui.lock").acquire(timeout=0)
    except TimeoutError:
        raise ConcelierError(f"`concelier ui` or `concelier daemon` is already running on {settings.home}") from None
    with held:
        yield


def _free_port(port: int, option: str) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ConcelierError(f"cannot listen on port {port}: {cause}. Choose another with {option}.") from None


def _any_port(preferred: int, taken: int) -> int:
    with suppress(ConcelierError):
        if preferred != taken:
            return _free_port(preferred, "--pages-port")
    return _free_port(0, "--pages-port")


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextmanager
def _running_services(settings: Settings, commands: list[list[str]]) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """Starts a process for each command, and stops them all on exit. A command is a list of arguments to Python."""
    folder = dagster_home(settings)
    environment = os.environ | {
        "CONCELIER_HOME": str(settings.home),
        "DAGSTER_HOME": str(folder),
        # This warning recommends a command from a package that we do not use.
        "PYTHONWARNINGS": f"{os.environ.get('PYTHONWARNINGS', '')},ignore:Function `dev_command` is superseded",
        # If `concelier serve` is running too, the pages' server would export the same metrics a second time.
        "OTEL_METRICS_EXPORTER": "none",
    }
    with _process_group() as group:
        services = [
            subprocess.Popen(
                [sys.executable, *command],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if "serve" in command else sys.stderr,
                process_group=group,
            )
            for command in commands
        ]
        try:
            yield services
        finally:
            for service in services:
                service.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                for service in services:
                    service.wait(_GRACE_SECONDS)
    for service in services:
        service.wait()


@contextmanager
def _process_group() -> Iterator[int]:
    """Yields the id of a new process group that cannot outlive this process.

    The group's leader is a shell that waits on a pipe. When our end of the pipe closes, which happens even if this
    process is killed, the shell kills the whole group, including runs and their workers.
    """
    with subprocess.Popen(["sh", "-c", "read line; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
