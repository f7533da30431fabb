"""Keys and reads the two logs of a watch: what people changed, and which finding events each run wrote for it."""

from collections.abc import Iterable

import msgspec

from concelier_pipeline.model.event import FINDING_UPDATED, Event
from concelier_pipeline.store.packing import DamagedError, compress, decompress
from concelier_pipeline.store.protocol import Compare, OneOf, Store, starting_with
from concelier_pipeline.store.tables import (
    EVENTS,
    MATCHED_WATCHES,
    WATCH_LOG,
    WATCH_UPDATES,
    WATCHES,
    WatchLogRow,
    WatchRow,
    WatchUpdateRow,
)

_WITHOUT_DATA = WATCH_LOG.columns[:-1]


def entry_key(watch: str, number: int) -> str:
    return f"{watch}\t{number:09}"


def log_entries(store: Store, watch: str, until: str | None = None, limit: int | None = None) -> list[WatchLogRow]:
    """Returns a watch's entries without their SBOMs, newest first. With `until`, only those made by that time."""
    where = *starting_with("key", f"{watch}\t"), *([Compare("at", "<=", until)] if until else [])
    return [WatchLogRow(*row) for row in store.select(WATCH_LOG, _WITHOUT_DATA, *where, order=["-key"], limit=limit)]


def last_entry(store: Store, watch: str, until: str | None = None) -> WatchLogRow | None:
    return next(iter(log_entries(store, watch, until, limit=1)), None)


def entry_numbered(store: Store, watch: str, number: int) -> WatchLogRow | None:
    found = store.select(WATCH_LOG, _WITHOUT_DATA, OneOf("key", [entry_key(watch, number)]))
    return WatchLogRow(*found[0]) if found else None


def update_after_change(watch: str, change: int, run_id: str, at: str) -> WatchUpdateRow:
    """Returns the note that a run has matched a watch as it was after this entry of its log."""
    return WatchUpdateRow(f"{watch}\tchange {change}", run_id, at, change=change)


def updates_of_events(events: Iterable[Event]) -> list[WatchUpdateRow]:
    """Returns a row for each group of finding events that were written together for one watch."""
    spans: dict[tuple[str, str, str], tuple[int, int]] = {}
    for event in events:
        stamp = _decode_stamp(event.body)
        group = event.source, stamp.trace.run_id, stamp.occurred_at
        first, last = spans.get(group, (event.cursor, event.cursor))
        spans[group] = min(first, event.cursor), max(last, event.cursor)
    return [
        WatchUpdateRow(f"{watch}\tevent {first}", run_id, at, first_event=first, last_event=last)
        for (watch, run_id, at), (first, last) in spans.items()
    ]


class _EventRun(msgspec.Struct):
    run_id: str


class _EventStamp(msgspec.Struct):
    occurred_at: str
    trace: _EventRun


_decode_stamp = msgspec.json.Decoder(_EventStamp).decode


def start_watch_logs(store: Store) -> None:
    """Starts the logs of the watches of format 5, which kept only the latest SBOM. Damaged rows are left out."""
    for page in store.inspect(WATCHES):
        for found in page:
            if not (found.damaged or found.row.removed):
                start_log(store, found.row)
    events = (found.row for page in store.inspect(EVENTS[FINDING_UPDATED]) for found in page if not found.damaged)
    store.add(WATCH_UPDATES, updates_of_events(filter(_has_stamp, events)))


def start_log(store: Store, row: WatchRow) -> None:
    """Makes a watch's present SBOM its first entry. The entry gets the time of the watch's last change of any kind."""
    try:
        sbom = decompress(row.sbom)
    except DamagedError:
        sbom = b""
    summary = "The history starts with this SBOM. Who gave it, and its file name, were not recorded."
    entry = WatchLogRow(entry_key(row.name, 1), row.at, "", "added", summary, 1, row.product, data=compress(sbom))
    with store.transaction():
        store.add(WATCH_LOG, [entry])
        if store.count(MATCHED_WATCHES, OneOf("name", [row.name]), OneOf("version", [row.version])):
            store.add(WATCH_UPDATES, [update_after_change(row.name, 1, "", row.at)])


def _has_stamp(event: Event) -> bool:
    """Tells whether an event can be read. Format 5 had no checksums, so the store may not have noticed its damage."""
    try:
        return bool(_decode_stamp(event.body))
    except ValueError:
        return False
