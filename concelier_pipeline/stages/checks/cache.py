"""Checks that the cache entries agree with the published linksets, and that linkset events fit their schema."""

from collections.abc import Iterator, Sequence
from functools import partial

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.cache_entries import CacheKey, cache_entry, warm_key
from concelier_pipeline.snapshot.linksets import leads_to
from concelier_pipeline.stages.checks.events import named_event_faults
from concelier_pipeline.stages.checks.scope import Outcome, Scope, merged
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.checksums import intact_body
from concelier_pipeline.store.protocol import OneOf, Store, column_pages, get, key_pages
from concelier_pipeline.store.tables import CACHE, EVENTS, LINKSETS, CacheRow, LinksetRow


def check_cache(run: Run, scope: Scope) -> Iterator[Outcome]:
    """Checks the whole cache, or the linksets that have had an event since the check last passed, plus a sample."""
    last = scope.state.cached_through
    is_behind = last < scope.state.linkset_events
    may_lack = bool(run.settings.cache_ttl_seconds) or scope.state.entries_expire or is_behind
    if scope.everything:
        yield from in_parallel(run, partial(cache_faults, may_lack), every_cached_key(run.store))
        # Released linkset events are left out. They cannot be rebuilt, so a damaged event would block runs for ever.
        for span in cursor_spans(scope.state.released.get(LINKSET_UPDATED, 0), last):
            yield 0, named_event_faults(LINKSET_UPDATED, run.store, span)[1]
    else:
        yield from in_parallel(run, partial(_faults_of_published, may_lack, True), cursor_spans(scope.passed, last))
        yield _faults_of_published(may_lack, False, run.store, scope.recheck(scope.passed))


def every_cached_key(store: Store) -> Iterator[list[str]]:
    cached = ([key for (key,) in page] for page in column_pages(store, CACHE, ["linkset"]))
    return merged(key_pages(store, LINKSETS), cached)


def _faults_of_published(may_lack: bool, with_events: bool, store: Store, cursors: Sequence[int]) -> Outcome:
    keys = {key for (key,) in store.select(EVENTS[LINKSET_UPDATED], ["subject"], OneOf("cursor", cursors))}
    checked, faults = cache_faults(may_lack, store, list(keys))
    return checked, faults | (named_event_faults(LINKSET_UPDATED, store, cursors)[1] if with_events else {})


def cache_faults(may_lack: bool, store: Store, keys: list[str]) -> Outcome:
    """Returns the number of entries checked, and the faults by linkset key.

    With `may_lack`, a missing entry is no fault. That is for a cache whose entries expire, or have yet to be filled.
    """
    outcomes = [_faults(may_lack, store, batch) for batch in key_batches(store, [keys])]
    return sum(checked for checked, _ in outcomes), {
        key: fault for _, faults in outcomes for key, fault in faults.items()
    }


def _faults(may_lack: bool, store: Store, keys: list[str]) -> Outcome:
    linksets = get(store, LINKSETS, keys)
    entries = store.find(CACHE, OneOf("linkset", keys))
    faults = {e.linkset: fault for e in entries if (fault := _entry_fault(store, e, linksets.get(e.linkset)))}
    if not may_lack:
        present = {entry.key for entry in entries}
        lacking = (key for key, row in linksets.items() if str(warm_key(store.tenant, row)) not in present)
        faults |= dict.fromkeys(lacking, "it has no cache entry")
    return len(entries), faults


def _entry_fault(store: Store, entry: CacheRow, linkset: LinksetRow | None) -> str | None:
    if linkset is None:
        return f"the entry {entry.key} has no linkset"
    if not (body := intact_body(linkset)):
        return "the linkset is damaged"
    if entry != cache_entry(CacheKey(store.tenant, entry.advisory_id, entry.source), linkset, entry.created_at, body):
        return f"the entry {entry.key} differs from its linkset"
    if entry.name != linkset.key and [key for key, _ in leads_to(store, entry.name)] != [linkset.key]:
        return f"the id of the entry {entry.key} leads elsewhere"
    return None
