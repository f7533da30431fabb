"""Keeps a pool of open stores. Each store is used by one thread at a time."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.sqlite.store import SqliteStore

Result = TypeVar("Result")

THREADS = 8
# The limit is for all tenants together. An idle store still holds files or sockets, and a page cache.
MAX_IDLE_STORES = 32


class _PooledStore(NamedTuple):
    store: Store
    # An open SQLite file stays readable after it is deleted or replaced. A different inode reveals that.
    inode: int | None


def _inode(store: Store) -> int | None:
    """Returns the inode of the store's file: None if the file is gone, and 0 for a store that is not a file."""
    try:
        return store.path.stat().st_ino if isinstance(store, SqliteStore) else 0
    except OSError:
        return None


def _in_snapshot(work: Callable[[Store], Result], store: Store) -> Result:
    with store.snapshot():
        return work(store)


class StorePool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_PooledStore] = []
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "store")

    async def run(self, tenant: str, work: Callable[[Store], Result]) -> Result:
        """Calls `work` in a thread. Raises UnknownTenantError, and never creates a tenant."""

        def borrow_and_work() -> Result:
            pooled = self._take_idle(tenant) or self._open(tenant)
            try:
                return work(pooled.store)
            finally:
                self._give_back(pooled)

        return await asyncio.get_running_loop().run_in_executor(self._threads, borrow_and_work)

    async def read(self, tenant: str, work: Callable[[Store], Result], quick: bool = False) -> Result:
        """Works like `run`, but all of `work` sees one snapshot of the store.

        Set `quick` for a few lookups by key. On SQLite they then run on the event loop, since a thread would cost more.
        """
        if quick and not self._settings.store_url and (pooled := self._take_idle(tenant)):
            try:
                return _in_snapshot(work, pooled.store)
            finally:
                self._give_back(pooled)
        return await self.run(tenant, partial(_in_snapshot, work))

    def close(self) -> None:
        self._threads.shutdown()
        for pooled in self._idle:
            pooled.store.close()

    def _open(self, tenant: str) -> _PooledStore:
        store = open_store(self._settings, tenant).__enter__()
        return _PooledStore(store, _inode(store))

    def _take_idle(self, tenant: str) -> _PooledStore | None:
        with self._lock:
            for pooled in reversed(self._idle):
                if pooled.store.tenant == tenant:
                    self._idle.remove(pooled)
                    if pooled.inode is not None and pooled.inode == _inode(pooled.store):
                        return pooled
                    pooled.store.close()
        return None

    def _give_back(self, pooled: _PooledStore) -> None:
        with self._lock:
            self._idle.append(pooled)
            if len(self._idle) > MAX_IDLE_STORES:
                self._idle.pop(0).store.close()
