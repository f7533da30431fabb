"""Reads from the store what `linking.current_copy` needs.

That is a record's copies, and the revisions that no take-back has undone.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from concelier_pipeline.linking.current_copy import Copy, copy_of
from concelier_pipeline.snapshot.view import revisions_of
from concelier_pipeline.store.protocol import Condition, Store
from concelier_pipeline.store.tables import OBSERVATIONS, TAKEN_BACK, RevisionRow


class StoredCopy(NamedTuple):
    """Holds some columns of an observation. `ingested_at`, `feed` and `run_id` tell of its first arrival."""

    id: str
    source: str
    advisory_id: str
    content_hash: str
    status: str
    modified_at: str | None
    stub: int
    ingested_at: str
    feed: str
    run_id: str

    def from_feed(self, feed: str) -> Copy:
        return copy_of(self.id, self.content_hash, self.status, self.modified_at, self.stub, self.ingested_at, feed)


def stored_copies(store: Store, condition: Condition) -> dict[str, StoredCopy]:
    return {row[0]: StoredCopy(*row) for row in store.select(OBSERVATIONS, StoredCopy._fields, condition)}


def logs_of(store: Store, records: Collection[str]) -> dict[str, list[RevisionRow]]:
    """Returns each record's revisions in order. A record that has none is left out."""
    logs = defaultdict(list)
    for row in revisions_of(store, records):
        logs[row.record].append(row)
    return dict(logs)


def id_after(row: RevisionRow) -> str | None:
    return None if row.change == "removed" else row.observation_id


def standing_revisions(log: list[RevisionRow]) -> list[RevisionRow]:
    """Returns one record's log without the revisions that a take-back has undone."""
    standing: list[RevisionRow] = []
    for row in log:
        same = [
            at for at, earlier in enumerate(standing) if row.feed == TAKEN_BACK and id_after(earlier) == id_after(row)
        ]
        if same:
            del standing[same[-1] + 1 :]
        else:
            standing.append(row)
    return standing


def ever_current(standing: list[RevisionRow]) -> set[str]:
    """Returns the ids of the copies that have been current. A take-back of the whole record clears this history."""
    ids: set[str] = set()
    for row in standing:
        if row.feed == TAKEN_BACK and row.change == "removed":
            ids.clear()
        else:
            ids.add(row.observation_id)
    return ids
