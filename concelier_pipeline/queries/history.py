"""The timeline of one flaw, from the revision log and the linkset events."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from math import inf
from typing import Literal

from concelier_pipeline.model import tags
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold, is_advisory_id, record_key
from concelier_pipeline.model.linkset import Whole
from concelier_pipeline.queries.catalog import Catalog, Present, resolve
from concelier_pipeline.queries.history_fields import Copy, differences
from concelier_pipeline.queries.history_steps import Publications, Step, lineage, linkset_at, steps_of
from concelier_pipeline.queries.linksets import load_observations
from concelier_pipeline.queries.past import Past
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.tables import OBSERVATIONS, REVISIONS, UPSTREAM, PublicationRow, RevisionRow

Kind = Literal[
    "created", "revised", "removed", "restored",
    "linkset-created", "linkset-removed", "member-added", "member-removed", "joined", "split",
    "conflict-opened", "conflict-closed", "reranked",
]  # fmt: skip


class Entry(Whole, frozen=True):
    # When and by which run it was published. Either one, as `as_of`, gives the answer just after it.
    at: str
    run_id: str
    change: Kind
    # Of the record; where `source` is None, of the linkset.
    advisory_id: str
    source: str | None = None
    observation_id: str | None = None
    # Counts up for each record.
    revision: int | None = None
    # A field that we derive, a path in the upstream record (`$.details`) or a conflict's reason.
    field: str | None = None
    # The package, scorer or CVE that the field speaks of.
    about: str | None = None
    # The values that went, and those that came.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class History(Whole, frozen=True):
    advisory_id: str
    # The linkset is no longer there.
    removed: bool
    # Oldest first.
    entries: tuple[Entry, ...]


def history(store: Store, asked: str, until: PublicationRow | None = None) -> History:
    """Call it inside `store.snapshot()`. An id that leads nowhere today is taken to where it last led."""
    publications = Publications(store, until)
    key = _key_of(Past(store, until) if until else Present(store), publications, asked)
    lines = lineage(store, publications, key)
    if not lines[key]:
        raise NotFoundError(f"the run that publishes {asked[:300]!r} has not finished")
    revisions = _revisions(store, publications, lines.values())
    told = {(publication.number, row.record) for publication, row in revisions if row.change != "revised"}
    dated = [
        (publication.number, one) for publication, row in revisions for one in _edits(store, publication, row, key)
    ]
    for own, steps in reversed(lines.items()):
        for earlier, step in zip([None, *steps], steps, strict=False):
            entries = (*_moves(step, told, absorbed=own != key), *_verdicts(store, own, earlier, step))
            dated += [(step.publication.number, entry) for entry in entries]
    last = lines[key][-1].said
    in_order = tuple(entry for _, entry in sorted(dated, key=lambda item: item[0]))
    return History(last.advisory_id, last.change == "removed", in_order)


def _key_of(catalog: Catalog, publications: Publications, asked: str) -> str:
    store = catalog.store
    try:
        return resolve(catalog, asked)
    except NotFoundError:
        name = fold(asked.strip())
        if not is_advisory_id(name):
            raise
        if steps_of(store, publications, name):
            return name
        # An id ceases to lead anywhere only by a revision of a record that had it.
        named = store.select(OBSERVATIONS, ("source", "advisory_id"), OneOf("tags", [tags.name(name)]))
        log = store.select(REVISIONS, ["cursor"], OneOf("record", {record_key(*record) for record in named}))
        numbers = {row.number - 1 for (cursor,) in log if (row := publications.of_revision(cursor))}
        for number in sorted(numbers - {0}, reverse=True):
            if (then := Past(store, publications.numbered(number))).leads_to(name):
                return resolve(then, asked)
        raise


def _revisions(
    store: Store, publications: Publications, lines: Collection[list[Step]]
) -> list[tuple[PublicationRow, RevisionRow]]:
    """Of each record that was ever a member, the published revisions from its first until it last left."""
    until: dict[str, float] = defaultdict(int)
    for steps in lines:
        own: dict[str, float] = {}
        for publication, said in steps:
            own |= {member.record: publication.revision for member in said.members_removed}
            own |= {member.record: inf for member in said.members_added}
        until |= {record: max(cursor, until[record]) for record, cursor in own.items()}
    log = sorted(store.find(REVISIONS, OneOf("record", until)), key=lambda row: (row.record, row.cursor))
    relevant = (row for row in log if row.cursor <= until[row.record])
    return [(first, row) for row in relevant if (first := publications.of_revision(row.cursor))]


def _edits(store: Store, publication: PublicationRow, row: RevisionRow, key: str) -> list[Entry]:
    source, _, advisory_id = row.record.partition(":")
    entry = partial(
        Entry, publication.at, publication.run_id, row.change, advisory_id, source, row.observation_id, row.number
    )
    if not row.supersedes:
        return [entry()]
    ids = row.supersedes, row.observation_id
    said, upstream = load_observations(store, ids), get(store, UPSTREAM, ids)
    old, new = (Copy(said[own_id], decompress(upstream[own_id].data)) for own_id in ids)
    return [entry(*difference) for difference in differences(old, new, key)] or [entry()]


def _moves(step: Step, told: Collection[tuple[int, str]], absorbed: bool) -> Iterator[Entry]:
    """`told` has the records that arrived or were removed, which need no second entry as members."""
    publication, said = step
    entry, own = partial(Entry, publication.at, publication.run_id), said.advisory_id
    if absorbed and said.change == "removed" and said.went_to:
        # The linkset that took it in tells of that.
        return
    if said.change == "created":
        yield entry("linkset-created", own)
    if said.came_from and said.entered:
        yield entry("joined", own, before=said.came_from, after=(own,))
    if said.went_to and said.left:
        yield entry("split", own, before=(own,), after=said.went_to)
    for member in said.entered:
        if (publication.number, member.record) not in told:
            yield entry("member-added", member.advisory_id, member.source, member.observation_id, after=(own,))
    for member in said.left:
        if (publication.number, member.record) not in told:
            yield entry("member-removed", member.advisory_id, member.source, member.observation_id, before=(own,))
    if said.change == "removed":
        yield entry("linkset-removed", own)


def _verdicts(store: Store, key: str, earlier: Step | None, step: Step) -> Iterator[Entry]:
    """What the rules made of the members: conflicts, and which source comes first."""
    publication, said = step
    entry, own = partial(Entry, publication.at, publication.run_id), said.advisory_id
    if said.conflicts_closed and earlier:
        had = _conflicts(store, earlier.publication, key)
        yield from (entry("conflict-closed", own, field=r, before=had.get(r, ())) for r in said.conflicts_closed)
    if said.conflicts_opened:
        has = _conflicts(store, publication, key)
        yield from (entry("conflict-opened", own, field=r, after=has.get(r, ())) for r in said.conflicts_opened)
    if earlier and said.change == "updated" and earlier.said.source != said.source:
        yield entry("reranked", own, field="source", before=(earlier.said.source,), after=(said.source,))


def _conflicts(store: Store, publication: PublicationRow, key: str) -> dict[str, tuple[str, ...]]:
    linkset = linkset_at(store, publication, key)
    return {conflict.reason: conflict.values for conflict in linkset.conflicts} if linkset else {}
