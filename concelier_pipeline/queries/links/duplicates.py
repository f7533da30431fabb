"""Gives the suggested duplicates as a queue. A pair leaves the queue when it is linked or refused."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import msgspec

from concelier_pipeline.linking.duplicates import DUPLICATE
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Kind, Member, Relationship
from concelier_pipeline.model.shapes import Time, WritesEveryKey, shown
from concelier_pipeline.queries.range_text import entry_text
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack, unpack_linkset
from concelier_pipeline.store.protocol import OneOf, key_pages
from concelier_pipeline.store.tables import LINKSETS, LinksetRow

# The other kinds of linksets are about several flaws, or about a flaw that has a linkset of its own.
LINKABLE_KINDS: tuple[Kind, ...] = ("flaw", "malware")
_MOST_RANGES = 4


class SuggestedPair(WritesEveryKey, frozen=True):
    record: str
    flaw: str
    evidence: tuple[str, ...]
    is_withdrawn: Annotated[bool, shown("True if no active record is left on the record's side.")]

    @property
    def ids(self) -> frozenset[str]:
        return frozenset((fold(self.record), fold(self.flaw)))

    @property
    def place(self) -> str:
        """Returns a text that sorts as the queue does. Active records come first, since they give double findings."""
        return f"{'withdrawn' if self.is_withdrawn else 'active'} {fold(self.record)} {fold(self.flaw)}"


class SideRecord(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    status: str
    published_at: Time
    affected: Annotated[list[str], shown("Each package that it names, with its versions in words.")]


class DuplicateSide(WritesEveryKey, frozen=True):
    advisory_id: str
    title: str | None
    band: str | None
    description: str | None
    records: list[SideRecord]


class SuggestedDuplicate(SuggestedPair, frozen=True):
    """A pair, with what each side says."""

    sides: Annotated[tuple[DuplicateSide, DuplicateSide], shown("The record's linkset, and then the flaw's.")]


class DuplicatePage(WritesEveryKey, frozen=True):
    items: list[SuggestedDuplicate]
    total: int
    left_out: Annotated[int, shown("The suggestions whose original is missing, or is no single flaw.")]
    next: Annotated[str | None, shown("Where the next page starts. Null on the last page.")]


class DuplicateQueue(NamedTuple):
    pairs: list[SuggestedPair]
    # The number of suggestions that cannot be linked, because the original is missing or is no single flaw.
    left_out: int

    def position_of(self, place: str) -> int:
        """Returns the index of the pair at this place or, if that has left the queue, of the next pair.

        After the last pair comes the first, which the curator may have skipped.
        """
        position = bisect_left(self.pairs, place, key=lambda pair: pair.place)
        return position if position < len(self.pairs) else 0

    def page(self, catalog: Catalog, start: str = "", limit: int | None = None) -> DuplicatePage:
        rest = [pair for pair in self.pairs if pair.place >= start]
        items = [with_sides(catalog, pair) for pair in rest[:limit]]
        return DuplicatePage(
            items, len(self.pairs), self.left_out, rest[len(items)].place if rest[len(items) :] else None
        )

    def find(self, record: str, flaw: str | None = None) -> list[SuggestedPair]:
        """Returns the pairs that have these ids. The pairs that have `record` as their record come first."""
        names = [fold(name.strip()) for name in (record, flaw) if name is not None]
        found = (pair for pair in self.pairs if pair.ids.issuperset(names))
        return sorted(found, key=lambda pair: fold(pair.record) != names[0])


class _Suspect(WritesEveryKey, frozen=True):
    """Holds the fields of a linkset that the queue needs."""

    advisory_id: str
    members: tuple[Member, ...]
    relationships: tuple[Relationship, ...]
    kind: Kind = "flaw"


_decode_suspect = msgspec.json.Decoder(_Suspect).decode


def duplicate_queue(catalog: Catalog) -> DuplicateQueue:
    """Returns the queue at the catalog's moment. Call this inside `store.snapshot()`."""
    suggested = []
    for rows in _suspects(catalog):
        for suspect in (unpack(_decode_suspect, row.body) for row in rows):
            is_withdrawn = all(member.status != "active" for member in suspect.members)
            suggested += [
                (suspect.kind, SuggestedPair(edge.source, edge.target, edge.evidence, is_withdrawn))
                for edge in suspect.relationships
                if edge.type == DUPLICATE and edge.source == suspect.advisory_id
            ]
    targets = catalog.rows({fold(pair.flaw) for _, pair in suggested})
    kinds = set(map(tags.linkset_kind, LINKABLE_KINDS))
    linkable = {key for key, row in targets.items() if kinds.intersection(row.tags)}
    pairs = [pair for kind, pair in suggested if kind in LINKABLE_KINDS and fold(pair.flaw) in linkable]
    # Two linksets may each seem to be a duplicate of the other. One answer settles both suggestions.
    distinct = {pair.ids: pair for pair in sorted(pairs, key=lambda pair: (pair.is_withdrawn, pair.record))}
    return DuplicateQueue(sorted(distinct.values(), key=lambda pair: pair.place), len(suggested) - len(pairs))


def _suspects(catalog: Catalog) -> Iterator[Iterable[LinksetRow]]:
    """Yields the linksets that seem to be duplicates. The past has no index, so all its linksets are built again."""
    if not catalog.is_latest:
        return ([row for row in rows if tags.SUGGESTED_DUPLICATE in row.tags] for rows in catalog.pages())
    pages = key_pages(catalog.store, LINKSETS, OneOf("tags", [tags.SUGGESTED_DUPLICATE]))
    return (catalog.rows(keys).values() for keys in key_batches(catalog.store, pages))


def with_sides(catalog: Catalog, pair: SuggestedPair) -> SuggestedDuplicate:
    rows = catalog.rows([fold(pair.record), fold(pair.flaw)])
    sides = _side(catalog, rows[fold(pair.record)]), _side(catalog, rows[fold(pair.flaw)])
    return SuggestedDuplicate(pair.record, pair.flaw, pair.evidence, pair.is_withdrawn, sides)


def _side(catalog: Catalog, row: LinksetRow) -> DuplicateSide:
    linkset = unpack_linkset(row.body)
    members = scoped_members(linkset, load_observations(catalog.store, linkset.observations))
    by_record = {(member.observation.source, member.observation.advisory_id): member for member in members}
    in_order = [by_record[place.source, place.advisory_id] for place in linkset.precedence]
    own = [member for member in in_order if not (member.in_other_linkset or member.is_curated)] or in_order
    records = [
        SideRecord(
            (record := member.observation).source,
            record.advisory_id,
            record.status,
            record.published_at,
            list(dict.fromkeys(entry_text(entry, _MOST_RANGES) for entry in member.specific.affected)),
        )
        for member in own
    ]
    description = next(filter(None, (member.description for member in own)), None)
    return DuplicateSide(linkset.advisory_id, linkset.title, linkset.highest_band, description, records)
