"""Open stores, each lent to one thread at a time."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import FORMAT_VERSION, Store
from concelier_pipeline.store.sqlite.store import SqliteStore

Result = TypeVar("Result")

THREADS = 8
# Across tenants. Each holds files or sockets, and a page cache.
MOST_IDLE = 32


class _Open(NamedTuple):
    store: Store
    file: int | None


def _file_of(store: Store) -> int | None:
    """An open file goes on answering after someone has deleted or replaced it."""
    try:
        return store.path.stat().st_ino if isinstance(store, SqliteStore) else 0
    except OSError:
        return None


def _at_one_moment(work: Callable[[Store], Result], store: Store) -> Result:
    with store.snapshot():
        return work(store)


class Stores:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_Open] = []
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "store")

    async def run(self, tenant: str, work: Callable[[Store], Result]) -> Result:
        """In a thread. Raises UnknownTenantError, and never creates a tenant."""

        def borrow_and_work() -> Result:
            held = self._take(tenant) or self._open(tenant)
            try:
                return work(held.store)
            finally:
                self._give_back(held)

        return await asyncio.get_running_loop().run_in_executor(self._threads, borrow_and_work)

    async def read(self, tenant: str, work: Callable[[Store], Result], brief: bool = False) -> Result:
        """At one moment of the store. A `brief` read of a local file takes less time than handing it to a thread."""
        if brief and not self._settings.store_url and (held := self._take(tenant)):
            try:
                return _at_one_moment(work, held.store)
            finally:
                self._give_back(held)
        return await self.run(tenant, partial(_at_one_moment, work))

    def close(self) -> None:
        self._threads.shutdown()
        for held in self._idle:
            held.store.close()

    def _open(self, tenant: str) -> _Open:
        store = open_store(self._settings, tenant).__enter__()
        return _Open(store, _file_of(store))

    def _take(self, tenant: str) -> _Open | None:
        with self._lock:
            for held in reversed(self._idle):
                if held.store.tenant == tenant:
                    self._idle.remove(held)
                    if held.file is not None and held.file == _file_of(held.store):
                        return held
                    held.store.close()
        return None

    def _give_back(self, held: _Open) -> None:
        # Kept open, it would go on reading the old format after a run has migrated the tenant.
        if held.store.format_version < FORMAT_VERSION:
            held.store.close()
            return
        with self._lock:
            self._idle.append(held)
            if len(self._idle) > MOST_IDLE:
                self._idle.pop(0).store.close()
