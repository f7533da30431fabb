"""Builds the `advisory.linkset.updated` event, which says how a linkset differs from its last published version."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from concelier_pipeline.model.backfill import is_backfilled
from concelier_pipeline.model.event import LINKSET_UPDATED, Event, with_event_id
from concelier_pipeline.model.ids import fold, linkset_id, record_key
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import pack, unpack
from concelier_pipeline.store.tables import LinksetRow

# Lists are cut to this length, so that every event fits a broker. `trace.truncated` tells that a list was longer.
MOST_LISTED = 1000

# Maps each record to its linksets, which are given as a map from key to id.
LinksetsByRecord = Mapping[str, Mapping[str, str]]


class _MemberIds(msgspec.Struct, rename="camel", gc=False):
    observation_id: str
    source: str
    advisory_id: str


class _Reason(msgspec.Struct, gc=False):
    reason: str


class Announced(msgspec.Struct, rename="camel", gc=False):
    """Holds the fields of a linkset that an event needs. Every release has stored them, so any body decodes."""

    advisory_id: str
    source: str
    members: list[_MemberIds]
    conflicts: list[_Reason]


_decode_announced = msgspec.json.Decoder(Announced).decode


def announced_part(row: LinksetRow) -> Announced:
    return unpack(_decode_announced, row.body)


def _only_in(linkset: Announced | None, other: Announced | None) -> list[_MemberIds]:
    others = {member.observation_id for member in other.members} if other else ()
    return [member for member in linkset.members if member.observation_id not in others] if linkset else []


def _linksets_of(view: View, records: Collection[str]) -> LinksetsByRecord:
    nodes = view.nodes_of(records)
    linkset_ids = view.graph.linkset_ids(nodes)
    return {node.record: {fold(linkset): linkset for linkset in linkset_ids[node.observation_id]} for node in nodes}


def _vacated(there: LinksetsByRecord, here: LinksetsByRecord) -> dict[str, list[str]]:
    """Returns, by record, the first few linksets that contain the record in `there` and not in `here`."""
    return {
        record: sorted(linkset for key, linkset in linkset_ids.items() if key not in here.get(record, ()))[
            : MOST_LISTED + 1
        ]
        for record, linkset_ids in there.items()
    }


def _moves(
    key: str, members: Iterable[_MemberIds], there: LinksetsByRecord, vacated: Mapping[str, list[str]]
) -> list[str]:
    records = (record_key(member.source, member.advisory_id) for member in members)
    # A revised member is both added and removed, but has not moved.
    return sorted(
        {linkset for record in records if key not in there.get(record, ()) for linkset in vacated.get(record, ())}
    )


def _listed(members: list[_MemberIds]) -> list[dict[str, str]]:
    return [{"observation_id": m.observation_id, "source": m.source, "advisory_id": m.advisory_id} for m in members]


def describe_changes(
    versions: Mapping[str, tuple[Announced | None, Announced | None]], before: View, after: View
) -> dict[str, bytes]:
    """Compares each old linkset with its new version.

    Returns, by key, the fields of the event that are known before the linkset is published.
    """
    member_changes = {key: (_only_in(new, old), _only_in(old, new)) for key, (old, new) in versions.items()}
    movers = {
        record_key(m.source, m.advisory_id) for added, removed in member_changes.values() for m in added + removed
    }
    was = _linksets_of(before, movers)
    now = _linksets_of(after, was)
    left, joined = _vacated(was, now), _vacated(now, was)
    changes = {}
    for key, (old, new) in versions.items():
        if not (latest := new or old):
            continue
        added, removed = member_changes[key]
        had, has = ({conflict.reason for conflict in linkset.conflicts} if linkset else set() for linkset in (old, new))
        lists: dict[str, list[Any]] = {
            "members_added": _listed(added),
            "members_removed": _listed(removed),
            "conflicts_opened": sorted(has - had),
            "conflicts_closed": sorted(had - has),
            "came_from": _moves(key, added, was, left) if was else [],
            "went_to": _moves(key, removed, now, joined) if was else [],
        }
        truncated = max(map(len, lists.values())) > MOST_LISTED
        changes[key] = pack(
            {
                "advisory_id": latest.advisory_id,
                "source": latest.source,
                "change": "removed" if not new else "updated" if old else "created",
                **({name: items[:MOST_LISTED] for name, items in lists.items()} if truncated else lists),
                "trace": {"truncated": truncated},
            }
        )
    return changes


def linkset_event(
    tenant: str, key: str, change: bytes, content_hash: str | None, cursor: int, at: str, run_id: str
) -> Event:
    envelope: dict[str, Any] = msgspec.msgpack.decode(change)
    subject_id = linkset_id(tenant, key)
    envelope.update(event_type=LINKSET_UPDATED, tenant_id=tenant, linkset_id=subject_id, occurred_at=at)
    envelope["trace"].update(sequence=cursor, run_id=run_id, content_hash=content_hash)
    if is_backfilled(run_id):
        envelope["trace"]["backfilled"] = True
    event_id, body = with_event_id(envelope, subject_id)
    return Event(cursor, event_id, key, envelope["source"], envelope["advisory_id"], body)
