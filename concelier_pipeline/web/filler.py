"""Stores the entries that requests rebuilt, after their answers have gone out."""

import asyncio
from collections.abc import Mapping
from functools import partial

from concelier_pipeline.model.errors import BusyError, ConcelierError
from concelier_pipeline.queries.read_through import Fill, Filling, store_fills
from concelier_pipeline.web.counts import WRITES, RequestCounts
from concelier_pipeline.web.problems import log
from concelier_pipeline.web.stores import Stores

# Misses come in bursts, and one commit can serve them all.
GATHER_SECONDS = 0.02
# For each tenant. It also bounds the transaction, which a run may be waiting for.
MOST_WAITING = 500
# Enough to get past another worker's fill. A run holds the store for longer, and the next miss tries again.
ATTEMPTS = 5


class Filler:
    """For the event loop's thread alone."""

    def __init__(self, stores: Stores, counts: RequestCounts) -> None:
        self._stores = stores
        self._counts = counts
        self._waiting: dict[str, dict[tuple[str, str], Fill]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def filling(self, tenant: str) -> Filling:
        """Take it before reading the store: an entry that is stored meanwhile is then in the one or the other."""
        return self._waiting.get(tenant, {})

    def add(self, tenant: str, fill: Fill) -> None:
        waiting = self._waiting.setdefault(tenant, {})
        if len(waiting) >= MOST_WAITING:
            self._counts.add(tenant, WRITES, "busy")
            return
        waiting[fill.entry.name, fill.entry.source] = fill
        if tenant not in self._tasks:
            self._tasks[tenant] = asyncio.create_task(self._drain(tenant))

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def _drain(self, tenant: str) -> None:
        try:
            while self._waiting[tenant]:
                await self._store_waiting(tenant)
        finally:
            del self._waiting[tenant], self._tasks[tenant]

    async def _store_waiting(self, tenant: str) -> None:
        results: Mapping[str, int]
        for _ in range(ATTEMPTS):
            await asyncio.sleep(GATHER_SECONDS)
            batch = dict(self._waiting[tenant])
            try:
                results = await self._stores.run(tenant, partial(store_fills, fills=batch.values()))
            except BusyError:
                results = {"busy": len(batch)}
                continue
            except ConcelierError as error:
                log.warning("The cache of tenant %s was not filled: %r", tenant, str(error))
                results = {"failed": len(batch)}
            break
        # A new mapping, since readers may still hold the old one.
        self._waiting[tenant] = {key: one for key, one in self._waiting[tenant].items() if batch.get(key) is not one}
        for result, count in results.items():
            self._counts.add(tenant, WRITES, result, count)
