"""Tells under which OSV id each record is served, and since when, from the revision log and the publications.

A mirror's readers fetch only what is dated after their last visit. So a record is dated by the moment at which the
tenant published it, as OSV.dev does, and an id that falls out of use has to be announced as withdrawn.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from concelier_pipeline.formats.osv_output.shape import ID_STARTS
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import revisions_of, unpack_node
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, PUBLICATIONS, RevisionRow


class IdUse(NamedTuple):
    """Describes a period during which one observation was served under one OSV id."""

    osv_id: str
    observation_id: str
    since: str
    # The end of the period. It is None while the observation is still served under the id.
    until: str | None = None


def id_uses(catalog: Catalog, advisory_ids: Collection[str]) -> list[IdUse]:
    """Returns every use of an OSV id by a record with one of these advisory ids, up to the catalog's moment.

    The uses of each advisory id are listed oldest first.
    """
    wanted = set(advisory_ids)
    tagged = catalog.store.select(OBSERVATIONS, ["node"], OneOf("tags", {tags.name(fold(name)) for name in wanted}))
    records = {node.record for (packed,) in tagged if (node := unpack_node(packed)).advisory_id in wanted}
    revisions = [row for row in revisions_of(catalog.store, records) if row.cursor <= catalog.revision]
    published_at = _publication_times(catalog.store, revisions)
    by_advisory_id = defaultdict(list)
    for row in revisions:
        by_advisory_id[row.record.partition(":")[2]].append(row)
    return [use for name, log in by_advisory_id.items() for use in _uses(name, log, published_at)]


def _publication_times(store: Store, revisions: Iterable[RevisionRow]) -> dict[int, str]:
    """Maps each revision's cursor to the time at which readers first saw it. The revisions must be in order."""
    times, through, at = {}, 0, ""
    for row in revisions:
        if row.cursor > through:
            later = Compare("revision", ">=", row.cursor)
            [(through, at)] = store.select(
                PUBLICATIONS, ("revision", "at"), later, order=["revision", "number"], limit=1
            )
        times[row.cursor] = at
    return times


def _uses(advisory_id: str, log: list[RevisionRow], published_at: dict[int, str]) -> list[IdUse]:
    """Returns the uses of OSV ids by the records with one advisory id.

    Several sources may publish under that id, so one record's arrival or removal can change another record's OSV id.
    """
    by_source: dict[str, str] = {}
    ended: list[IdUse] = []
    open_since: dict[tuple[str, str], str] = {}
    for at, rows in groupby(log, lambda row: published_at[row.cursor]):
        for row in rows:
            source = row.record.partition(":")[0]
            by_source[source] = row.observation_id
            if row.change == "removed":
                del by_source[source]
        current = [(_osv_id(advisory_id, source, by_source), by_source[source]) for source in by_source]
        ended += [IdUse(*use, since, at) for use, since in open_since.items() if use not in current]
        open_since = {use: open_since.get(use, at) for use in current}
    return [*ended, *(IdUse(*use, since) for use, since in open_since.items())]


def _osv_id(advisory_id: str, source: str, all_sources: Collection[str]) -> str:
    """Returns the OSV id of one source's record. The result is also used as a file name and in the path of a URL.

    If several sources use the advisory id, one keeps it, and the others get the prefix `x_SOURCE-`.
    """
    usual = ("osv", "cve") if is_cve(advisory_id) else (advisory_id.partition("-")[0].lower(),)
    holder = min(all_sources, key=lambda other: ((*usual, other).index(other), other == "kev", other))
    name = quote(advisory_id, safe=":")
    if source != holder:
        return f"x_{source}-{name}"
    return name if name.startswith(ID_STARTS) else f"x_{name}"
