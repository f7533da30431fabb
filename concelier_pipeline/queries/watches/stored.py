"""Watches as people gave them."""

from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import OneOf, Store, get, get_one
from concelier_pipeline.store.tables import VEX_LOG, WATCHES, WatchRow

COUNTER_KEY = "watches"


class WatchCounter(Struct):
    version: int = 0


class Watch(NamedTuple):
    row: WatchRow
    sbom: Sbom
    vex: Vex


def watch_row(store: Store, name: str) -> WatchRow:
    row = get_one(store, WATCHES, name) if is_slug(name) else None
    if not row or row.removed:
        raise NotFoundError(f"nothing named {name[:100]!r} is watched; `concelier watch list` has the names")
    return row


def vex_documents(store: Store, watch: str) -> dict[str, bytes]:
    """By name, those that count now, the oldest first."""
    latest = {
        name: number for number, name in sorted(store.select(VEX_LOG, ("number", "name"), OneOf("watch", [watch])))
    }
    rows = sorted(get(store, VEX_LOG, list(latest.values())).items())
    return {row.name: data for _, row in rows if (data := decompress(row.data))}


def read_watch(store: Store, row: WatchRow) -> Watch:
    statements = [one for name, data in vex_documents(store, row.name).items() for one in read_vex(data, name)]
    return Watch(row, read_sbom(decompress(row.sbom), f"the SBOM of {row.name}"), Vex(statements, row.product or None))


def match_watch(store: Store, settings: Settings, name: str, most_bytes: int | None = None) -> MatchReport:
    """Afresh, so it does not wait for a run."""
    watch = read_watch(store, watch_row(store, name))
    return match(catalog_of(store), settings, sboms=[watch.sbom], most_bytes=most_bytes, vex=watch.vex)
