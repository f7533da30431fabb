from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from concelier_pipeline.model.errors import OUT_OF_MEMORY, ConcelierError
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.stages.run import Run, open_run

TENANTS = dg.DynamicPartitionsDefinition(name="tenant")

# A run with this tag set to `true` rebuilds and checks everything.
FULL_TAG = "concelier/full"
# With this one, it reads the tenant's inbox in place of any other input.
INBOX_TAG = "concelier/inbox"

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext


def reads_inbox(context: StepContext) -> bool:
    return context.run.tags.get(INBOX_TAG) == "true"


class Concelier(dg.ConfigurableResource[None]):
    """The store and the settings. They are read from the home at each use, so no credential is in a run's config."""

    def settings(self) -> Settings:
        return load_settings()

    @contextmanager
    def run(self, context: StepContext) -> Iterator[Run]:
        """A fault that a person can act on fails the step with its message."""
        full = context.run.tags.get(FULL_TAG) == "true"
        try:
            with open_run(self.settings(), context.partition_key, context.run.run_id, full) as run:
                yield run
        except (ConcelierError, OSError) as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        except MemoryError:
            raise dg.Failure(OUT_OF_MEMORY, allow_retries=False) from None
