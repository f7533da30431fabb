"""Reads a watch's SBOM and VEX documents from the store, as the user gave them."""

from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError, require_undamaged, statements_in_force
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.packing import DamagedError, decompress
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.tables import WATCHES, WatchRow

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
        raise NotFoundError(f"nothing named {shortened(name)!r} is watched; `concelier watch list` has the names")
    return row


def stored_sbom(row: WatchRow) -> bytes:
    try:
        return decompress(row.sbom)
    except DamagedError:
        advice = f"`concelier watch add {row.name} FILE` replaces it."
        raise DamagedWatchError(f"the SBOM of the watch {row.name} is damaged. {advice}") from None


def damage_of(store: Store, row: WatchRow) -> str | None:
    try:
        stored_sbom(row)
        require_undamaged(store, row.name)
    except DamagedWatchError as error:
        return str(error)
    return None


def watch_vex(store: Store, row: WatchRow, until: str | None = None) -> Vex:
    """Returns a watch's judgments as a match takes them: those of the present, or those of the time `until`."""
    return Vex(statements_in_force(store, row.name, until), row.product or None)


def watch_sbom(row: WatchRow) -> Sbom:
    return read_sbom(stored_sbom(row), f"the SBOM of {row.name}")


def read_watch(store: Store, row: WatchRow) -> Watch:
    return Watch(row, watch_sbom(row), watch_vex(store, row))


def match_watch(store: Store, settings: Settings, name: str, most_bytes: int | None = None) -> MatchReport:
    """Matches the watch's SBOM now, so that the answer does not have to wait for a run."""
    watch = read_watch(store, watch_row(store, name))
    return match(catalog_of(store), settings, sboms=[watch.sbom], most_bytes=most_bytes, vex=watch.vex)
