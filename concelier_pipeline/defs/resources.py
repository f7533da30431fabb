from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from concelier_pipeline.model.errors import OUT_OF_MEMORY, ConcelierError
from concelier_pipeline.model.progress import sending_notices_to
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.stages.run import Run, open_run

TENANTS = dg.DynamicPartitionsDefinition(name="tenant")

# A run with this tag set to `true` rebuilds and checks everything.
FULL_TAG = "concelier/full"
# With this one, it reads the tenant's inbox in place of any other input.
INBOX_TAG = "concelier/inbox"

_ASSETS = ("feeds", "observations", "linksets", "linkset_cache", "emitted_events")
_NO_TENANT = "This run has no partition, and so no tenant. Launch it again, and choose a partition or add one."

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext


def reads_inbox(context: StepContext) -> bool:
    return context.run.tags.get(INBOX_TAG) == "true"


class Concelier(dg.ConfigurableResource[None]):
    """The store and the settings. They are read from the home at each use, so no credential is in a run's config."""

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        """This is the last moment to explain a missing partition: Dagster stumbles on it before our assets start."""
        run, instance = context.run, context.instance
        if run and instance and "dagster/partition" not in run.tags:
            planned = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
            keys = (entry.dagster_event.asset_key for entry in planned if entry.dagster_event)
            if any(key and key.path[-1] in _ASSETS for key in keys):
                raise dg.Failure(_NO_TENANT, allow_retries=False)

    def settings(self) -> Settings:
        return load_settings()

    @contextmanager
    def run(self, context: StepContext, tenant: str | None = None) -> Iterator[Run]:
        """On the step's partition, unless told. A fault that a person can act on fails the step with its message."""
        full = context.run.tags.get(FULL_TAG) == "true"
        try:
            with (
                sending_notices_to(context.log.warning),
                open_run(self.settings(), tenant or context.partition_key, context.run.run_id, full) as run,
            ):
                yield run
        except (ConcelierError, OSError) as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        except MemoryError:
            raise dg.Failure(OUT_OF_MEMORY, allow_retries=False) from None
