"""Defines the `observations` asset as three kinds of step, so that workers share the reading of a large input."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from concelier_pipeline.defs import assets
from concelier_pipeline.defs.frames import IO_MANAGER
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import TENANTS, Concelier, reads_inbox
from concelier_pipeline.stages.observe import shards

warnings.filterwarnings("ignore", "Parameter `data_version` of initializer `Output", dg.BetaWarning)


@dg.op(ins={"feeds": dg.In(dg.Nothing)}, out={"plan": dg.Out(), "numbers": dg.DynamicOut()})
def split(context: dg.OpExecutionContext, config: assets.ObservationsConfig, concelier: Concelier) -> Iterator[Any]:
    """Decides whether the input is worth splitting."""
    with concelier.run(context) as run:
        plan = None if reads_inbox(context) else shards.split(run, config.request())
    yield dg.Output(plan, "plan")
    for number in range(plan.shards if plan else 0):
        yield dg.DynamicOutput(number, str(number), "numbers")


@dg.op
def read_shard(context: dg.OpExecutionContext, concelier: Concelier, plan: Any, number: int) -> Any:
    """Reads its share of the files. Nothing becomes current."""
    with concelier.run(context) as run:
        share = shards.read_shard(run, plan, number)
    context.add_output_metadata({"records read": share.report.read})
    return share


@dg.op(out=dg.Out(io_manager_key=IO_MANAGER))
def gather(
    context: dg.OpExecutionContext,
    config: assets.ObservationsConfig,
    concelier: Concelier,
    plan: Any,
    shares: list[Any],
) -> dg.Output[Any]:
    """Applies what the shards read, or reads an input that was not split."""
    with concelier.run(context) as run:
        report = shards.gather(run, plan, shares) if plan else assets.read_whole(context, config, run)
        result = assets.observed(run, report)
    return dg.Output(None, metadata=result.metadata, data_version=result.data_version)


@dg.config_mapping(config_schema=assets.ObservationsConfig.to_config_schema().as_field())
def _same_input(given: dict[str, Any]) -> dict[str, Any]:
    return {"split": {"config": given}, "gather": {"config": given}}


def in_shards(names: Names, in_one_step: dg.AssetsDefinition) -> dg.AssetsDefinition:
    spec = in_one_step.get_asset_spec()

    @dg.graph_asset(
        key=spec.key,
        description=spec.description,
        group_name=spec.group_name,
        ins={"feeds": dg.AssetIn(names.asset("feeds"), dagster_type=dg.Nothing)},
        config=_same_input,
        partitions_def=TENANTS,
        metadata=spec.metadata,
        kinds=spec.kinds,
    )
    def observations(feeds: None) -> Any:
        plan, numbers = split(feeds)
        return gather(plan, numbers.map(lambda number: read_shard(plan, number)).collect())

    return observations
