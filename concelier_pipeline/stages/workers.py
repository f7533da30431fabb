"""Spreads batches over worker processes. Workers only read; the stage that holds the lease writes."""

import gc
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.worker_pool import stop_workers, worker_pool
from concelier_pipeline.store.opening import connect
from concelier_pipeline.store.protocol import Store, StoreAddress

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Fewer batches than this take less time than starting the workers.
_WORTH_WORKERS = 4


def _work(task: Callable[[Store, Batch], Result], address: StoreAddress, batch: Batch) -> Result:
    # Collect garbage between batches, when few objects are alive and it is cheap.
    gc.collect(0)
    with closing(connect(address)) as store:
        return task(store, batch)


def submitted(run: Run, task: Callable[[Store, Batch], Result], batch: Batch) -> Future[Result]:
    return worker_pool(run.settings.workers).submit(_work, task, run.store.address, batch)


def in_parallel(
    run: Run, task: Callable[[Store, Batch], Result], batches: Iterable[Batch], begun: Iterable[Future[Result]] = ()
) -> Iterator[Result]:
    """Yields the task's results in the order of the batches, and holds only a few batches at a time.

    The results of `begun`, which the workers were given earlier, come first.
    """
    pending = deque(begun)
    rest = iter(batches)
    first = list(islice(rest, _WORTH_WORKERS))
    size = run.settings.workers
    # A daemon process, such as a Celery worker's, may have no children.
    if not pending and (len(first) < _WORTH_WORKERS or size == 1 or multiprocessing.current_process().daemon):
        yield from (task(run.store, batch) for batch in chain(first, rest))
        return
    try:
        for batch in chain(first, rest):
            pending.append(submitted(run, task, batch))
            if len(pending) > 2 * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        stop_workers()
        raise ConcelierError("a worker process died, perhaps out of memory. Nothing is lost; run again.") from None
    finally:
        for future in pending:
            future.cancel()
