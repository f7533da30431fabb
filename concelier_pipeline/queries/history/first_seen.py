"""Tells when a record first appeared in its source, or that it was already there when the source's history began."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.queries.history.steps import Publications
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import revisions_of
from concelier_pipeline.store.protocol import column_pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import REVISIONS, PublicationRow, RevisionRow


class Appearance(NamedTuple):
    # When readers first saw the record.
    at: str
    # True if the record came with the start of its feed's history. It was then published at `at` or at any time before.
    was_already_there: bool
    feed: str

    @property
    def first_seen_at(self) -> str | None:
        return None if self.was_already_there else self.at


class FirstSeen:
    """Answers for the records that a catalog shows. Make one for each query, since it caches its reads."""

    def __init__(self, catalog: Catalog) -> None:
        self._store = catalog.store
        published = load_state(catalog.store).publications
        self.publications = Publications(catalog.store, catalog.last_publication() if published else None)

    def of(self, records: Collection[str]) -> dict[str, Appearance]:
        """Returns the first appearance of each of these records, by record key. Unpublished records are left out."""
        return {
            row.record: Appearance(publication.at, self.begins_history(row), row.feed)
            for row in revisions_of(self._store, records)
            if row.number == 1 and (publication := self.publications.of_revision(row.cursor))
        }

    def begins_history(self, revision: RevisionRow) -> bool:
        """Tells whether a revision came with its feed's first read of its source, and so has no date of its own."""
        first = self._first_publication(revision.feed, _source_of(revision.record))
        return first == self.publications.of_revision(revision.cursor)

    def beginnings(self) -> dict[tuple[str, str], str]:
        """Returns when each history began, by feed and source. A history that had not yet begun is left out."""
        firsts = ((pair, self._first_publication(*pair)) for pair in self._first_cursors)
        return {pair: publication.at for pair, publication in firsts if publication}

    def _first_publication(self, feed: str, source: str) -> PublicationRow | None:
        if is_repository(feed):
            # A source that enters a repository in a later commit has that commit's date.
            first = min(cursor for (of_feed, _), cursor in self._first_cursors.items() if of_feed == feed)
        else:
            first = self._first_cursors[feed, source]
        return self.publications.of_revision(first)

    @cached_property
    def _first_cursors(self) -> dict[tuple[str, str], int]:
        """Returns the cursor of the first revision, by feed and source.

        The source is part of the key because all plain paths are one feed, and each source may join it on another day.
        """
        first: dict[tuple[str, str], int] = {}
        for page in column_pages(self._store, REVISIONS, ("cursor", "feed", "record")):
            for cursor, feed, record in page:
                first.setdefault((feed, _source_of(record)), cursor)
        return first


def _source_of(record: str) -> str:
    return record.partition(":")[0]
