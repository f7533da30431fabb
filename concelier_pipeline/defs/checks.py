"""The checks that hold back publishing, and the warning for input that was rejected."""

from functools import partial

from concelier_pipeline.defs.markdown import literal, table
from concelier_pipeline.defs.tenant_checks import WARN, Verdict, tenant_check
from concelier_pipeline.queries.unread import count_open_rejections, open_rejections
from concelier_pipeline.stages.checks import gate
from concelier_pipeline.stages.reports import MOST_EXAMPLES, Checked
from concelier_pipeline.stages.run import Run

_NAMED_IN_DESCRIPTION = 3


def verdict(check: gate.Check, result: Checked, tenant: str) -> Verdict:
    extent = result.extent(check.unit)
    counts = {"looked at": extent, "checked": result.checked, "failed": result.failed}
    if not result.failed:
        return Verdict(True, f"Checked {extent}.", counts)
    faults = table(("at fault", "cause"), ((literal(name), literal(cause)) for name, cause in result.faults.items()))
    names = ", ".join(map(literal, result.faults)) + (" and more" if result.failed > len(result.faults) else "")
    # The command line shows `message`.
    message = str(gate.CheckFailedError(check, result, tenant))
    return Verdict(
        False, f"Failed for {names}. {gate.repair_advice(tenant)}", {**counts, "faults": faults, "message": message}
    )


def _gate(check: gate.Check, run: Run) -> Verdict:
    return verdict(check, gate.run_check(run, check), run.store.tenant)


def _rejections(run: Run) -> Verdict:
    if not (count := count_open_rejections(run.store)):
        return Verdict(True, None, {"open rejections": 0})
    latest = [(literal(one.name), literal(one.cause), one.at[:10]) for one in open_rejections(run.store, MOST_EXAMPLES)]
    named = "; ".join(f"{name}: {cause}" for name, cause, _ in latest[:_NAMED_IN_DESCRIPTION])
    more = f"; and {count - _NAMED_IN_DESCRIPTION:,} more" if count > _NAMED_IN_DESCRIPTION else ""
    advice = f"Mend and read them again, or close them with `concelier dismiss --tenant {run.store.tenant} NAME`."
    metadata = {"open rejections": count, "latest": table(("file", "cause", "rejected on"), latest)}
    return Verdict(False, f"Not in the data: {named}{more}. {advice}", metadata)


_BLOCKING = (
    ("observations", gate.EVENTS_COMPLETE),
    ("linksets", gate.DETERMINISM),
    ("linksets", gate.CONFLICT_CODES),
    ("linkset_cache", gate.CACHE_AGREES),
)
CHECKS = [
    *(tenant_check(asset, one.name, one.description, partial(_gate, one), blocking=True) for asset, one in _BLOCKING),
    tenant_check(
        "observations",
        "no_open_rejections",
        "All input was read. A rejection stays open until its file is read without the fault, or it is dismissed.",
        _rejections,
        WARN,
    ),
]
