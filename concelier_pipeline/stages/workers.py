"""Spreads batches over worker processes. Workers only read; the stage that holds the lease writes."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.garbage import collect_garbage_rarely
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import connect
from concelier_pipeline.store.protocol import Store, StoreAddress

if TYPE_CHECKING:
    from concelier_pipeline.stages.run import Run

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Fewer batches than this take less time than starting the workers.
_WORTH_WORKERS = 4


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    # Every worker waits for the one writing process, so that one gets the CPU first.
    os.nice(5)


class _Pools(threading.local):
    def __init__(self) -> None:
        self.by_size: dict[int, ProcessPoolExecutor] = {}
        self.scopes = 0


_pools = _Pools()


def _pool(size: int, start_method: str = "spawn") -> ProcessPoolExecutor:
    """A fork would inherit the lease and the open database, so only `start_early` asks for one."""
    if size not in _pools.by_size:
        _pools.by_size[size] = ProcessPoolExecutor(size, multiprocessing.get_context(start_method), _start_worker)
    return _pools.by_size[size]


def _stop_workers() -> None:
    while _pools.by_size:
        _pools.by_size.popitem()[1].shutdown(cancel_futures=True)


@contextmanager
def worker_scope() -> Iterator[None]:
    """Workers end with the outermost scope. Dagster waits for a step's children, so none may outlive the step."""
    _pools.scopes += 1
    try:
        yield
    finally:
        _pools.scopes -= 1
        if not _pools.scopes:
            _stop_workers()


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

    On Linux they are forked once the stages are imported, so that those are imported only once. Elsewhere a fork is
    not safe, and the workers import the stages while this process imports Dagster.
    """
    if settings.workers == 1:
        return
    if may_fork := sys.platform == "linux" and threading.active_count() == 1:
        _get_ready()
        collect_garbage_rarely()
    for _ in range(settings.workers):
        _pool(settings.workers, "fork" if may_fork else "spawn").submit(_get_ready)


def _work(task: Callable[[Store, Batch], Result], address: StoreAddress, batch: Batch) -> Result:
    # Collect garbage between batches, when few objects are alive and it is cheap.
    gc.collect(0)
    with closing(connect(address)) as store:
        return task(store, batch)


def in_parallel(run: "Run", task: Callable[[Store, Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """The task's results in the order of the batches, of which only a few are held at a time."""
    rest = iter(batches)
    first = list(islice(rest, _WORTH_WORKERS))
    size = run.settings.workers
    # A daemon process, such as a Celery worker's, may have no children.
    if len(first) < _WORTH_WORKERS or size == 1 or multiprocessing.current_process().daemon:
        yield from (task(run.store, batch) for batch in chain(first, rest))
        return
    pending: deque[Future[Result]] = deque()
    try:
        for batch in chain(first, rest):
            pending.append(_pool(size).submit(_work, task, run.store.address, batch))
            if len(pending) > 2 * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        _stop_workers()
        raise ConcelierError("a worker process died, perhaps out of memory. Nothing is lost; run again.") from None
    finally:
        for future in pending:
            future.cancel()
