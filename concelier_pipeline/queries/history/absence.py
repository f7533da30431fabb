"""Explains why an id leads to no flaw at an earlier time."""

from contextlib import suppress
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.queries.history.steps import Publications
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.snapshot.moments import moment_of
from concelier_pipeline.store.protocol import Store


class Absence(NamedTuple):
    # The flaw's id today.
    advisory_id: str
    # The time that was asked about.
    at: str
    # When the tenant first published anything. The tenant knows nothing of the time before.
    history_began_at: str
    # The ids that the flaw had at that time, if it was known then under other ids than the one that was asked for.
    known_as: tuple[str, ...]
    # The flaw's last change before that time and its first change after that time, if it has any.
    changed_before: str | None
    changed_after: str | None


def absence_at(store: Store, asked: str, as_of: str) -> Absence:
    """Describes a flaw that `asked` does not lead to at `as_of`. Raises NotFoundError if it never led to a flaw."""
    found = history(store, asked)
    known_as: set[str] = set()
    try:
        at = moment_of(store, as_of).at
    except NotFoundError:
        at = parse_time(as_of)
    earlier = [entry for entry in found.entries if entry.at <= at]
    with suppress(NotFoundError):
        catalog, names = catalog_of(store, as_of), {fold(entry.advisory_id) for entry in earlier}
        known_as = {advisory_id for name in names for _, advisory_id in catalog.leads_to(name)}
    return Absence(
        advisory_id=found.advisory_id,
        at=at,
        history_began_at=Publications(store, None).numbered(1).at,
        known_as=tuple(sorted(known_as)),
        changed_before=earlier[-1].at if earlier else None,
        changed_after=next((entry.at for entry in found.entries if entry.at > at), None),
    )
