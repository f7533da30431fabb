"""A process's death at a chosen point, without the cost of a process."""

import itertools
from contextlib import contextmanager

import pytest

from concelier_pipeline.stages.link import publish


class Killed(BaseException):
    pass


@contextmanager
def dying_in_transaction(pipeline, number):
    """The numbered transaction does all its writes, and never commits."""
    with pipeline.another().store() as store:
        kind = type(store)
    real, begun = kind.transaction, itertools.count()

    @contextmanager
    def transaction(self, wait=True):
        doomed = next(begun) == number
        with real(self, wait):
            yield
            if doomed:
                raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, "transaction", transaction)
        yield


def killed_while_publishing(pipeline, *records):
    """Runs on the records, and dies once two linksets are published."""

    def die(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish, "BATCH", 2)
        patch.setattr(publish, "report_progress", die)
        with pytest.raises(Killed):
            pipeline.run(*records)
