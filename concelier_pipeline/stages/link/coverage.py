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
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.state import TenantState, added_counts, load_document
from concelier_pipeline.store.tables import DOCUMENTS, PUBLICATIONS, DocumentRow

COUNTS_KEY = "coverage"


class _Counted(Struct):
    through: int = 0
    versions: tuple[int, int] = (0, 0)
    counts: Counts = {}


def coverage_to_publish(run: Run, state: TenantState) -> str:
    """Returns the coverage of the staged build, as JSON for its publication."""
    store, versions = run.store, (state.reader_version, state.linked_rules)
    known = load_document(store, COUNTS_KEY, _Counted)
    start = known if known.versions == versions and not run.full else _Counted()
    change: Counter[str] = Counter()
    for counts in in_parallel(run, change_of_counts, cursor_spans(start.through, state.linked_through)):
        change.update(counts)
    counted = _Counted(state.linked_through, versions, added_counts(start.counts, change))
    if counted != known:
        store.put(DOCUMENTS, [DocumentRow(COUNTS_KEY, canonical_json(counted))])
    vouched, unread = vouched_places(store), unread_inputs(store)
    if state.is_behind(state.linked_through):
        # The feeds vouch for records that this build does not have yet. So in this publication no ecosystem newly
        # counts as whole, and every input that was unread still counts as unread.
        last = get_one(store, PUBLICATIONS, state.publications)
        earlier = decode_coverage(last.coverage) if last else PublishedCoverage()
        vouched &= {(held.ecosystem, held.release) for held in earlier.holdings if held.extent == "whole"}
        unread = tuple(dict.fromkeys((*earlier.unread, *unread)))
    return canonical_json(PublishedCoverage(tuple(holdings_of(counted.counts, vouched)), unread)).decode()
