"""Defines and runs the checks, and records in the store which have passed.

The store has to remember that, because Dagster's blocking checks hold within one run only.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.stages.checks.cache import check_cache
from concelier_pipeline.stages.checks.conflicts import check_conflicts
from concelier_pipeline.stages.checks.determinism import check_determinism
from concelier_pipeline.stages.checks.events import check_events
from concelier_pipeline.stages.checks.findings import check_findings
from concelier_pipeline.stages.checks.scope import SAMPLE, Outcome, Scope
from concelier_pipeline.stages.reports import Checked
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Compare, OneOf, Store, key_pages
from concelier_pipeline.store.state import TenantState, editing_state, load_state
from concelier_pipeline.store.tables import CACHE, LINKSETS, MATCHED_WATCHES, STAGED


def repair_advice(tenant: str) -> str:
    return f"`concelier replay --tenant {tenant}` builds everything again from the upstream records."


class Check(NamedTuple):
    name: str
    description: str
    # The name of what the check counts, in the plural.
    unit: str
    # Returns a number that rises whenever there is something new to check.
    position: Callable[[TenantState], int]
    examine: Callable[[Run, Scope], Iterator[Outcome]]
    # Returns the number of items in the whole store, checked or not.
    total: Callable[[Store], int] | None = None


def _linksets_after_publishing(store: Store) -> int:
    # A linkset that is staged for removal has no facets.
    total = load_state(store).tally.get("linksets", 0) + store.count(STAGED, Compare("facets", ">", ""))
    for keys in key_pages(store, STAGED, size=10_000):
        total -= store.count(LINKSETS, OneOf("key", keys))
    return total


EVENTS_COMPLETE = Check(
    "events_complete",
    "Every revision has its event, and each event fits the published JSON Schema.",
    "events",
    lambda state: state.revisions,
    check_events,
    lambda store: load_state(store).revisions,
)
DETERMINISM = Check(
    "determinism",
    "Linksets built again from shuffled input have the same bytes. A large run checks a seeded sample.",
    "linksets",
    lambda state: state.build,
    check_determinism,
    _linksets_after_publishing,
)
CONFLICT_CODES = Check(
    "conflict_reason_codes",
    "Conflicts have known reason codes only, and each is borne out by the linkset's members.",
    "linksets",
    lambda state: state.build,
    check_conflicts,
    _linksets_after_publishing,
)
CACHE_AGREES = Check(
    "cache_agrees",
    "Each cache entry has the bytes of the linkset that its id leads to, and linkset events fit their schema.",
    "cache entries",
    lambda state: state.cached_through,
    check_cache,
    lambda store: store.count(CACHE),
)
# This check blocks neither publishing nor the release of events, so it is not among CHECKS.
FINDINGS_AGREE = Check(
    "findings_agree",
    "A sample of the watched products has the findings that a fresh match gives, and their events fit the schema.",
    "watches",
    lambda state: state.finding_events,
    check_findings,
    lambda store: store.count(MATCHED_WATCHES),
)

OF_LINKSETS = (DETERMINISM, CONFLICT_CODES)
BEFORE_PUBLISHING = (EVENTS_COMPLETE, *OF_LINKSETS)
BEFORE_RELEASE = (EVENTS_COMPLETE, CACHE_AGREES)
CHECKS = (*BEFORE_PUBLISHING, CACHE_AGREES)


class CheckFailedError(ConcelierError):
    def __init__(self, results: dict[Check, Checked], tenant: str) -> None:
        lines = []
        for check, result in results.items():
            if result.failed:
                effect = ", so publishing stopped" * (check in CHECKS)
                lines.append(f"the check {check.name} failed for {result.failed:,}{effect}.")
                lines += [f"  {name}: {cause}" for name, cause in result.faults.items()]
        super().__init__(*lines, repair_advice(tenant))
        self.results = results


def examine(run: Run, check: Check, scope: Scope) -> Checked:
    result = Checked(everything=scope.everything)
    try:
        for checked, faults in check.examine(run, scope):
            result.include(checked, faults)
            report_progress(f"Checking {check.name}", result.checked)
        result.total = check.total(run.store) if check.total else result.checked
    except DamagedError as error:
        result.include(0, {"stopped early": str(error)})
    return result


def is_build_unfinished(state: TenantState) -> bool:
    """Tells whether the build is half done, or comes from earlier readers or rules. It would then fail the checks."""
    return state.building or state.relink_all or state.linked_rules not in (0, RULES_VERSION)


def run_check(run: Run, check: Check) -> Checked:
    """Checks what is new since the check last passed. A check that has failed examines everything until it passes."""
    with run.lease():
        state = load_state(run.store)
        everything = run.full or check.name in state.failing or (state.revisions <= SAMPLE and not state.backfill_at)
        result = examine(run, check, Scope(state, state.passed.get(check.name, 0), everything))
        with editing_state(run.store) as state:
            state.failing = [name for name in state.failing if name != check.name]
            if result.failed:
                state.failing.append(check.name)
            else:
                state.passed[check.name] = check.position(state)
    return result


def require(run: Run, checks: Iterable[Check]) -> None:
    """Runs each check that has not passed on the store's present content. The caller must hold the lease."""
    for check in checks:
        state = load_state(run.store)
        passed = check.name not in state.failing and state.passed.get(check.name) == check.position(state)
        if (not passed or is_build_unfinished(state)) and (result := run_check(run, check)).failed:
            raise CheckFailedError({check: result}, run.store.tenant)
