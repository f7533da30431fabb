from collections.abc import Iterable, Iterator
from enum import StrEnum

import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.output import write_json
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.catalog import catalog_of
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


class What(StrEnum):
    observations = "observations"
    linksets = "linksets"
    cache = "cache"
    events = "events"
    linkset_events = "linkset-events"


def _as_array(documents: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    yield from (b",\n" + document if count else document for count, document in enumerate(documents))
    yield b"]\n"


@app.command()
def export(what: What, as_of: AsOf = None, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Write a tenant's data to standard output as JSON Lines, in a fixed order."""
    with open_store(load_settings(), tenant) as store, store.snapshot():
        catalog = catalog_of(store, as_of)
        if what is What.linkset_events:
            documents = exports.events(catalog, LINKSET_UPDATED)
        else:
            documents = getattr(exports, what)(catalog)
        write_json(_as_array(documents) if as_json else (document + b"\n" for document in documents))
