"""Defines the IO manager that passes our assets to other projects' assets as pandas frames.

The IO manager only loads. The stages write to the store themselves.
"""

from typing import TYPE_CHECKING, Any

import dagster as dg

from concelier_pipeline.defs.names import ASSETS, Names
from concelier_pipeline.defs.resources import TENANTS, Concelier, explaining_faults
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.state import load_state

if TYPE_CHECKING:
    import pandas as pd

IO_MANAGER = "concelier_frames"

_NO_PARTITION = "This run has no partition, and so no tenant. Launch it again, and choose a partition or add one."


class _Frames(dg.IOManager):
    def __init__(self, concelier: Concelier) -> None:
        self._concelier = concelier

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Does nothing, because the stage has already written its output to the store."""

    def load_input(self, context: dg.InputContext) -> "pd.DataFrame":
        """Returns one frame for all the tenants that the partition mapping selects, with a `tenant` column."""
        import pandas as pd

        asset = context.asset_key.path[-1]
        table = str((context.definition_metadata or {}).get("table", asset))
        if asset not in ("observations", "linksets", "epss", "findings"):
            raise dg.Failure(f"`{asset}` is no table. Name it in `deps`, or take one that is, such as `linksets`.")
        if asset != "linksets" and table not in (asset, "upstream_records"):
            # The downstream asset could otherwise read the table before this run's linksets are published.
            raise dg.Failure(f"The table `{table}` comes with the asset `linksets`, and not with `{asset}`.")
        if asset == "linksets" and table == "findings":
            raise dg.Failure("The table `findings` comes with the asset `findings`, and not with `linksets`.")
        if not (tenants := sorted(context.asset_partition_keys)):
            raise dg.Failure(f"`{asset}` has no tenant yet. Materialize it for one, or use `concelier run`.")
        context.log.info(f"Loading the table {table} of {len(tenants):,} tenants.")
        with explaining_faults():
            for tenant in tenants if asset == "linksets" else ():
                self._require_published(tenant)
            parts = [self._concelier.advisories(tenant).table(table).assign(tenant=tenant) for tenant in tenants]
        return pd.concat(parts, ignore_index=True).astype({"tenant": "string"})

    def _require_published(self, tenant: str) -> None:
        with open_store(self._concelier.settings(), tenant) as store:
            if not load_state(store).publications:
                raise dg.Failure(f"Tenant {tenant} has no linksets yet. Materialize `linksets` for it first.")


def io_manager(names: Names) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={"concelier"}, description="Loads Concelier's assets as pandas frames.")
    def frames(context: dg.InitResourceContext) -> _Frames:
        concelier = context.resources.concelier
        if context.run and context.instance and "dagster/partition" not in context.run.tags:
            _refuse_our_assets(context.instance, context.run, names)
        _register_tenants(context, concelier)
        return _Frames(concelier)

    return frames


def _refuse_our_assets(instance: dg.DagsterInstance, run: dg.DagsterRun, names: Names) -> None:
    """Fails a run that has no partition, with an explanation, if the run would materialize any of our assets.

    Dagster itself fails on the missing partition before our assets start, so this is the last chance to explain it.
    """
    planned = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    if {record.asset_key for record in planned.records} & set(map(names.asset, ASSETS)):
        raise dg.Failure(_NO_PARTITION, allow_retries=False)


def _register_tenants(context: dg.InitResourceContext, concelier: Concelier) -> None:
    """Adds a partition for every tenant in the store, so that no tenant is missing from a frame.

    This is needed because `concelier run` creates tenants without telling another project's Dagster instance.
    """
    if context.instance:
        with explaining_faults():
            context.instance.add_dynamic_partitions(str(TENANTS.name), list_tenants(concelier.settings()))
