"""Reads the log of a tenant's links, unlinks and refusals."""

from collections.abc import Collection
from typing import NamedTuple

from concelier_pipeline.model import tags
from concelier_pipeline.model.curation import MembershipEdit
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import revisions_of, unpack_node
from concelier_pipeline.store.packing import unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS


class LoggedEdit(NamedTuple):
    """Holds one revision of an edit. The revision makes the edit, withdraws it, or makes it again."""

    cursor: int
    edit: MembershipEdit


def edit_log(catalog: Catalog, names: Collection[str] | None = None) -> list[LoggedEdit]:
    """Returns the published revisions, oldest first. With `names`, only of the edits that name one of these ids."""
    wanted = [tags.MEMBERSHIP_EDIT] if names is None else list(map(tags.edited_id, names))
    if not (copies := catalog.store.select(OBSERVATIONS, ("id", "node", "derived"), OneOf("tags", wanted))):
        return []
    edits = {observation_id: unpack_observation(derived).curated for observation_id, _, derived in copies}
    log = revisions_of(catalog.store, {unpack_node(node).record for _, node, _ in copies})
    return [
        LoggedEdit(row.cursor, edit)
        for row in log
        if row.cursor <= catalog.revision and isinstance(edit := edits.get(row.observation_id), MembershipEdit)
    ]


def standing_edits(catalog: Catalog, names: Collection[str]) -> list[MembershipEdit]:
    """Returns the edits that name one of these folded ids and are not withdrawn."""
    latest = {edit.record_id: edit for _, edit in edit_log(catalog, names)}
    return [edit for edit in latest.values() if not edit.is_withdrawn]
