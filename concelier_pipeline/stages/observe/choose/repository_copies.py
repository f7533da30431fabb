"""Applies a batch of arrivals and departures to the files of git repositories."""

from collections import defaultdict
from typing import NamedTuple

from concelier_pipeline.linking.current_copy import Copy
from concelier_pipeline.stages.observe.choose.stored_copies import stored_copies
from concelier_pipeline.stages.observe.remove.departures import repository_file_row
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import DEPARTED, REPOSITORY_FILES, ArrivalRow, RepositoryFileRow


class RepositoryCopies(NamedTuple):
    # By record and feed, the copy that the repository has now. It is None if no file there has the record any more.
    copies: dict[str, dict[str, Copy | None]]
    added: list[RepositoryFileRow]
    deleted: list[str]

    def record(self, store: Store) -> None:
        if self.copies:
            store.delete(REPOSITORY_FILES, OneOf("key", self.deleted))
            store.put(REPOSITORY_FILES, self.added)


def repository_copies(store: Store, arrivals: list[ArrivalRow]) -> RepositoryCopies:
    """Looks at every file that has one of these records, since a record can be in several files of a repository."""
    if not arrivals:
        return RepositoryCopies({}, [], [])
    added = [repository_file_row(arrival) for arrival in arrivals if arrival.status != DEPARTED]
    deleted = {repository_file_row(arrival).key for arrival in arrivals if arrival.status == DEPARTED}
    stored_rows = store.find(REPOSITORY_FILES, OneOf("record", {arrival.record for arrival in arrivals}))
    rows = [*(row for row in stored_rows if row.key not in deleted), *added]
    stored = stored_copies(store, OneOf("id", {row.observation_id for row in rows}))
    held = defaultdict(list)
    for row in rows:
        feed = row.file.partition("/")[0]
        if row.observation_id in stored:
            held[row.record, feed].append(stored[row.observation_id].from_feed(feed))
    copies: dict[str, dict[str, Copy | None]] = defaultdict(dict)
    for arrival in arrivals:
        copies[arrival.record][arrival.feed] = max(held[arrival.record, arrival.feed], default=None)
    return RepositoryCopies(dict(copies), added, sorted(deleted))
