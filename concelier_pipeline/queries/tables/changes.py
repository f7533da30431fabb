"""Builds the table of changes, which has a row for each field that a revision of a record changed."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.shapes import Time
from concelier_pipeline.packages.identity.package import normalised_name
from concelier_pipeline.queries.history.differences import differences, record_versions
from concelier_pipeline.queries.history.entries import EditKind
from concelier_pipeline.queries.history.first_seen import FirstSeen
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.readiness import require_first_run_finished
from concelier_pipeline.store.protocol import Compare, pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import REVISIONS

# Each revision needs two copies of its record in memory, and a CSAF document can take megabytes.
_REVISIONS_AT_ONCE = 50


class ChangeLine(NamedTuple):
    at: Time
    source: str
    advisory_id: str
    revision: int
    field: str
    kind: EditKind
    about: str | None
    package: str | None
    before: Words
    after: Words
    observation_id: str
    supersedes: str
    run_id: str


def change_lines(catalog: Catalog) -> Iterator[ChangeLine]:
    """Yields the changes that were published by the catalog's moment, oldest first."""
    store, publications = catalog.store, FirstSeen(catalog).publications
    require_first_run_finished(store, load_state(store))
    log = (row for page in pages(store, REVISIONS, Compare("cursor", "<=", catalog.revision)) for row in page)
    edits = ((row, row.supersedes) for row in log if row.supersedes)
    for batch in batched(edits, _REVISIONS_AT_ONCE):
        copies = record_versions(store, {copy for row, old in batch for copy in (old, row.observation_id)})
        for row, old in batch:
            if not (publication := publications.of_revision(row.cursor)):
                return
            source, _, advisory_id = row.record.partition(":")
            for difference in differences(copies[old], copies[row.observation_id]):
                yield ChangeLine(
                    at=publication.at,
                    source=source,
                    advisory_id=advisory_id,
                    revision=row.number,
                    field=difference.field,
                    kind=difference.kind,
                    about=difference.about,
                    package=normalised_name(difference.package) if difference.package else None,
                    before=difference.before,
                    after=difference.after,
                    observation_id=row.observation_id,
                    supersedes=old,
                    run_id=publication.run_id,
                )
