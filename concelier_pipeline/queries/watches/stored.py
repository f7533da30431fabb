"""Reads a watch's SBOM and VEX documents from the store, as the user gave them."""

from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.text import printable
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.packing import DamagedError, decompress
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


class DamagedWatchError(DamagedError):
    """Reports a damaged watch. Only the user can mend it, by giving its files again. The argument says how."""

    @property
    def lines(self) -> list[str]:
        return [printable(self.args[0])]


def stored_vex(store: Store, watch: str) -> dict[str, bytes]:
    """Returns the watch's current VEX documents by name, the oldest first. A damaged document is returned empty."""
    latest = {
        name: number for number, name in sorted(store.select(VEX_LOG, ("number", "name"), OneOf("watch", [watch])))
    }
    documents: dict[str, bytes] = {}
    for _, row in sorted(get(store, VEX_LOG, list(latest.values())).items()):
        try:
            documents |= {row.name: data} if (data := decompress(row.data)) else {}
        except DamagedError:
            documents[row.name] = b""
    return documents


def vex_documents(store: Store, watch: str) -> dict[str, bytes]:
    """Returns the watch's current VEX documents. Raises DamagedWatchError if one of them is damaged."""
    documents = stored_vex(store, watch)
    if name := next((name for name, data in documents.items() if not data), None):
        raise DamagedWatchError(
            f"the VEX document {name} of the watch {watch} is damaged. "
            f"`concelier watch vex {watch} {name}` replaces it, or withdraws it with --remove."
        )
    return documents


def stored_sbom(row: WatchRow) -> bytes:
    try:
        return decompress(row.sbom)
    except DamagedError:
        advice = f"`concelier watch add {row.name} FILE` replaces it."
        raise DamagedWatchError(f"the SBOM of the watch {row.name} is damaged. {advice}") from None


def damage_of(store: Store, row: WatchRow) -> str | None:
    try:
        stored_sbom(row)
        vex_documents(store, row.name)
    except DamagedWatchError as error:
        return str(error)
    return None


def read_watch(store: Store, row: WatchRow) -> Watch:
    statements = [
        statement for name, data in vex_documents(store, row.name).items() for statement in read_vex(data, name)
    ]
    return Watch(row, read_sbom(stored_sbom(row), f"the SBOM of {row.name}"), Vex(statements, row.product or None))


def match_watch(store: Store, settings: Settings, name: str, most_bytes: int | None = None) -> MatchReport:
    """Matches the watch's SBOM now, so that the answer does not have to wait for a run."""
    watch = read_watch(store, watch_row(store, name))
    return match(catalog_of(store), settings, sboms=[watch.sbom], most_bytes=most_bytes, vex=watch.vex)
