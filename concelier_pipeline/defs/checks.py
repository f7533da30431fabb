import warnings

import dagster as dg

from concelier_pipeline.defs.assets import linkset_cache, linksets, observations
from concelier_pipeline.defs.markdown import literal, table
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.checks import gate
from concelier_pipeline.stages.reports import Checked

# Without partitions a check shows the last run's result: green, while another tenant is broken.
warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)


def verdict(check: gate.Check, result: Checked) -> dg.AssetCheckResult:
    counts = {"checked": result.checked, "failed": result.failed, "checked everything": result.everything}
    if not result.failed:
        return dg.AssetCheckResult(passed=True, metadata=counts)
    faults = table(("at fault", "cause"), ((literal(name), literal(cause)) for name, cause in result.faults.items()))
    names = ", ".join(map(literal, result.faults)) + (" and more" if result.failed > len(result.faults) else "")
    return dg.AssetCheckResult(
        passed=False,
        description=f"Failed for {names}. {gate.MENDING}",
        # The command line shows `message`.
        metadata={**counts, "faults": faults, "message": str(gate.CheckFailedError(check, result))},
    )


def _blocking(check: gate.Check, asset: dg.AssetsDefinition) -> dg.AssetChecksDefinition:
    @dg.asset_check(asset=asset, name=check.name, description=check.description, partitions_def=TENANTS, blocking=True)
    def blocking_check(context: dg.AssetCheckExecutionContext, concelier: Concelier) -> dg.AssetCheckResult:
        with concelier.run(context) as run:
            result = gate.run_check(run, check)
        return verdict(check, result)

    return blocking_check


CHECKS = [
    _blocking(gate.EVENTS_COMPLETE, observations),
    _blocking(gate.DETERMINISM, linksets),
    _blocking(gate.CONFLICT_CODES, linksets),
    _blocking(gate.CACHE_AGREES, linkset_cache),
]
