"""Reads a watch's SBOM and VEX documents from the store, as the user gave them."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError, require_undamaged, statements_in_force
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, asked_time, catalog_of
from concelier_pipeline.store.packing import DamagedError, compress, decompress
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.tables import WATCH_LOG, WATCHES, WatchRow
from concelier_pipeline.store.watch_log import entry_key, entry_numbered, last_entry, log_entries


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


def logged_sbom(store: Store, name: str, number: int) -> bytes:
    """Returns the SBOM that this entry of a watch's log brought."""
    row = get_one(store, WATCH_LOG, entry_key(name, number))
    with suppress(DamagedError):
        if row and (data := decompress(row.data)):
            return data
    raise DamagedWatchError(f"the SBOM of change {number} of the watch {name} is damaged, and cannot be read.")


class KeptSbom(NamedTuple):
    file: str
    data: bytes


def kept_sbom(store: Store, name: str, number: int | None = None) -> KeptSbom:
    """Returns the SBOM that was in force after a change, byte for byte. Without `number`, it returns the latest."""
    if not (is_slug(name) and (last := last_entry(store, name))):
        raise NotFoundError(f"nothing named {shortened(name)!r} was ever watched; `concelier watch list` has the names")
    entry = last if number is None else entry_numbered(store, name, number)
    if not (entry and entry.sbom):
        raise NotFoundError(
            f"{name} has no SBOM at change {last.number if number is None else number}; "
            f"`concelier watch history {name}` has the numbers"
        )
    return KeptSbom(entry.file or f"{name}-{entry.sbom}.sbom", logged_sbom(store, name, entry.sbom))


def watch_row_at(catalog: Catalog, name: str) -> WatchRow:
    """Returns a watch as it was at the catalog's moment, even if it has been removed since."""
    store = catalog.store
    if not catalog.moment:
        return watch_row(store, name)
    at = catalog.moment.at
    if not (entry := last_entry(store, name, at) if is_slug(name) else None) or not entry.sbom:
        entries = log_entries(store, name) if is_slug(name) else []
        first = f"; its first kept SBOM is of {entries[-1].at[:19]}Z" if entries and not entry else ""
        raise NotFoundError(f"no SBOM of {shortened(name)!r} was being watched at {at[:19]}Z{first}")
    return WatchRow(name, 0, entry.at, entry.product, 0, compress(logged_sbom(store, name, entry.sbom)))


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


def named_sbom(catalog: Catalog, row: WatchRow) -> Sbom:
    """Returns the SBOM of a row from `watch_row_at`, with the name of its file for a report to show."""
    entry = last_entry(catalog.store, row.name, asked_time(catalog))
    return watch_sbom(row)._replace(file=entry.file if entry and entry.file else None)


def read_watch(store: Store, row: WatchRow) -> Watch:
    return Watch(row, watch_sbom(row), watch_vex(store, row))


def watch_at(catalog: Catalog, name: str) -> Watch:
    """Returns a watch with the SBOM, the product and the judgments that it had at the catalog's moment."""
    row = watch_row_at(catalog, name)
    vex = watch_vex(catalog.store, row, asked_time(catalog))
    return Watch(row, named_sbom(catalog, row), vex)


def match_watch(
    store: Store, settings: Settings, name: str, most_bytes: int | None = None, as_of: str | None = None
) -> MatchReport:
    """Matches the watch's SBOM now, so that the answer does not have to wait for a run.

    With `as_of`, it uses the SBOM, the product, the judgments and the advisories of that time.
    """
    catalog = catalog_of(store, as_of)
    watch = watch_at(catalog, name)
    report = match(catalog, settings, sboms=[watch.sbom], most_bytes=most_bytes, vex=watch.vex)
    return replace(report, watch=name, advisories_at=catalog.last_publication().at)
