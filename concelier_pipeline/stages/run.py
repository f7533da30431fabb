"""Defines `Run`, which gives a stage the tenant's store, the settings and the run's id."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.stages.worker_pool import worker_scope
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store, write_lease
from concelier_pipeline.store.state import load_state


@dataclass(frozen=True)
class Run:
    store: Store
    settings: Settings
    id: str
    # Rebuild and check everything, not only what changed.
    full: bool = False

    @contextmanager
    def lease(self) -> Iterator[None]:
        with write_lease(self.store, self.settings.lease_wait_seconds):
            require_restored(self.store, load_state(self.store))
            yield


@contextmanager
def open_run(settings: Settings, tenant: str, run_id: str, full: bool = False, create: bool = True) -> Iterator[Run]:
    with open_store(settings, tenant, create, for_upkeep=True) as store, worker_scope():
        yield Run(store, settings, run_id, full)
