import warnings

import dagster as dg
import msgspec

from concelier_pipeline.defs.assets import linkset_cache, linksets, observations
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.checks import gate

# Without partitions a check shows the last run's result: green, while another tenant is broken.
warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)


def _blocking(check: gate.Check, asset: dg.AssetsDefinition) -> dg.AssetChecksDefinition:
    @dg.asset_check(asset=asset, name=check.name, description=check.description, partitions_def=TENANTS, blocking=True)
    def blocking_check(context: dg.AssetCheckExecutionContext, concelier: Concelier) -> dg.AssetCheckResult:
        with concelier.run(context) as run:
            result = gate.run_check(run, check)
        return dg.AssetCheckResult(
            passed=not result.failed,
            description=str(gate.CheckFailedError(check, result)) if result.failed else None,
            metadata=msgspec.to_builtins(result),
        )

    return blocking_check


CHECKS = [
    _blocking(gate.EVENTS_COMPLETE, observations),
    _blocking(gate.DETERMINISM, linksets),
    _blocking(gate.CONFLICT_CODES, linksets),
    _blocking(gate.CACHE_AGREES, linkset_cache),
]
