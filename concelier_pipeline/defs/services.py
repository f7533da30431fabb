"""Dagster's web server and daemon on the product's own instance, and the pages, for as long as `concelier ui` runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

from filelock import FileLock

from concelier_pipeline.defs.instance import dagster_home, open_instance
from concelier_pipeline.defs.killed_runs import close_daemon_runs, close_killed_runs
from concelier_pipeline.defs.page_links import HOST, last_port, remember_port
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings

_DEFINITIONS = "concelier_pipeline.definitions"
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 15


def serve(settings: Settings, port: int, pages_port: int | None, announce: Callable[[str, str], None]) -> None:
    """Returns after Ctrl-C, SIGTERM or a hang-up, once every process that it started has ended."""
    # Report a wrong setting here in one line, and not in the UI as a code location that fails to load.
    import_module(_DEFINITIONS)
    with open_instance(settings) as instance, _only_daemon(settings):
        _free_port(port, "--port")
        pages_port = _free_port(pages_port, "--pages-port") if pages_port else _any_port(last_port(settings), port)
        remember_port(settings, pages_port)
        close_daemon_runs(instance)
        stops: list[int] = []
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda number, _: stops.append(number))
        with _started(settings, port, pages_port) as services:
            announced = False
            while not stops and all(service.poll() is None for service in services):
                if not announced and (announced := _is_listening(port) and _is_listening(pages_port)):
                    announce(f"http://{HOST}:{port}", f"http://{HOST}:{pages_port}")
                close_killed_runs(instance)
                time.sleep(_POLL_SECONDS)
        close_daemon_runs(instance)
    if not stops:
        raise ConcelierError("a web server or the daemon stopped by itself; its messages are above")


@contextmanager
def _only_daemon(settings: Settings) -> Iterator[None]:
    try:
        held = FileLock(dagster_home(settings) / "ui.lock").acquire(timeout=0)
    except TimeoutError:
        raise ConcelierError(f"`concelier ui` is already running on {settings.home}") from None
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
def _started(settings: Settings, port: int, pages_port: int) -> Iterator[list["subprocess.Popen[Any]"]]:
    folder = dagster_home(settings)
    environment = os.environ | {
        "CONCELIER_HOME": str(settings.home),
        "DAGSTER_HOME": str(folder),
        # It advises a command from a package that we do not use.
        "PYTHONWARNINGS": f"{os.environ.get('PYTHONWARNINGS', '')},ignore:Function `dev_command` is superseded",
    }
    dagster = ["dagster", "dev", "-m", _DEFINITIONS, "--log-level", "warning", "--host", HOST, "--port", str(port)]
    pages = ["concelier_pipeline", "serve", "--host", HOST, "--port", str(pages_port)]
    with _process_group() as group:
        start = partial(subprocess.Popen, cwd=folder, env=environment, stdin=subprocess.DEVNULL, process_group=group)
        services = [
            start([sys.executable, "-m", *dagster], stdout=sys.stderr),
            start([sys.executable, "-m", *pages], stdout=subprocess.DEVNULL),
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
    """Its leader ends it, runs and workers too, when our end of a pipe closes: even if this process is killed."""
    with subprocess.Popen(["sh", "-c", "read line; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
