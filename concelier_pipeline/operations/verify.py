"""Derives everything again from the stored upstream records, and compares that with the store. It writes nothing."""

from collections.abc import Iterator

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.digest import EMPTY_SUM, updated_sum
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.text import shortened
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.snapshot.view import View, record_pages
from concelier_pipeline.stages.checks.gate import CHECKS, FINDINGS_AGREE, Check, examine
from concelier_pipeline.stages.checks.scope import Outcome, Scope
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.stages.damage.scan import inspected_pages, name_of
from concelier_pipeline.stages.observe.repair.replay import derive_again, says_the_same
from concelier_pipeline.stages.reports import Checked
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import OneOf, key_pages, write_lease
from concelier_pipeline.store.state import TenantState, load_state
from concelier_pipeline.store.tables import OBSERVATIONS, TABLES


def _observations(run: Run, scope: Scope) -> Iterator[Outcome]:
    for count, differing, faults in in_parallel(run, derive_again, key_pages(run.store, OBSERVATIONS, size=500)):
        changed = (old for old, new in differing if not says_the_same(old, new))
        yield count, faults | {row.id: f"{row.advisory_id}: its upstream record now reads otherwise" for row in changed}


def _revision_log(run: Run, scope: Scope) -> Iterator[Outcome]:
    running_sum = EMPTY_SUM
    for records in record_pages(run.store):
        current = View(run.store, scope.state.revisions).current(records)
        stored = {
            observation_id
            for (observation_id,) in run.store.select(OBSERVATIONS, ["id"], OneOf("id", list(current.values())))
        }
        running_sum = updated_sum(running_sum, current.values())
        yield (
            len(current),
            {record: "its observation is missing" for record in current if current[record] not in stored},
        )
    if running_sum != scope.state.observation_sum:
        yield 0, {"revision log": "it no longer gives the observations that were made current"}


def _digest(run: Run, scope: Scope) -> Iterator[Outcome]:
    agrees = recount(run.store) == (scope.state.linkset_sum, scope.state.tally)
    yield 1, {} if agrees else {"digest": "it, or the tally, is not that of the stored linksets"}


def _stored_values(run: Run, scope: Scope) -> Iterator[Outcome]:
    for table in TABLES:
        is_sound = True
        try:
            for page in inspected_pages(run.store, table):
                faults = {name_of(table, found): "it is damaged" for found in page if found.damaged}
                is_sound &= not faults
                yield len(page), faults
        except DamagedError as error:
            yield 0, {table.name: str(error)}
        if is_sound and not run.store.has_sound_indexes(table):
            yield 0, {table.name: "one of its indexes is damaged"}


_STORED_VALUES = Check("stored_values", "Each row passes its checksums.", "rows", lambda state: 0, _stored_values)
_FOUNDATION = (
    Check("observations", "Each is what its upstream record gives.", "observations", lambda state: 0, _observations),
    Check(
        "revision_log",
        "It leads to stored observations, and to the right ones.",
        "records",
        lambda state: 0,
        _revision_log,
    ),
)
_DIGEST = Check("digest", "It covers the stored linksets.", "digests", lambda state: 0, _digest)


def verify(run: Run) -> dict[str, Checked]:
    """Runs every check. A check that meets a damaged row names the row, and the other checks still run."""
    with write_lease(run.store, run.settings.lease_wait_seconds):
        try:
            state = load_state(run.store)
        except DamagedError:
            return {_STORED_VALUES.name: examine(run, _STORED_VALUES, Scope(TenantState(), 0, everything=True))}
        require_restored(run.store, state)
        advice = f"Run `concelier run --tenant {run.store.tenant}`, then verify."
        if state.building or state.relink_all or state.reader_version != READER_VERSION:
            raise ConcelierError(f"a build is unfinished, or the readers are newer. {advice}")
        if state.linked_through and state.linked_rules != RULES_VERSION:
            raise ConcelierError(f"the linking rules are newer than the linksets. {advice}")
        scope = Scope(state, 0, everything=True)
        results = {_STORED_VALUES.name: examine(run, _STORED_VALUES, scope)}
        for check in (*_FOUNDATION, *CHECKS, FINDINGS_AGREE, _DIGEST):
            try:
                results[check.name] = examine(run, check, scope)
            except Exception as error:  # With a damaged key, a check may miss a row that it counts on.
                if not any(result.failed for result in results.values()):
                    raise
                results[check.name] = Checked(failed=1, faults={"stopped early": f"{shortened(repr(error), 200)}"})
        return results
