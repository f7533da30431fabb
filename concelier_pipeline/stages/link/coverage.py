"""Keeps the count of records by ecosystem up with the revision log, so that a publication costs what changed."""

from collections import Counter

from msgspec import Struct

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.coverage import Counts, change_of_counts, holdings_of
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.state import TenantState, added_counts, load_document
from concelier_pipeline.store.tables import DOCUMENTS, DocumentRow

COUNTS_KEY = "coverage"


class _Counted(Struct):
    through: int = 0
    versions: tuple[int, int] = (0, 0)
    counts: Counts = {}


def coverage_to_publish(run: Run, state: TenantState) -> str:
    """The coverage of the staged build, as JSON for its publication."""
    store, versions = run.store, (state.reader_version, state.linked_rules)
    known = load_document(store, COUNTS_KEY, _Counted)
    start = known if known.versions == versions and not run.full else _Counted()
    change: Counter[str] = Counter()
    for counts in in_parallel(run, change_of_counts, cursor_spans(start.through, state.linked_through)):
        change.update(counts)
    counted = _Counted(state.linked_through, versions, added_counts(start.counts, change))
    if counted != known:
        store.put(DOCUMENTS, [DocumentRow(COUNTS_KEY, canonical_json(counted))])
    return canonical_json(holdings_of(store, counted.counts)).decode()
