"""Faults that a person can act on. The doors show their message and no traceback."""

OUT_OF_MEMORY = "out of memory. Nothing stored is lost; free some, or set CONCELIER_WORKERS=1, and run again."


class ConcelierError(Exception):
    """Something could not be done; the message names the cause."""


class UsageError(ConcelierError):
    """An argument or a setting is wrong."""


class NotFoundError(ConcelierError):
    """No such tenant, linkset or observation."""


class AmbiguousError(ConcelierError):
    """An id leads to several linksets. We never pick one."""

    def __init__(self, asked: str, choices: list[str]) -> None:
        super().__init__(f"{asked} belongs to several linksets; ask for one of: {', '.join(choices)}")
        self.choices = choices


class MissingExtraError(ConcelierError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the "{extra}" extra. In the checkout, run: pip install ".[{extra}]"')
