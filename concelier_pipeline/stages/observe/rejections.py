"""The life of a rejection: opened when input cannot be read, then settled by a later read or dismissed by a person."""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.origins import lies_within
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.packing import compress, decompress
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, get
from concelier_pipeline.store.state import Intake, unreadable
from concelier_pipeline.store.tables import (
    ARRIVALS,
    DISMISSED,
    OBSERVATIONS,
    OPEN,
    REJECTIONS,
    SETTLED,
    UPSTREAM,
    ArrivalRow,
    RejectionRow,
)

# In place of a name, it dismisses every open rejection.
ALL = "*"


def record_rejections(store: Store, intake: Intake, rows: list[RejectionRow], files_read: Collection[str] = ()) -> None:
    """A file that is read again settles its earlier rejections."""
    unsettled = OneOf("open", [OPEN]), OneOf("file", files_read)
    if not rows and not store.count(REJECTIONS, *unsettled):
        return
    with store.transaction():
        settled = [replace(row, open=SETTLED) for row in store.find(REJECTIONS, *unsettled) if row.intake != intake.id]
        same = OneOf("id", [row.id for row in rows]), OneOf("open", [DISMISSED])
        dismissed = {rejection_id for (rejection_id,) in store.select(REJECTIONS, ["id"], *same)}
        # The same bytes stay dismissed. If the file could not even be read, this may be a new fault, so it reopens.
        rows = [replace(row, open=DISMISSED) if row.id in dismissed and decompress(row.data) else row for row in rows]
        store.put(REJECTIONS, [*settled, *rows])


def close_rejections(store: Store, ids: Collection[str], outcome: int) -> None:
    # Rows hold whole files.
    for batch in batched(sorted(ids), 20):
        store.put(REJECTIONS, [replace(row, open=outcome) for row in get(store, REJECTIONS, batch).values()])


def _reject(store: Store, intake: Intake, rows: list[RejectionRow], report: Observed) -> None:
    record_rejections(store, intake, rows)
    report.reject(rows)
    for row in rows:
        if snapshot := intake.snapshots.get(row.feed):
            snapshot.include(unreadable([row.name]))


def reject_arrivals(store: Store, intake: Intake, refused: Sequence[tuple[ArrivalRow, str]], report: Observed) -> None:
    """For records that were read, but must not become current. Each comes with its cause."""
    for batch in batched(refused, PAGE_SIZE):
        ids = [arrival.observation_id for arrival, _ in batch]
        observations, upstream = get(store, OBSERVATIONS, ids), get(store, UPSTREAM, ids)
        rows = []
        for arrival, cause in batch:
            row = observations[arrival.observation_id]
            file = arrival.origin or row.origin
            rows.append(
                RejectionRow(
                    id=row.id,
                    file=file,
                    name=file,
                    cause=cause,
                    source=row.source,
                    feed=arrival.feed,
                    source_override=row.source,
                    at=intake.began_at,
                    intake=intake.id,
                    open=OPEN,
                    data=upstream[row.id].data,
                )
            )
        with store.transaction():
            _reject(store, intake, rows, report)
            store.delete(ARRIVALS, OneOf("key", [arrival.key for arrival, _ in batch]))
        report.read -= len(batch)


def reject_containers_without_advisories(store: Store, intake: Intake, report: Observed) -> None:
    """If every file in a named folder or archive was skipped, the user most likely named the wrong one."""
    rows = []
    for path, found in sorted(intake.containers.items()):
        if found.skipped and not found.has_advisories:
            cause = f"it holds no advisory; files skipped: {found.skipped:,}, such as {found.example}"
            rejection_id = sha256_hex(f"{found.feed}\t{path}".encode())[:24]
            rows.append(
                RejectionRow(
                    id=rejection_id,
                    file=path,
                    name=path,
                    cause=cause,
                    source=None,
                    feed=found.feed,
                    source_override=None,
                    at=intake.began_at,
                    intake=intake.id,
                    open=OPEN,
                    data=compress(b""),
                )
            )
    _reject(store, intake, rows, report)


def dismiss_rejections(store: Store, names: Sequence[str]) -> int:
    """Each name is that of a rejection, or of the file, folder or archive that holds some. Gives their number."""
    rejections = store.select(REJECTIONS, ("id", "file", "name"), OneOf("open", [OPEN]))
    ids: set[str] = set()
    for asked in names:
        # A feed's files have names that are no paths.
        spellings = {asked.rstrip("/"), path_text(Path(asked).absolute())}
        found = {
            rejection_id
            for rejection_id, file, name in rejections
            if asked == ALL or name in spellings or any(lies_within(file, spelling) for spelling in spellings)
        }
        if not asked or (not found and asked != ALL):
            raise NotFoundError(f"no open rejection is named {asked!r}; see `concelier status --tenant {store.tenant}`")
        ids |= found
    close_rejections(store, ids, DISMISSED)
    return len(ids)
