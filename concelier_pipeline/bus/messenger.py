"""Sends a message to one destination through Apprise, and keeps the destination's URL out of logs and errors."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from concelier_pipeline.model.destination import Destination
from concelier_pipeline.model.message import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

# While this thread is sending: the text of the log records that were withheld.
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


def send_message(destination: Destination, message: Message) -> str | None:
    """Sends the message, and returns None, or else the cause of the failure in words that hold no part of the URL."""
    if not (url := destination.secret_url()):
        return f"the environment variable {destination.service[1:]} is not set"
    from apprise import Apprise, AppriseAsset

    # A redirect would turn the POST into a GET, whose success would be mistaken for a delivery.
    asset = AppriseAsset(
        app_id="Concelier", app_desc="Concelier", image_url_mask="", image_url_logo="", http_redirects=False
    )
    try:
        with _withholding_logs():
            service = Apprise.instantiate(url, asset)
        if service is None:
            return "Apprise does not accept the URL, or lacks a package that this service needs"
        # Loading the service has imported libraries, whose loggers are new.
        with _withholding_logs() as logged:
            return None if _notify(service, message) else _cause("\n".join(logged))
    except Exception as error:  # A service's code may raise anything, and the error's text may quote the URL.
        return f"Apprise failed with {type(error).__name__}"


def _notify(service: "NotifyBase", message: Message) -> bool:
    from apprise import NotifyFormat

    # Plain text is preferred. For a service that takes only HTML, Apprise escapes the text. For one that takes only
    # Markdown, it would also escape the links, so that service gets our own Markdown.
    is_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    wordings, room = message.wordings(is_markdown), service.body_maxlen - len(message.title) - len("# \r\n")
    body = next((wording for wording in wordings if len(wording) <= room), wordings[-1])
    body_format = NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT
    return service.notify(body=body, title=message.title, body_format=body_format)


def _cause(logged: str) -> str:
    """Reads the cause from Apprise's log, which is the only place where Apprise gives it."""
    if status := re.search(r"\berror=([1-5]\d\d)\b", logged):
        return f"the service answered with HTTP status {status[1]}"
    if "connection error" in logged.lower():
        return "the connection or the login failed, or the service did not answer in time"
    return "the service did not take the message"


def _withhold(record: logging.LogRecord) -> bool:
    if (withheld := _withheld.get()) is not None and record.levelno >= logging.WARNING:
        withheld.append(record.getMessage())
    return withheld is None


@contextmanager
def _withholding_logs() -> Iterator[list[str]]:
    """Keeps all that this thread logs from every handler, and yields the warnings. Other threads log as before.

    Apprise logs URLs, and so do the libraries under it, such as urllib3. A logger's filter does not see the records of
    the logger's children, so each logger gets the filter.
    """
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            logger.addFilter(_withhold)
    withheld: list[str] = []
    token = _withheld.set(withheld)
    try:
        yield withheld
    finally:
        _withheld.reset(token)
