"""Finds what a mirror's readers may still hold from earlier exports, so that their copies can be replaced."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from concelier_pipeline.formats.osv_output.writer import as_removed, folders_of, is_served
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.batches import batched
from concelier_pipeline.queries.osv.ids import id_uses
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import each_observation
from concelier_pipeline.store.protocol import Compare, column_pages
from concelier_pipeline.store.tables import REVISIONS

_IDS_AT_ONCE = 200


class FormerRecord(NamedTuple):
    osv_id: str
    # The mirror's folders that held an earlier copy.
    folders: set[str]
    # The withdrawn record that replaces the earlier copy, if no record is served under the id any more.
    removal: Json | None


def former_records(catalog: Catalog, advisory_ids: Collection[str]) -> list[FormerRecord]:
    """Returns each OSV id under which a record with one of these ids once had a copy that is no longer current."""
    uses = id_uses(catalog, advisory_ids)
    changed = {use.osv_id for use in uses if use.until}
    uses = [use for use in uses if use.osv_id in changed]
    observations = each_observation(catalog.store, {use.observation_id for use in uses})
    served = {key: folders_of(observation) for key, observation in observations if is_served(observation)}
    folders: dict[str, set[str]] = defaultdict(set)
    last_ended: dict[str, str | None] = {}
    for use in (use for use in uses if use.observation_id in served):
        folders[use.osv_id] |= served[use.observation_id]
        last_ended[use.osv_id] = use.until
    return [
        FormerRecord(osv_id, folders[osv_id], as_removed(osv_id, until) if until else None)
        for osv_id, until in last_ended.items()
    ]


def all_former_records(catalog: Catalog) -> Iterator[FormerRecord]:
    log = column_pages(catalog.store, REVISIONS, ("cursor", "record"), Compare("cursor", "<=", catalog.revision))
    revisions = Counter(record.partition(":")[2] for page in log for _, record in page)
    for advisory_ids in batched((name for name, count in revisions.items() if count > 1), _IDS_AT_ONCE):
        yield from former_records(catalog, advisory_ids)
