"""Defines the errors that a person can act on. The command and the server show their message without a traceback."""

from typing import Any

from concelier_pipeline.model.text import printable

OUT_OF_MEMORY = "out of memory. Nothing stored is lost; free some, or set CONCELIER_WORKERS=1, and run again."


class ConcelierError(Exception):
    """Reports that something could not be done, with a message that names the cause.

    Each argument is one line of the message. A line break inside an argument comes from a name or an upstream text, and
    is shown escaped.
    """

    @property
    def lines(self) -> list[str]:
        return [printable(str(line)) for line in self.args]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling must not call `__init__` again, because a subclass takes other arguments than its message."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(ConcelierError):
    """An argument or a setting is wrong."""


class TooLargeError(UsageError):
    """A request exceeds a stated limit."""


class NotFoundError(ConcelierError):
    """The tenant, linkset or observation does not exist."""


class OutdatedError(ConcelierError):
    """A write was made on a view of the data that has changed since."""


class NotReadyError(ConcelierError):
    """The tenant exists, but a run or a restore has to finish before it can be read."""


class StoreError(ConcelierError):
    """The database could not be read or written. What was committed before is intact."""


class BusyError(StoreError):
    """Another writer holds what was asked for."""


class AmbiguousError(ConcelierError):
    """An id leads to several linksets. We never choose among them for the user."""

    def __init__(self, asked: str, choices: list[str]) -> None:
        super().__init__(f"{asked} belongs to several linksets; ask for one of: {', '.join(choices)}")
        self.choices = choices


class MissingExtraError(ConcelierError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the "{extra}" extra. In the checkout, run: pip install ".[{extra}]"')
