"""Lets long-running work tell a person what it is doing.

The entry point sets the listeners in context variables, because Dagster calls the stages, and the entry point cannot
pass them arguments.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar

from concelier_pipeline.model.errors import BusyError

_QUIET_WAIT_SECONDS = 1

# The listener receives the name of the work, how much is done and, if it is known, the total.
progress_listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("progress", default=None)
_notice_listeners: ContextVar[tuple[Callable[[str], None], ...]] = ContextVar("notices", default=())


def report_progress(work: str, done: int, total: int | None = None) -> None:
    if listener := progress_listener.get():
        listener(work, done, total)


@contextmanager
def sending_progress_to(listener: Callable[[str, int, int | None], None] | None) -> Iterator[None]:
    """Replaces the listener inside the block. With None, the steps inside report no progress of their own."""
    token = progress_listener.set(listener)
    try:
        yield
    finally:
        progress_listener.reset(token)


def notify(message: str) -> None:
    """Sends a message that a person should read now, and not only in the report at the end."""
    for listener in _notice_listeners.get():
        listener(message)


@contextmanager
def sending_notices_to(listener: Callable[[str], None]) -> Iterator[None]:
    token = _notice_listeners.set((*_notice_listeners.get(), listener))
    try:
        yield
    finally:
        _notice_listeners.reset(token)


@contextmanager
def lock_with_notice(
    lock: Callable[[float], AbstractContextManager[object]], seconds: float, what: str
) -> Iterator[None]:
    """Holds a lock. If the lock is not free soon, a notice says what we are waiting for.

    `lock` takes the number of seconds to wait, and returns the context manager that holds the lock.
    """
    with ExitStack() as held:
        try:
            held.enter_context(lock(min(seconds, _QUIET_WAIT_SECONDS)))
        except (BusyError, TimeoutError):
            if seconds <= _QUIET_WAIT_SECONDS:
                raise
            notify(f"Waiting up to {seconds:,g} s for {what}.")
            held.enter_context(lock(seconds - _QUIET_WAIT_SECONDS))
        yield
