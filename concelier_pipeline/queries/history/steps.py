"""Reads the published events of one linkset, and of the linksets that it absorbed."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.linking.build import Built, build
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import EVENTS, PUBLICATIONS, PublicationRow


class Publications:
    """Finds the publication that a cursor belongs to. Binary search works, since both logs only grow."""

    def __init__(self, store: Store, until: PublicationRow | None) -> None:
        self._store = store
        self._numbers = range(1, 1 + (until.number if until else load_state(store).publications))
        self._rows: dict[int, PublicationRow] = {}

    def numbered(self, number: int) -> PublicationRow:
        if number not in self._rows:
            self._rows |= get(self._store, PUBLICATIONS, [number])
        return self._rows[number]

    def of_revision(self, cursor: int) -> PublicationRow | None:
        return self._first(cursor, lambda row: row.revision)

    def of_linkset_event(self, cursor: int) -> PublicationRow | None:
        return self._first(cursor, lambda row: row.linkset_events)

    def _first(self, cursor: int, reach: Callable[[PublicationRow], int]) -> PublicationRow | None:
        number = 1 + bisect_left(self._numbers, cursor, key=lambda number: reach(self.numbered(number)))
        return self.numbered(number) if number in self._numbers else None


class EventMember(Struct, frozen=True, order=True):
    source: str
    advisory_id: str
    observation_id: str

    @property
    def record(self) -> str:
        return record_key(self.source, self.advisory_id)


class _TraceTruncation(Struct, frozen=True):
    truncated: bool


class LinksetChange(Struct, frozen=True):
    """Holds the part of an `advisory.linkset.updated` envelope that a history uses."""

    advisory_id: str
    source: str
    change: Literal["created", "updated", "removed"]
    members_added: tuple[EventMember, ...]
    members_removed: tuple[EventMember, ...]
    conflicts_opened: tuple[str, ...]
    conflicts_closed: tuple[str, ...]
    came_from: tuple[str, ...]
    went_to: tuple[str, ...]
    trace: _TraceTruncation

    # A revised member is both added and removed, so it is in neither `entered` nor `left`.
    @property
    def entered(self) -> list[EventMember]:
        return _without(self.members_added, self.members_removed)

    @property
    def left(self) -> list[EventMember]:
        return _without(self.members_removed, self.members_added)


def _without(members: tuple[EventMember, ...], others: tuple[EventMember, ...]) -> list[EventMember]:
    records = {other.record for other in others}
    return [member for member in members if member.record not in records]


class Step(NamedTuple):
    publication: PublicationRow
    event: LinksetChange


def steps_of(store: Store, publications: Publications, key: str) -> list[Step]:
    events = sorted(store.select(EVENTS[LINKSET_UPDATED], ("cursor", "body"), OneOf("subject", [key])))
    steps: list[Step] = []
    for cursor, body in events:
        if publication := publications.of_linkset_event(cursor):
            event = msgspec.json.decode(body, type=LinksetChange)
            if event.trace.truncated:
                had = _members(store, steps[-1].publication, key) if steps else set()
                has = _members(store, publication, key)
                event = replace(event, members_added=tuple(sorted(has - had)), members_removed=tuple(sorted(had - has)))
            steps.append(Step(publication, event))
    return steps


def linkset_at(store: Store, publication: PublicationRow, key: str) -> Linkset | None:
    row = Past(store, publication).rows([key]).get(key)
    return unpack_linkset(row.body) if row else None


def built_at(store: Store, publication: PublicationRow, keys: Collection[str]) -> dict[str, Built]:
    policy = msgspec.json.decode(publication.policy, type=Policy)
    return {
        linkset_input.key: build(linkset_input, policy)
        for linkset_input in linkset_inputs(View(store, publication.revision), keys)
    }


def _members(store: Store, publication: PublicationRow, key: str) -> set[EventMember]:
    linkset = linkset_at(store, publication, key)
    return (
        {EventMember(member.source, member.advisory_id, member.observation_id) for member in linkset.members}
        if linkset
        else set()
    )


def lineage(store: Store, publications: Publications, key: str) -> dict[str, list[Step]]:
    """Returns, by key, the steps of the linkset and of each linkset that ended by being merged into it.

    The steps of a merged linkset stop at the merge.
    """
    found = {key: steps_of(store, publications, key)}
    waiting = [*found[key]]
    for publication, event in waiting:
        for other in map(fold, event.came_from if event.entered else ()):
            known = len(found.get(other, ()))
            until = [
                step for step in steps_of(store, publications, other) if step.publication.number <= publication.number
            ]
            if len(until) > known and until[-1].event.change == "removed":
                found[other] = until
                waiting += until[known:]
    return found
