"""Starts and stops the worker processes."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from concelier_pipeline.model.garbage import collect_garbage_rarely
from concelier_pipeline.settings import Settings


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    # Every worker waits for the one writing process, so the writer gets the CPU first.
    os.nice(5)


class _Pools(threading.local):
    def __init__(self) -> None:
        self.by_size: dict[int, ProcessPoolExecutor] = {}
        self.scopes = 0


_pools = _Pools()


def worker_pool(size: int, start_method: str = "spawn") -> ProcessPoolExecutor:
    """Returns the pool of this size, and starts it if need be.

    A forked worker would inherit the lease and the open database, so only `start_early` asks for "fork".
    """
    if size not in _pools.by_size:
        _pools.by_size[size] = ProcessPoolExecutor(size, multiprocessing.get_context(start_method), _start_worker)
    return _pools.by_size[size]


def stop_workers() -> None:
    while _pools.by_size:
        _pools.by_size.popitem()[1].shutdown(cancel_futures=True)


@contextmanager
def worker_scope() -> Iterator[None]:
    """Stops the workers when the outermost scope ends. Dagster waits for a step's children, so none may outlive it."""
    _pools.scopes += 1
    try:
        yield
    finally:
        _pools.scopes -= 1
        if not _pools.scopes:
            stop_workers()


def _get_ready() -> None:
    for module in (
        "concelier_pipeline.stages.observe.ingest",
        "concelier_pipeline.stages.link.stage",
        "cvss",
        "packaging.version",
    ):
        import_module(module)


def start_early(settings: Settings) -> None:
    """Starts the workers of a command that has a large input. Call it before any store is opened.

    On Linux the workers are forked once the stages are imported, so that the stages are imported only once. Elsewhere
    a fork is not safe, and the workers import the stages while this process imports Dagster.
    """
    if settings.workers == 1:
        return
    if may_fork := sys.platform == "linux" and threading.active_count() == 1:
        _get_ready()
        collect_garbage_rarely()
    for _ in range(settings.workers):
        worker_pool(settings.workers, "fork" if may_fork else "spawn").submit(_get_ready)
