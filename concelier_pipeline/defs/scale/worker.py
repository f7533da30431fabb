"""Runs a Celery worker, which takes the steps of any tenant's runs."""

# Celery and dagster-celery have no types.
# mypy: disable-error-code="import-untyped, no-untyped-call"

import os
import socket
from collections.abc import Callable
from importlib import import_module
from typing import Any

from celery import Task
from celery.signals import worker_process_init, worker_ready
from dagster_celery.tasks import create_task

from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.defs.scale.broker import celery_app, sending_heartbeats
from concelier_pipeline.model.garbage import collect_garbage_rarely
from concelier_pipeline.settings import Settings


class _HeartbeatTask(Task):  # type: ignore[misc]
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with sending_heartbeats(self.app.backend.client, self.request.id):
            return self.run(*arguments, **named)


def work(settings: Settings, slots: int, announce: Callable[[str], None]) -> int:
    """Runs the worker until Ctrl-C or SIGTERM, lets its running steps finish, and returns the exit status."""
    # The definitions are loaded before the worker's processes are forked, so that those processes share them.
    import_module("concelier_pipeline.definitions")
    open_instance(settings).dispose()
    app = celery_app(settings)
    create_task(app, base=_HeartbeatTask)
    collect_garbage_rarely()
    name = f"{os.getpid()}@{socket.gethostname()}"
    worker_ready.connect(lambda **_: announce(name), weak=False)
    # Each forked process gets its own process group. A terminal sends Ctrl-C to the whole group, and Dagster would
    # then fail the steps that are running.
    worker_process_init.connect(lambda **_: os.setpgid(0, 0), weak=False)
    worker = app.Worker(
        hostname=name,
        concurrency=slots,
        loglevel="WARNING",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
