"""Dagster's web server and daemon on the product's own instance, for as long as `concelier ui` runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from filelock import FileLock

from concelier_pipeline.defs.instance import dagster_home, open_instance
from concelier_pipeline.defs.killed_runs import close_daemon_runs, close_killed_runs
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings

_HOST = "127.0.0.1"
_DEFINITIONS = "concelier_pipeline.definitions"
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 15


def serve(settings: Settings, port: int, announce: Callable[[str], None]) -> None:
    """Returns after Ctrl-C, SIGTERM or a hang-up, once every process that it started has ended."""
    # Report a wrong setting here in one line, and not in the UI as a code location that fails to load.
    import_module(_DEFINITIONS)
    with open_instance(settings) as instance, _only_daemon(settings):
        _require_free(port)
        close_daemon_runs(instance)
        stops: list[int] = []
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda number, _: stops.append(number))
        with _dagster_dev(settings, port) as services:
            announced = False
            while not stops and services.poll() is None:
                if not announced and (announced := _is_listening(port)):
                    announce(f"http://{_HOST}:{port}")
                close_killed_runs(instance)
                time.sleep(_POLL_SECONDS)
        close_daemon_runs(instance)
    if not stops:
        raise ConcelierError("Dagster's web server or daemon stopped by itself; its messages are above")


@contextmanager
def _only_daemon(settings: Settings) -> Iterator[None]:
    try:
        held = FileLock(dagster_home(settings) / "ui.lock").acquire(timeout=0)
    except TimeoutError:
        raise ConcelierError(f"`concelier ui` is already running on {settings.home}") from None
    with held:
        yield


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ConcelierError(f"cannot listen on port {port}: {cause}. Choose another with --port.") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0


@contextmanager
def _dagster_dev(settings: Settings, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    folder = dagster_home(settings)
    environment = os.environ | {
        "CONCELIER_HOME": str(settings.home),
        "DAGSTER_HOME": str(folder),
        # It advises a command from a package that we do not use.
        "PYTHONWARNINGS": f"{os.environ.get('PYTHONWARNINGS', '')},ignore:Function `dev_command` is superseded",
    }
    command = [sys.executable, "-m", "dagster", "dev", "-m", _DEFINITIONS, "--log-level", "warning"]
    with _process_group() as group:
        services = subprocess.Popen(
            [*command, "--host", _HOST, "--port", str(port)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            process_group=group,
        )
        try:
            yield services
        finally:
            services.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                services.wait(_GRACE_SECONDS)
    services.wait()


@contextmanager
def _process_group() -> Iterator[int]:
    """Its leader ends it, runs and workers too, when our end of a pipe closes: even if this process is killed."""
    with subprocess.Popen(["sh", "-c", "read line; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
