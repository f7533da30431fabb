"""Builds the table of observations, with each shown field of `Observation`, and the table of upstream records."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.shapes import Time, shown_fields
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.tables.columns import Columns, Line, Tidy, columns_of
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.stored_records import upstream_records
from concelier_pipeline.store.packing import unpack_observation
from concelier_pipeline.store.tables import ObservationRow

_COLUMNS: Columns = {
    "observation_id": str,
    **{field.name: field.type for field in shown_fields(Observation)},
    "ingested_at": Time,
    "confidence": float,
    "feed": str,
    "content_hash": str,
    "standing": str,
    "revision": int | None,
}


def _lines(catalog: Catalog, pages: Iterable[list[ObservationRow]]) -> Iterator[Line]:
    policy = catalog.policy
    for page in pages:
        standings = exports.standings(catalog, page)
        for row in page:
            observation = unpack_observation(row.derived)
            standing, revisions = standings[row.id]
            stored = {
                "observation_id": row.id,
                "ingested_at": row.ingested_at,
                "confidence": float(policy.confidence_of(row.source, observation.confidence)),
                "feed": row.feed,
                "content_hash": row.content_hash,
                "standing": standing,
                "revision": revisions[-1].number if revisions else None,
            }
            yield tuple([stored[name] if name in stored else getattr(observation, name) for name in _COLUMNS])


class RecordLine(NamedTuple):
    observation_id: str
    source: str
    advisory_id: str
    # The upstream record, as canonical JSON.
    record: str


def record_lines(catalog: Catalog, all_revisions: bool = False) -> Iterator[RecordLine]:
    for page in (exports.stored_observations if all_revisions else exports.current_observations)(catalog):
        upstream = upstream_records(catalog.store, [row.id for row in page])
        for row in page:
            yield RecordLine(row.id, row.source, row.advisory_id, upstream[row.id].decode())


CURRENT = Tidy(_COLUMNS, lambda catalog: _lines(catalog, exports.current_observations(catalog)))
RECORDS = Tidy(columns_of(RecordLine), record_lines)
ALL_REVISIONS = {
    "observations": Tidy(_COLUMNS, lambda catalog: _lines(catalog, exports.stored_observations(catalog))),
    "upstream_records": Tidy(RECORDS.columns, partial(record_lines, all_revisions=True)),
}
