"""Lets the workers read the first files of a large input while the command is still importing Dagster."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.stages.observe.read.files import ReadResult, file_batches, is_large, read_files
from concelier_pipeline.stages.observe.read.rows import ReadContext
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import submitted

# One core reads about this many batches in the time that Dagster takes to start.
_BATCHES = 10


class HeadStart(NamedTuple):
    # The results are valid only in an intake with this context.
    context: ReadContext
    results: list[Future[ReadResult]]
    remaining_files: Iterator[InputFile]


_head_start: ContextVar[HeadStart | None] = ContextVar("head start", default=None)


@contextmanager
def reading_ahead(run: Run, context: ReadContext, files: Iterator[InputFile]) -> Iterator[None]:
    """Hands the first batches to the workers. They only read, so the run need not hold the lease yet."""
    batches, results, large = file_batches(files), [], []
    for batch in islice(batches, _BATCHES):
        if is_large(batch[-1]):
            large = batch
            break
        results.append(submitted(run, partial(read_files, context), batch))
    token = _head_start.set(HeadStart(context, results, chain(large, chain.from_iterable(batches))))
    try:
        yield
    finally:
        _head_start.reset(token)


def take_head_start(run: Run) -> HeadStart | None:
    """Returns what was read ahead for this run, once."""
    head_start = _head_start.get()
    _head_start.set(None)
    return head_start if head_start and head_start.context.run_id == run.id else None
