"""Builds asset checks that run on one tenant or, in a run with no partition, on every tenant."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import dagster as dg

from concelier_pipeline.defs.checks.shown_results import keep_failure_in_view, keep_result_in_view, target_of
from concelier_pipeline.defs.display.markdown import literal
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.opening import list_tenants

# Partitioned checks are a preview feature of Dagster, but we need them. Without partitions, a check shows only the
# last run's result, which may be green while another tenant is broken.
warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


class CheckResult(NamedTuple):
    passed: bool
    # The text that the UI shows for the result, in Markdown.
    description: str | None
    metadata: dict[str, Any]

    def for_tenant(
        self, instance: dg.DagsterInstance, check: dg.AssetCheckKey, tenant: str, severity: dg.AssetCheckSeverity
    ) -> dg.AssetCheckEvaluation:
        """Returns this result in the form that a sensor, or any step, can report for the tenant."""
        return dg.AssetCheckEvaluation(
            check.asset_key,
            check.name,
            severity=severity,
            partition=tenant,
            target_materialization_data=target_of(instance, check.asset_key, tenant),
            **self._asdict(),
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
    key = dg.AssetCheckKey(asset, name)

    def result_or_failure(context: dg.AssetCheckExecutionContext, concelier: Concelier, tenant: str) -> CheckResult:
        try:
            with concelier.run(context, tenant) as run:
                return evaluate(run, context)
        except Exception as error:  # A tenant that cannot be checked fails, and the others are still checked.
            cause = error.description if isinstance(error, dg.Failure) else repr(error)
            return CheckResult(False, literal(cause or ""), {})

    @dg.asset_check(
        asset=asset,
        name=name,
        description=description,
        partitions_def=TENANTS,
        blocking=blocking,
        additional_deps=after,
    )
    def check(context: dg.AssetCheckExecutionContext, concelier: Concelier) -> Any:
        instance = context.instance
        if context.has_partition_key:
            with concelier.run(context) as run:
                result = evaluate(run, context)
            yield dg.AssetCheckResult(severity=severity, **result._asdict())
            keep_result_in_view(instance, key, context.partition_key, context.run.run_id)
        else:
            # The UI's "Execute all" launches checks with no partition. Dagster could not assign a plain
            # `AssetCheckResult` to a tenant then, so each result is reported as an evaluation that names its tenant.
            tenants = list_tenants(concelier.settings())
            instance.add_dynamic_partitions(str(TENANTS.name), tenants)
            for tenant in tenants:
                yield result_or_failure(context, concelier, tenant).for_tenant(instance, key, tenant, severity)
            yield dg.Output(None)
        keep_failure_in_view(instance, key)

    return check
