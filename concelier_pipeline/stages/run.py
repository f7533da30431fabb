"""What a stage works with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state

# Told the name of the work, how much is done and, if known, out of how much. A front door sets it, since
# Dagster stands between that door and the stages.
progress_listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("progress", default=None)


def report_progress(work: str, done: int, total: int | None = None) -> None:
    if listener := progress_listener.get():
        listener(work, done, total)


@dataclass(frozen=True)
class Run:
    store: Store
    settings: Settings
    id: str
    # Rebuild and check everything, not only what changed.
    full: bool = False

    @contextmanager
    def lease(self) -> Iterator[None]:
        with self.store.lease(self.settings.lease_wait_seconds):
            if load_state(self.store).restoring:
                raise ConcelierError("a restore into this tenant was interrupted; run `concelier restore` again")
            yield


@contextmanager
def open_run(settings: Settings, tenant: str, run_id: str, full: bool = False, create: bool = True) -> Iterator[Run]:
    with open_store(settings, tenant, create) as store:
        yield Run(store, settings, run_id, full)
