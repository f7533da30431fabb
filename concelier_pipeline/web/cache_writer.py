"""Stores the cache entries that were rebuilt after misses. It works in the background, so no request waits for it."""

import asyncio
from collections.abc import Mapping
from functools import partial

from concelier_pipeline.model.errors import BusyError, ConcelierError
from concelier_pipeline.queries.read_through import Fill, Filling, store_fills
from concelier_pipeline.web.errors import log
from concelier_pipeline.web.metrics.request_counts import WRITES, RequestCounts
from concelier_pipeline.web.store_pool import StorePool

# Misses come in bursts. After this short wait, one commit stores the whole burst.
BATCH_SECONDS = 0.02
# The most entries that may wait for one tenant. The limit also keeps the transaction short, which matters because a run
# may be waiting for the store.
MAX_PENDING = 500
# How often a batch is tried while the store is busy. This is enough to outlast another worker's batch. If a run holds
# the store, the batch is dropped, and later misses rebuild its entries.
ATTEMPTS = 5


class CacheWriter:
    """Writes rebuilt cache entries in batches. It is not thread-safe: call it only from the event loop."""

    def __init__(self, stores: StorePool, counts: RequestCounts) -> None:
        self._stores = stores
        self._counts = counts
        self._pending: dict[str, dict[tuple[str, str], Fill]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def pending(self, tenant: str) -> Filling:
        """Returns the tenant's entries that are not stored yet.

        Call this before reading the store. Otherwise an entry that is stored between the two reads would be missed.
        """
        return self._pending.get(tenant, {})

    def add(self, tenant: str, fill: Fill) -> None:
        pending = self._pending.setdefault(tenant, {})
        if len(pending) >= MAX_PENDING:
            self._counts.add(tenant, WRITES, "busy")
            return
        pending[fill.entry.name, fill.entry.source] = fill
        if tenant not in self._tasks:
            self._tasks[tenant] = asyncio.create_task(self._drain(tenant))

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def _drain(self, tenant: str) -> None:
        try:
            while self._pending[tenant]:
                await self._store_batch(tenant)
        finally:
            del self._pending[tenant], self._tasks[tenant]

    async def _store_batch(self, tenant: str) -> None:
        results: Mapping[str, int]
        for _ in range(ATTEMPTS):
            await asyncio.sleep(BATCH_SECONDS)
            batch = dict(self._pending[tenant])
            try:
                results = await self._stores.run(tenant, partial(store_fills, fills=batch.values()))
            except BusyError:
                results = {"busy": len(batch)}
                continue
            except ConcelierError as error:
                log.warning("The cache of tenant %s was not filled: %r", tenant, str(error))
                results = {"failed": len(batch)}
            break
        # The dict is replaced rather than edited, because requests in other threads may still be reading the old one.
        self._pending[tenant] = {key: fill for key, fill in self._pending[tenant].items() if batch.get(key) is not fill}
        for result, count in results.items():
            self._counts.add(tenant, WRITES, result, count)
