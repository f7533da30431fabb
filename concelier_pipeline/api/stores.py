"""Open stores, each lent to one thread at a time."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.sqlite import SqliteStore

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


class Stores:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_Open] = []
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "store")

    async def run(self, tenant: str, work: Callable[[Store], Result]) -> Result:
        """In a thread. Raises UnknownTenantError, and never creates a tenant."""

        def borrow_and_work() -> Result:
            return self._use(self._take(tenant) or self._open(tenant), work)

        return await asyncio.get_running_loop().run_in_executor(self._threads, borrow_and_work)

    async def read(self, tenant: str, work: Callable[[Store], Result], brief: bool = False) -> Result:
        """At one moment of the store. A `brief` read of a local file takes less time than handing it to a thread."""

        def at_one_moment(store: Store) -> Result:
            with store.snapshot():
                return work(store)

        if brief and not self._settings.store_url and (held := self._take(tenant)):
            return self._use(held, at_one_moment)
        return await self.run(tenant, at_one_moment)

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

    def _use(self, held: _Open, work: Callable[[Store], Result]) -> Result:
        try:
            return work(held.store)
        finally:
            with self._lock:
                self._idle.append(held)
                surplus = self._idle.pop(0) if len(self._idle) > MOST_IDLE else None
            if surplus:
                surplus.store.close()
