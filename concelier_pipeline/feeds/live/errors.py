from concelier_pipeline.model.errors import ConcelierError


class FeedError(ConcelierError):
    """One feed could not be fetched. The message holds no credential."""

    def __init__(self, cause: str, file: str = "") -> None:
        super().__init__(f"{file}: {cause}" if file else cause)
        self.cause = cause


class FileError(FeedError):
    """The fault is one file's, and the service may well give the others."""


class MissingError(FileError):
    """The service has no such file."""


class RefusedError(MissingError):
    """Some hosts answer 400 or 403 for a file that they do not have, so a refusal cannot be told from an absence."""


class ComeBackLaterError(FeedError):
    """The service wants no more requests for longer than a fetch waits."""


class PassingError(FeedError):
    """Worth trying again, after `wait` seconds if the service said how long."""

    def __init__(self, cause: str, file: str = "", wait: float | None = None) -> None:
        super().__init__(cause, file)
        self.wait = wait
