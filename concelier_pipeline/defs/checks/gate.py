"""Defines the checks that block publishing, the check on findings, and the warning about rejected input."""

from collections.abc import Iterator
from functools import partial

import dagster as dg
import msgspec

from concelier_pipeline.defs.checks.per_tenant import ERROR, WARN, CheckResult, tenant_check
from concelier_pipeline.defs.checks.shown_results import (
    keep_failure_in_view,
    keep_result_in_view,
    latest_materialization,
)
from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.names import Names
from concelier_pipeline.queries.problems import count_open_rejections, open_problems
from concelier_pipeline.stages.checks import gate
from concelier_pipeline.stages.checks.scope import Scope
from concelier_pipeline.stages.link.build import finish_build
from concelier_pipeline.stages.reports import MOST_EXAMPLES, Checked, Linked
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.state import load_state

_NAMED_IN_DESCRIPTION = 3


def _to_check_result(check: gate.Check, result: Checked, tenant: str) -> CheckResult:
    extent = result.extent(check.unit)
    counts = {"looked at": extent, "checked": result.checked, "failed": result.failed}
    if not result.failed:
        return CheckResult(True, f"Checked {extent}.", counts)
    faults = table(("at fault", "cause"), ((literal(name), literal(cause)) for name, cause in result.faults.items()))
    names = ", ".join(map(literal, result.faults)) + (" and more" if result.failed > len(result.faults) else "")
    # The command line prints the `message` metadata as the cause of the failure.
    message = str(gate.CheckFailedError({check: result}, tenant))
    return CheckResult(
        False, f"Failed for {names}. {gate.repair_advice(tenant)}", {**counts, "faults": faults, "message": message}
    )


def report_failed_gate(
    context: dg.AssetExecutionContext, error: gate.CheckFailedError
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yields the results of the checks that stopped an asset.

    The asset reports these results itself, because the checks' own steps may not run once the asset has failed.
    """
    names, tenant = Names(tuple(context.asset_key.path[:-1])), context.partition_key
    for asset, check in _BLOCKING:
        if check in error.results:
            key = dg.AssetCheckKey(names.asset(asset), check.name)
            result = _to_check_result(check, error.results[check], tenant)
            yield result.for_tenant(context.instance, key, tenant, ERROR)
            keep_result_in_view(context.instance, key, tenant, context.run.run_id)
            keep_failure_in_view(context.instance, key)


def _gate(check: gate.Check, asset: dg.AssetKey, run: Run, context: dg.AssetCheckExecutionContext) -> CheckResult:
    earlier = _result_in_this_run(check, asset, run, context.instance) if check in gate.OF_LINKSETS else None
    if earlier:
        return _to_check_result(check, earlier, run.store.tenant)
    with run.lease():
        if check in gate.OF_LINKSETS:
            finish_build(run)
        return _to_check_result(check, gate.run_check(run, check), run.store.tenant)


def _result_in_this_run(
    check: gate.Check, asset: dg.AssetKey, run: Run, instance: dg.DagsterInstance
) -> Checked | None:
    """Returns the result that the `linksets` asset got for this check in the current run, if there is one.

    That asset runs its checks before it publishes, so the check's own step does not need to run them again.
    """
    record = latest_materialization(instance, asset, run.store.tenant)
    if record and record.run_id == run.id and record.asset_materialization:
        return msgspec.convert(record.asset_materialization.metadata["report"].value, Linked).checks[check.name]
    return None


def _findings(run: Run, context: dg.AssetCheckExecutionContext) -> CheckResult:
    result = gate.examine(run, gate.FINDINGS_AGREE, Scope(load_state(run.store), 0, everything=run.full))
    return _to_check_result(gate.FINDINGS_AGREE, result, run.store.tenant)


def _rejections(run: Run, context: dg.AssetCheckExecutionContext) -> CheckResult:
    if not (count := count_open_rejections(run.store)):
        return CheckResult(True, None, {"open rejections": 0})
    rejections = open_problems(run.store, "rejected", MOST_EXAMPLES)
    latest = [(literal(problem.name), literal(problem.cause), (problem.at or "")[:10]) for problem in rejections]
    named = "; ".join(f"{name}: {cause}" for name, cause, _ in latest[:_NAMED_IN_DESCRIPTION])
    more = f"; and {count - _NAMED_IN_DESCRIPTION:,} more" if count > _NAMED_IN_DESCRIPTION else ""
    advice = f"Mend and read them again, or close them with `concelier dismiss --tenant {run.store.tenant} NAME`."
    metadata = {"open rejections": count, "latest": table(("file", "cause", "rejected on"), latest)}
    return CheckResult(False, f"Not in the data: {named}{more}. {advice}", metadata)


_BLOCKING = (
    ("observations", gate.EVENTS_COMPLETE),
    ("linksets", gate.DETERMINISM),
    ("linksets", gate.CONFLICT_CODES),
    ("linkset_cache", gate.CACHE_AGREES),
)


def checks(names: Names) -> list[dg.AssetChecksDefinition]:
    blocking = [(names.asset(asset), check) for asset, check in _BLOCKING]
    return [
        *(
            tenant_check(key, check.name, check.description, partial(_gate, check, key), blocking=True)
            for key, check in blocking
        ),
        tenant_check(names.asset("findings"), gate.FINDINGS_AGREE.name, gate.FINDINGS_AGREE.description, _findings),
        tenant_check(
            names.asset("observations"),
            "no_open_rejections",
            "All input was read. A rejection stays open until its file is read without the fault, or it is dismissed.",
            _rejections,
            WARN,
        ),
    ]
