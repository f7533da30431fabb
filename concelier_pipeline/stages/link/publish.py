"""Publishes the staged linksets. Their cache entries are replaced in the same transaction, so none is ever stale."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model import tags
from concelier_pipeline.model.backfill import backfill_run_id
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.digest import EMPTY_SUM, combined, updated_sum
from concelier_pipeline.model.event import LINKSET_UPDATED, Event
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.linksets import leads_to
from concelier_pipeline.stages.checks.gate import BEFORE_PUBLISHING, require
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.stages.link.build import MENDED, PHASES, finish_build
from concelier_pipeline.stages.link.coverage import RecordCount, coverage_to_publish
from concelier_pipeline.stages.link.events import linkset_event
from concelier_pipeline.stages.reports import Linked
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.migrations import finish_upgrade
from concelier_pipeline.store.packing import unpack_linkset_row
from concelier_pipeline.store.protocol import OneOf, Store, get_one, key_pages
from concelier_pipeline.store.state import (
    QUIET_RUN_PREFIX,
    QuietRun,
    TenantState,
    added_counts,
    editing_state,
    load_state,
)
from concelier_pipeline.store.tables import (
    CACHE,
    DOCUMENTS,
    EVENTS,
    LINKSETS,
    PUBLICATIONS,
    STAGED,
    CacheRow,
    DocumentRow,
    LinksetRow,
    PublicationRow,
)

BATCH = 1000


class _PublishPage(NamedTuple):
    keys: list[str]
    # The cursor of the event of the page's first linkset.
    cursor: int
    stamp: Stamp


class _Prepared(NamedTuple):
    """Holds everything that is written when a page is published."""

    keys: list[str]
    rows: list[LinksetRow]
    entries: list[CacheRow]
    events: list[Event]
    # The page's keys that were published before.
    replaced: list[str]
    # The ids that can lead to the new rows.
    names: set[str]
    # The amounts that the page adds to the tenant's totals.
    linkset_sum: str
    tally: Counter[str]


def publish(run: Run) -> Linked:
    """Publishes the staged linksets. Raises CheckFailedError unless the checks have passed on this very build."""
    store = run.store
    report = Linked()
    with run.lease():
        finish_build(run)
        require(run, BEFORE_PUBLISHING)
        done, total = 0, store.count(STAGED)
        records = RecordCount(run, load_state(store))
        for prepared in in_parallel(run, _prepare, _pages(run)):
            with editing_state(store) as state:
                _publish(store, state, prepared, report)
            records.advance()
            done += len(prepared.keys)
            report_progress("Publishing linksets", done, total)
        if run.full:
            totals = recount(store)
            with editing_state(store) as state:
                state.linkset_sum, state.tally = totals
        coverage = coverage_to_publish(store, load_state(store), records.finish())
        with editing_state(store) as state:
            state.published_build, state.published_through = state.build, state.linked_through
            # A change of coverage stays due while the tenant has input that this publication lacks.
            state.coverage_changed &= state.is_behind(state.published_through)
            _record_publication(run, state, coverage)
            if state.reader_version == READER_VERSION:
                finish_upgrade(store)
    return report


def _pages(run: Run) -> Iterator[_PublishPage]:
    state = load_state(run.store)
    cursor = state.linkset_events + 1
    for phase in PHASES:
        for keys in key_batches(run.store, key_pages(run.store, STAGED, OneOf("phase", [phase]), size=BATCH)):
            yield _PublishPage(keys, cursor, _stamp(run, state))
            cursor += 0 if phase == MENDED else len(keys)


def _stamp(run: Run, state: TenantState) -> Stamp:
    """Returns the time and run id to publish under.

    Until a backfill has reached the present, even an ordinary run publishes under the backfill's last day. Such a run
    may finish a day after a kill, or apply a new policy. Under today's date, it would end the backfill for good.
    """
    return Stamp(state.backfill_at, backfill_run_id(state.backfill_at)) if state.backfill_at else Stamp(now(), run.id)


def _prepare(store: Store, page: _PublishPage) -> _Prepared:
    tenant, (at, run_id) = store.tenant, page.stamp
    keys = OneOf("key", page.keys)
    rows, events = [], []
    # A row that is only mended has no event, so it keeps the stamps that its last event gave it.
    stamps = {key: Stamp(*stamp) for key, *stamp in store.select(LINKSETS, ("key", "created_at", "built_by"), keys)}
    for cursor, staged in enumerate(store.find(STAGED, keys, order=["key"]), page.cursor):
        stamp = page.stamp if staged.change else stamps.get(staged.key, page.stamp)
        row = (
            replace(unpack_linkset_row(staged.row), created_at=stamp.at, built_by=stamp.run_id) if staged.row else None
        )
        if row:
            rows.append(row)
        if staged.change:
            new_hash = row.content_hash if row else None
            events.append(linkset_event(tenant, staged.key, staged.change, new_hash, cursor, at, run_id))
    old = store.select(LINKSETS, ("key", "content_hash", "facets"), keys)
    tally = Counter(facet for row in rows for facet in row.facets.splitlines())
    tally.subtract(facet for _, _, facets in old for facet in facets.splitlines())
    return _Prepared(
        page.keys,
        rows,
        [cache_entry(warm_key(tenant, row), row, row.created_at) for row in rows if row.key in stamps],
        events,
        [key for key, _, _ in old],
        {row.key for row in rows}.union(*(tags.names_in(row.tags) for row in rows)),
        updated_sum(EMPTY_SUM, (row.content_hash for row in rows), (content_hash for _, content_hash, _ in old)),
        tally,
    )


def _publish(store: Store, state: TenantState, page: _Prepared, report: Linked) -> None:
    removed = set(page.replaced).difference(row.key for row in page.rows)
    store.delete(LINKSETS, OneOf("key", removed))
    store.put(LINKSETS, page.rows)
    store.delete(STAGED, OneOf("key", page.keys))
    outdated = _outdated_entries(store, page)
    store.delete(CACHE, OneOf("key", outdated))
    store.put(CACHE, page.entries)
    store.add(EVENTS[LINKSET_UPDATED], page.events)

    state.linkset_events += len(page.events)
    state.linkset_sum = combined(state.linkset_sum, page.linkset_sum)
    state.tally = added_counts(state.tally, page.tally)
    state.cache_writes = added_counts(state.cache_writes, {"replaced": len(page.entries)})
    report.written += len(page.rows)
    report.removed += len(removed)
    report.entries_dropped += len(outdated)


def _outdated_entries(store: Store, page: _Prepared) -> set[str]:
    """Returns the keys of the cache entries that belong to a changed linkset, or whose id now leads elsewhere."""
    outdated = {key for (key,) in store.select(CACHE, ["key"], OneOf("linkset", page.replaced))}
    for key, name, linkset in store.select(CACHE, ("key", "name", "linkset"), OneOf("name", page.names)):
        if key not in outdated and name != linkset and [found for found, _ in leads_to(store, name)] != [linkset]:
            outdated.add(key)
    return outdated


def _record_publication(run: Run, state: TenantState, coverage: str) -> None:
    last = get_one(run.store, PUBLICATIONS, state.publications)
    policy = canonical_json(state.linked_policy)
    at, run_id = _stamp(run, state)
    now_published = state.published_through, policy, state.digest, coverage
    if not last or (last.revision, last.policy, last.digest, last.coverage) != now_published:
        state.publications += 1
        row = PublicationRow(
            number=state.publications,
            at=at,
            run_id=run_id,
            revision=state.published_through,
            linkset_events=state.linkset_events,
            policy=policy,
            digest=state.digest,
            coverage=coverage,
        )
        run.store.add(PUBLICATIONS, [row])
    else:
        quiet = QuietRun(last.number, at)
        run.store.put(DOCUMENTS, [DocumentRow(QUIET_RUN_PREFIX + run_id, canonical_json(quiet))])
