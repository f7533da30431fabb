"""Builds the timeline of one flaw from the revision log and the linkset events."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from heapq import merge
from math import inf

from msgspec.structs import replace

from concelier_pipeline.linking.decisions import DisputedFacts, state_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold, is_advisory_id, record_key
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.history.corrections import correction_entry, reopening_entries
from concelier_pipeline.queries.history.differences import differences, record_versions
from concelier_pipeline.queries.history.entries import Entry, History
from concelier_pipeline.queries.history.membership_edits import membership_edit_entries
from concelier_pipeline.queries.history.steps import Publications, Step, lineage, linkset_at, steps_of
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.snapshot.catalog import Catalog, Present, catalog_of, resolve
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, time_of
from concelier_pipeline.snapshot.disputes import disputes_of, facts_of
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.view import revisions_of
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, REVISIONS, PublicationRow, RevisionRow


def history(store: Store, asked: str, as_of: str | None = None) -> History:
    """Returns the history of a flaw. Call this inside `store.snapshot()`.

    If the id leads to no linkset today, the history is that of the linkset that the id last led to.
    """
    catalog = Present(store) if as_of is None else catalog_of(store, as_of)
    publications = Publications(store, catalog.moment.publication if catalog.moment else None)
    key = _key_of(catalog, publications, asked)
    lines = lineage(store, publications, key)
    if not lines[key]:
        raise NotFoundError(f"the run that publishes {shortened(asked, 300)!r} has not finished")
    revisions = _revisions(store, publications, lines.values())
    already_listed = {(publication.number, row.record) for publication, row in revisions if row.change != "revised"}
    dated = [
        (publication.number, entry) for publication, row in revisions for entry in _edits(store, publication, row, key)
    ]
    dated += membership_edit_entries(catalog, publications, lines)
    for step_key, steps in reversed(lines.items()):
        for earlier, step in zip([None, *steps], steps, strict=False):
            of_step = (
                *_membership_entries(step, already_listed, absorbed=step_key != key),
                *_conflict_and_rank_entries(store, step_key, earlier, step),
            )
            dated += [(step.publication.number, entry) for entry in of_step]
    dated += reopening_entries(catalog, publications, key, [step for steps in lines.values() for step in steps])
    last = lines[key][-1].event
    in_order = [entry for _, entry in sorted(dated, key=lambda item: item[0])]
    entries = merge(in_order, decision_entries(catalog, key, lines[key]), key=lambda entry: entry.at)
    return History(last.advisory_id, last.change == "removed", tuple(entries))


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
        # An id stops leading to a linkset only through a revision of a record that had the id.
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
    """Returns the published revisions of each record that was ever a member, up to the time when it last left."""
    until: dict[str, float] = defaultdict(int)
    for steps in lines:
        last_cursors: dict[str, float] = {}
        for publication, event in steps:
            last_cursors |= {member.record: publication.revision for member in event.members_removed}
            last_cursors |= {member.record: inf for member in event.members_added}
        until |= {record: max(cursor, until[record]) for record, cursor in last_cursors.items()}
    log = sorted(revisions_of(store, until), key=lambda row: row.record)
    relevant = (row for row in log if row.cursor <= until[row.record])
    return [(first, row) for row in relevant if (first := publications.of_revision(row.cursor))]


def _edits(store: Store, publication: PublicationRow, row: RevisionRow, key: str) -> list[Entry]:
    if corrected := correction_entry(store, publication, row):
        return [corrected]
    source, _, advisory_id = row.record.partition(":")
    entry = partial(
        Entry, publication.at, publication.run_id, row.change, advisory_id, source, row.observation_id, row.number
    )
    if row.change == "created" and is_repository(row.feed) and publication.at == repositories(store)[row.feed].began_at:
        return [entry(why=f"it was already there in the first commit of {row.feed}")]
    if not row.supersedes:
        return [entry()]
    copies = record_versions(store, (row.supersedes, row.observation_id))
    found = differences(copies[row.supersedes], copies[row.observation_id], key)
    return [entry(field, about, before, after, kind=kind) for field, about, before, after, kind, _ in found] or [
        entry()
    ]


def _membership_entries(step: Step, already_listed: Collection[tuple[int, str]], absorbed: bool) -> Iterator[Entry]:
    """Yields the entries for a linkset's creation, its removal and its changes of membership.

    `already_listed` has the records whose arrival or removal has an entry already. They get no entry as members.
    """
    publication, event = step
    entry, linkset_id = partial(Entry, publication.at, publication.run_id), event.advisory_id
    if absorbed and event.change == "removed" and event.went_to:
        # The history of the absorbing linkset already has an entry for the merge.
        return
    if event.change == "created":
        yield entry("linkset-created", linkset_id)
    if event.came_from and event.entered:
        yield entry("joined", linkset_id, before=event.came_from, after=(linkset_id,))
    if event.went_to and event.left:
        yield entry("split", linkset_id, before=(linkset_id,), after=event.went_to)
    for member in event.entered:
        if (publication.number, member.record) not in already_listed:
            yield entry("member-added", member.advisory_id, member.source, member.observation_id, after=(linkset_id,))
    for member in event.left:
        if (publication.number, member.record) not in already_listed:
            yield entry(
                "member-removed", member.advisory_id, member.source, member.observation_id, before=(linkset_id,)
            )
    if event.change == "removed":
        yield entry("linkset-removed", linkset_id)


def _conflict_and_rank_entries(store: Store, key: str, earlier: Step | None, step: Step) -> Iterator[Entry]:
    """Yields the entries for conflicts that opened or closed, and for a change of the source that comes first."""
    publication, event = step
    entry, linkset_id = partial(Entry, publication.at, publication.run_id), event.advisory_id
    if event.conflicts_closed and earlier:
        had = _conflicts(store, earlier.publication, key)
        yield from (
            entry("conflict-closed", linkset_id, field=reason, before=had.get(reason, ()))
            for reason in event.conflicts_closed
        )
    if event.conflicts_opened:
        has = _conflicts(store, publication, key)
        yield from (
            entry("conflict-opened", linkset_id, field=reason, after=has.get(reason, ()))
            for reason in event.conflicts_opened
        )
    if earlier and event.change == "updated" and earlier.event.source != event.source:
        yield entry("reranked", linkset_id, field="source", before=(earlier.event.source,), after=(event.source,))


def _conflicts(store: Store, publication: PublicationRow, key: str) -> dict[str, tuple[str, ...]]:
    linkset = linkset_at(store, publication, key)
    return {conflict.reason: conflict.values for conflict in linkset.conflicts} if linkset else {}


def decision_entries(catalog: Catalog, key: str, steps: list[Step]) -> list[Entry]:
    """Returns the entries for the decisions on a linkset, oldest first."""
    decisions = decisions_of(catalog, catalog.rows([key]).values()).get(key, []) if has_decisions(catalog) else []
    return sorted(
        (entry for decision in decisions for entry in _entries_of_decision(catalog, key, decision, steps)),
        key=lambda entry: entry.at,
    )


def _entries_of_decision(catalog: Catalog, key: str, decision: Decision, steps: list[Step]) -> Iterator[Entry]:
    entry, words = partial(Entry, advisory_id=decision.advisory_id, field=decision.reason), (decision.in_words,)
    yield entry(decision.at, "", "decided", after=words, author=decision.author, why=decision.why)
    withdrawal, expires_at = decision.withdrawal, decision.expires_at
    end = min(filter(None, (time_of(catalog), withdrawal.at if withdrawal else None, expires_at)))
    state = "standing"
    for publication in (step.publication for step in steps if decision.at < step.publication.at <= end):
        row = Past(catalog.store, publication).rows([key]).get(key)
        facts = facts_of(row, disputes_of(row), [decision.reason]) if row else DisputedFacts()
        was, state = state, state_of(replace(decision, withdrawal=None), facts, decision.at)
        if state == "reopened" != was:
            yield entry(publication.at, publication.run_id, "decision-reopened", before=words)
        elif state != was:
            yield entry(publication.at, publication.run_id, "decision-restored", after=words)
    if expires_at == end:
        yield entry(end, "", "decision-expired", before=words)
    if withdrawal:
        yield entry(withdrawal.at, "", "decision-withdrawn", before=words, author=withdrawal.author, why=withdrawal.why)
