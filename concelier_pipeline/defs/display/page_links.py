"""Where links in the UI lead: to the pages that `concelier ui` starts, unless the settings name another server."""

from typing import NamedTuple

from concelier_pipeline.defs.display.markdown import literal
from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.files import written_whole
from concelier_pipeline.settings import Settings

HOST = "127.0.0.1"
_USUAL_PORT = 3001
_PORT_FILE = "pages.port"


def last_port(settings: Settings) -> int:
    """Earlier runs' links hold this port, so it is kept where it can be."""
    file = settings.home / _PORT_FILE
    return int(text) if file.exists() and (text := file.read_text().strip()).isdecimal() else _USUAL_PORT


def remember_port(settings: Settings, port: int) -> None:
    with written_whole(settings.home / _PORT_FILE) as file:
        file.write(b"%d\n" % port)


class PageLinks(NamedTuple):
    server: str
    tenant: str

    @property
    def front(self) -> str:
        return self.server + tenant_path(self.tenant)

    def flaw(self, advisory_id: str) -> str:
        """As Markdown."""
        return f"[{literal(advisory_id)}]({self.server}{flaw_path(self.tenant, advisory_id)})" if advisory_id else ""


def page_links(settings: Settings, tenant: str) -> PageLinks:
    return PageLinks((settings.pages_url or f"http://{HOST}:{last_port(settings)}").rstrip("/"), tenant)
