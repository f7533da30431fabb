"""An asset check on one tenant or, in a run with no partition, on every tenant."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import dagster as dg

from concelier_pipeline.defs.markdown import literal
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.opening import list_tenants

# Without partitions a check shows the last run's result: green, while another tenant is broken.
warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


class CheckResult(NamedTuple):
    passed: bool
    # Markdown.
    description: str | None
    metadata: dict[str, Any]

    def for_tenant(
        self, check: dg.AssetCheckKey, tenant: str, severity: dg.AssetCheckSeverity
    ) -> dg.AssetCheckEvaluation:
        """For reporting it outside a run on that tenant's partition."""
        return dg.AssetCheckEvaluation(
            check.asset_key, check.name, severity=severity, partition=tenant, **self._asdict()
        )


def tenant_check(
    asset: dg.AssetKey,
    name: str,
    description: str,
    evaluate: Callable[[Run, dg.AssetCheckExecutionContext], CheckResult],
    severity: dg.AssetCheckSeverity = ERROR,
    blocking: bool = False,
    after: tuple[dg.AssetKey, ...] = (),
) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=asset,
        name=name,
        description=description,
        partitions_def=TENANTS,
        blocking=blocking,
        additional_deps=after,
    )
    def check(context: dg.AssetCheckExecutionContext, concelier: Concelier) -> Any:
        if context.has_partition_key:
            with concelier.run(context) as run:
                result = evaluate(run, context)
            yield dg.AssetCheckResult(severity=severity, **result._asdict())
            return
        # The UI's "Execute all" launches checks with no partition. Dagster cannot place a plain result then.
        tenants = list_tenants(concelier.settings())
        context.instance.add_dynamic_partitions(str(TENANTS.name), tenants)
        for tenant in tenants:
            try:
                with concelier.run(context, tenant) as run:
                    result = evaluate(run, context)
            except dg.Failure as failure:
                result = CheckResult(False, literal(failure.description or ""), {})
            yield result.for_tenant(dg.AssetCheckKey(asset, name), tenant, severity)
        yield dg.Output(None)

    return check
