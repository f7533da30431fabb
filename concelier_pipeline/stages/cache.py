"""The third stage: publish the staged build, each linkset together with its cache entries."""

from collections import Counter

from msgspec.structs import replace

from concelier_pipeline.linking.summary import ecosystems_in
from concelier_pipeline.model import tags
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.digest import updated_sum
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.times import now
from concelier_pipeline.queries.cache import cache_entry, warm_key
from concelier_pipeline.queries.linksets import leads_to
from concelier_pipeline.stages.checks.gate import BEFORE_PROMOTION, require
from concelier_pipeline.stages.link import PHASES
from concelier_pipeline.stages.linkset_changes import linkset_event
from concelier_pipeline.stages.mend import mend_published
from concelier_pipeline.stages.reports import Promoted
from concelier_pipeline.stages.run import Run, report_progress
from concelier_pipeline.store.packing import unpack_linkset_row
from concelier_pipeline.store.protocol import OneOf, Store, get_one, pages
from concelier_pipeline.store.state import State, added_counts, editing_state
from concelier_pipeline.store.tables import (
    CACHE,
    EVENTS,
    LINKSETS,
    PUBLICATIONS,
    STAGED,
    LinksetRow,
    PublicationRow,
    StagedRow,
)


def promote(run: Run) -> Promoted:
    store = run.store
    report = Promoted()
    with run.lease():
        require(run, BEFORE_PROMOTION)
        done, total = 0, store.count(STAGED)
        for phase in PHASES:
            for page in pages(store, STAGED, OneOf("phase", [phase])):
                with editing_state(store) as state:
                    _promote_page(run, state, page, report)
                done += len(page)
                report_progress("Publishing linksets", done, total)
        if run.full:
            mend_published(run, report)
        with editing_state(store) as state:
            state.published_build, state.published_through = state.build, state.linked_through
            _record_publication(run, state)
    return report


def _promote_page(run: Run, state: State, page: list[StagedRow], report: Promoted) -> None:
    store, at = run.store, now()
    keys = OneOf("key", [staged.key for staged in page])
    built = (unpack_linkset_row(staged.row) for staged in page if staged.row)
    rows = {row.key: replace(row, created_at=at, built_by=run.id) for row in built}
    old = store.select(LINKSETS, ("key", "content_hash", "facets"), keys)
    removed = [key for key, _, _ in old if key not in rows]
    store.delete(LINKSETS, OneOf("key", removed))
    store.put(LINKSETS, rows.values())
    store.delete(STAGED, keys)

    outdated = _outdated_entries(store, [key for key, _, _ in old], rows)
    store.delete(CACHE, OneOf("key", outdated))
    store.put(CACHE, [cache_entry(warm_key(store.tenant, row), row, at) for row in rows.values()])
    replaced = len(old) - len(removed)
    state.cache_writes = added_counts(state.cache_writes, {"stored": len(rows) - replaced, "replaced": replaced})

    events = []
    for staged in page:
        if staged.change:
            state.linkset_events += 1
            new_hash = rows[staged.key].content_hash if staged.row else None
            events.append(
                linkset_event(store.tenant, staged.key, staged.change, new_hash, state.linkset_events, at, run.id)
            )
    store.add(EVENTS[LINKSET_UPDATED], events)

    tally = Counter(facet for row in rows.values() for facet in row.facets.splitlines())
    tally.subtract(facet for _, _, facets in old for facet in facets.splitlines())
    state.tally = added_counts(state.tally, tally)
    state.linkset_sum = updated_sum(
        state.linkset_sum, (row.content_hash for row in rows.values()), (content_hash for _, content_hash, _ in old)
    )
    report.written += len(rows)
    report.removed += len(removed)
    report.entries_written += len(rows)
    report.entries_dropped += len(outdated)
    report.written_by_source = added_counts(report.written_by_source, Counter(row.source for row in rows.values()))


def _outdated_entries(store: Store, changed: list[str], rows: dict[str, LinksetRow]) -> set[str]:
    """Every entry of a changed linkset, and any whose id now leads elsewhere."""
    outdated = {key for (key,) in store.select(CACHE, ["key"], OneOf("linkset", changed))}
    names = set(rows).union(*(tags.names_in(row.tags) for row in rows.values()))
    for key, name, linkset in store.select(CACHE, ("key", "name", "linkset"), OneOf("name", names)):
        if key not in outdated and name != linkset and [found for found, _ in leads_to(store, name)] != [linkset]:
            outdated.add(key)
    return outdated


def _record_publication(run: Run, state: State) -> None:
    last = get_one(run.store, PUBLICATIONS, state.publications)
    policy = canonical_json(state.linked_policy)
    if not last or (last.revision, last.policy, last.digest) != (state.published_through, policy, state.digest):
        state.publications += 1
        row = PublicationRow(
            number=state.publications,
            at=now(),
            run_id=run.id,
            revision=state.published_through,
            linkset_events=state.linkset_events,
            policy=policy,
            digest=state.digest,
            ecosystems=" ".join(ecosystems_in(state.tally)),
        )
        run.store.add(PUBLICATIONS, [row])
