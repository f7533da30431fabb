"""Defines the errors of fetching a feed. An error's class decides whether to retry, skip a file or give up."""

from concelier_pipeline.model.errors import ConcelierError


class FeedError(ConcelierError):
    """One feed could not be fetched. The message holds no credential."""

    def __init__(self, cause: str, file: str = "") -> None:
        super().__init__(f"{file}: {cause}" if file else cause)
        self.cause = cause


class FileError(FeedError):
    """One file could not be fetched, but the service may well deliver the other files."""


class MissingError(FileError):
    """The service has no such file."""


class RefusedError(MissingError):
    """The service answered 400 or 403. Some hosts do that for a file that they lack, so the file counts as missing."""


class ComeBackLaterError(FeedError):
    """The service asked for a pause in requests that is longer than a fetch is willing to wait."""


class TemporaryError(FeedError):
    """The fault is temporary, so the request is retried: after `wait` seconds, if the service said how long."""

    def __init__(self, cause: str, file: str = "", wait: float | None = None) -> None:
        super().__init__(cause, file)
        self.wait = wait
