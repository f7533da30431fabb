"""Builds the links from Dagster's UI to the pages.

The links lead to the server that `concelier ui` starts, unless the `pages_url` setting names another.
"""

from typing import NamedTuple

from concelier_pipeline.defs.display.markdown import literal
from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.files import atomic_write
from concelier_pipeline.settings import Settings

HOST = "127.0.0.1"
_USUAL_PORT = 3001
_PORT_FILE = "pages.port"


def last_port(settings: Settings) -> int:
    """Returns the port on which the pages were last served, or the default.

    `concelier ui` uses this port again if it is free, so that bookmarks keep working.
    """
    file = settings.home / _PORT_FILE
    return int(text) if file.exists() and (text := file.read_text().strip()).isdecimal() else _USUAL_PORT


def remember_port(settings: Settings, port: int) -> None:
    with atomic_write(settings.home / _PORT_FILE) as file:
        file.write(b"%d\n" % port)


class PageLinks(NamedTuple):
    server: str
    tenant: str

    @property
    def front(self) -> str:
        return self.server + tenant_path(self.tenant)

    def flaw(self, advisory_id: str) -> str:
        """Returns a Markdown link to the flaw's page."""
        return f"[{literal(advisory_id)}]({self.server}{flaw_path(self.tenant, advisory_id)})" if advisory_id else ""


def pages_server(settings: Settings) -> str:
    return (settings.pages_url or f"http://{HOST}:{last_port(settings)}").rstrip("/")


def page_links(settings: Settings, tenant: str) -> PageLinks:
    return PageLinks(pages_server(settings), tenant)
