"""Counts the records by ecosystem. The counts follow the revision log, so a publication reads only what changed."""

from collections import Counter

from msgspec import Struct

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.coverage.databases import Counts, change_of_counts, holdings_of, vouched_places
from concelier_pipeline.queries.coverage.published import PublishedCoverage, decode_coverage
from concelier_pipeline.queries.coverage.unread_packages import unread_inputs
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import TenantState, added_counts, load_document
from concelier_pipeline.store.tables import DOCUMENTS, PUBLICATIONS, DocumentRow

COUNTS_KEY = "coverage"


class _Counted(Struct):
    through: int = 0
    versions: tuple[int, int] = (0, 0)
    counts: Counts = {}


class RecordCount:
    """Counts the records of the staged build by ecosystem.

    Publishing keeps the writing process busy and leaves the workers idle, so it calls `advance` after each page.
    """

    def __init__(self, run: Run, state: TenantState) -> None:
        self._store, self._through = run.store, state.linked_through
        self._versions = state.reader_version, state.linked_rules
        self._known = load_document(run.store, COUNTS_KEY, _Counted)
        start = self._known if self._known.versions == self._versions and not run.full else _Counted()
        self._counts = Counter(start.counts)
        self._changes = in_parallel(run, change_of_counts, cursor_spans(start.through, state.linked_through))

    def advance(self) -> None:
        self._counts.update(next(self._changes, {}))

    def finish(self) -> Counts:
        for change in self._changes:
            self._counts.update(change)
        counted = _Counted(self._through, self._versions, added_counts(self._counts, {}))
        if counted != self._known:
            self._store.put(DOCUMENTS, [DocumentRow(COUNTS_KEY, canonical_json(counted))])
        return counted.counts


def coverage_to_publish(store: Store, state: TenantState, counts: Counts) -> str:
    """Returns the coverage of the staged build, as JSON for its publication."""
    vouched, unread = vouched_places(store), unread_inputs(store)
    if state.is_behind(state.linked_through):
        # The feeds' coverage already includes records that this build does not have yet. So in this publication no
        # ecosystem newly counts as whole, and every input that was unread still counts as unread.
        last = get_one(store, PUBLICATIONS, state.publications)
        earlier = decode_coverage(last.coverage) if last else PublishedCoverage()
        vouched &= {(held.ecosystem, held.release) for held in earlier.holdings if held.extent == "whole"}
        unread = tuple(dict.fromkeys((*earlier.unread, *unread)))
    return canonical_json(PublishedCoverage(tuple(holdings_of(counts, vouched)), unread)).decode()
