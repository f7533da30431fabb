"""Defines the `concelier` resource, the tenants' partitions and the run tags that the steps read."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import TYPE_CHECKING

import dagster as dg
from pydantic import Field

from concelier_pipeline.model.errors import OUT_OF_MEMORY, ConcelierError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.progress import sending_notices_to
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.stages.run import Run, open_run

if TYPE_CHECKING:
    from concelier_pipeline.client import Advisories

TENANTS = dg.DynamicPartitionsDefinition(name="tenant")

# A run with this tag set to `true` rebuilds and checks everything.
FULL_TAG = "concelier/full"
# A run with this tag set to `true` reads the tenant's inbox in place of any other input.
INBOX_TAG = "concelier/inbox"

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext


def reads_inbox(context: StepContext) -> bool:
    return context.run.tags.get(INBOX_TAG) == "true"


@contextmanager
def explaining_faults() -> Iterator[None]:
    """Turns an error that a person can act on into a step failure that shows its message, without a traceback."""
    try:
        yield
    except (ConcelierError, OSError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except MemoryError:
        raise dg.Failure(OUT_OF_MEMORY, allow_retries=False) from None


def _checked_partition(name: str) -> str:
    try:
        return checked_slug(name, "tenant")
    except UsageError as error:
        advice = f"`concelier tenant delete {shlex.quote(name)}` removes this partition."
        raise UsageError(*error.args, advice) from None


class Concelier(dg.ConfigurableResource[None]):
    """The store and the settings. They are read from the home at each use, so no credential is in a run's config."""

    home: str | None = Field(None, description="The home folder. By default CONCELIER_HOME, else .concelier.")

    def advisories(self, tenant: str, as_of: str | date | None = None) -> "Advisories":
        """Returns one tenant's published data, which offers frames, `show`, `history` and `match`."""
        from concelier_pipeline.client import Advisories

        return Advisories(tenant, self.home, as_of)

    def settings(self) -> Settings:
        return load_settings(self.home)

    @contextmanager
    def run(self, context: StepContext, tenant: str | None = None) -> Iterator[Run]:
        """Opens the `Run` for one of the pipeline's own steps. The tenant defaults to the step's partition."""
        full = context.run.tags.get(FULL_TAG) == "true"
        with (
            explaining_faults(),
            sending_notices_to(context.log.warning),
            open_run(
                self.settings(), tenant or _checked_partition(context.partition_key), context.run.run_id, full
            ) as run,
        ):
            yield run
