"""Brings a store of an earlier format up to the current format.

New tables, columns and indexes need no code: they are added from `tables.py`. A conversion is only for a column whose
default is not good enough. Data that is derived from upstream records needs no conversion, since a run derives it
again.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.problems import ProblemKind
from concelier_pipeline.model.progress import notify, report_progress
from concelier_pipeline.model.times import now
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import FORMAT_VERSION, OneOf, Store, get_one, pages, starting_with, write_lease
from concelier_pipeline.store.state import FEED_PREFIX, STATE_KEY, editing_document, load_document
from concelier_pipeline.store.tables import CARRIERS, DOCUMENTS, OBSERVATIONS, OPEN, PATHS_FEED, PROBLEMS, ProblemRow
from concelier_pipeline.store.watch_log import start_watch_logs

_UPGRADE_KEY = "upgrade"


def _give_carriers_their_origin(store: Store) -> None:
    """Fills in each carrier's origin. Format 1 stored a record's file only with the observation's first arrival."""
    done = 0
    for page in pages(store, CARRIERS, *starting_with("key", f"{PATHS_FEED}\t")):
        lacking = [carrier for carrier in page if not carrier.origin]
        copies = OneOf("id", [carrier.observation_id for carrier in lacking])
        arrivals = store.select(OBSERVATIONS, ("id", "feed", "origin"), copies)
        origins = {observation_id: origin for observation_id, feed, origin in arrivals if feed == PATHS_FEED}
        store.put(CARRIERS, [replace(carrier, origin=origins.get(carrier.observation_id, "")) for carrier in lacking])
        done += len(page)
        report_progress("Migrating the store", done)


def _gather_input_problems(store: Store) -> None:
    """Moves unfetched files, held snapshots and an unfinished snapshot's gaps to the table of problems.

    Format 5 kept them in separate documents.
    """
    rows = []
    for feed, fetched in _documents(store, "fetch/"):
        rows += [_problem("unfetched", feed, name, cause) for name, cause in fetched.get("set_aside", {}).items()]
    for feed, known in _documents(store, FEED_PREFIX):
        rows += [_problem("held", feed, feed, known["held"])] if known.get("held") else []
    for _, state in _documents(store, STATE_KEY):
        intake = state.get("intake") or {}
        for feed, snapshot in intake.get("snapshots", {}).items():
            if any(map(snapshot.get, ("unreadable", "spared", "blank_files"))):
                cause = "a run of an earlier release was killed before it had applied this snapshot"
                rows.append(replace(_problem("skipped", feed, feed, cause), intake=intake["id"]))
    store.add(PROBLEMS, rows)


def _documents(store: Store, prefix: str) -> list[tuple[str, dict[str, Any]]]:
    rows = store.find(DOCUMENTS, *starting_with("key", prefix))
    return [(row.key.removeprefix(prefix), msgspec.json.decode(row.value)) for row in rows]


def _problem(kind: ProblemKind, feed: str, name: str, cause: str) -> ProblemRow:
    problem_id = sha256_hex(f"{feed}\t{None}\t{name}\t".encode())[:24]
    return ProblemRow(problem_id, name, name, cause, None, feed, None, now(), "", OPEN, compress(b""), kind)


# The conversions in order, each with the format that it leads to.
# A killed migration starts over, so each conversion must be safe to run on its own result.
_CONVERSIONS: tuple[tuple[int, Callable[[Store], None]], ...] = (
    (2, _give_carriers_their_origin),
    (6, _gather_input_problems),
    (6, start_watch_logs),
)


def convert_rows(store: Store, written_in_format: int) -> None:
    """Converts rows that an earlier release wrote, either in this store or in the store that a dump was made from."""
    for version, convert in _CONVERSIONS:
        if version > written_in_format:
            convert(store)


class _Upgrade(Struct):
    """Marks an upgrade. The document exists from the migration until a run has published the whole tenant again."""

    # The format whose rows still have to be converted, or 0 once they are converted.
    unconverted_format: int = 0


def migrate(store: Store, wait_seconds: float) -> None:
    """Locks earlier releases out, and then converts the rows. The next writer finishes a migration that was killed."""
    if store.format_version == FORMAT_VERSION and not _upgrade(store).unconverted_format:
        return
    with write_lease(store, wait_seconds):
        if store.format_version < FORMAT_VERSION:
            notify(f"Migrating tenant {store.tenant!r} from store format {store.format_version} to {FORMAT_VERSION}.")
            store.extend_tables()
            with editing_document(store, _UPGRADE_KEY, _Upgrade) as upgrade:
                upgrade.unconverted_format = upgrade.unconverted_format or store.format_version
            store.mark_migrated()
        if unconverted_format := _upgrade(store).unconverted_format:
            convert_rows(store, unconverted_format)
            with editing_document(store, _UPGRADE_KEY, _Upgrade) as upgrade:
                upgrade.unconverted_format = 0


def _upgrade(store: Store) -> _Upgrade:
    return load_document(store, _UPGRADE_KEY, _Upgrade)


def is_upgrading(store: Store) -> bool:
    return get_one(store, DOCUMENTS, _UPGRADE_KEY) is not None


def finish_upgrade(store: Store) -> None:
    """Opens the tenant to readers. Call it once the linksets that this release has built are published."""
    store.delete(DOCUMENTS, OneOf("key", [_UPGRADE_KEY]))
