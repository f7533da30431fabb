"""Holds the state that all the requests of one worker process share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Request

from concelier_pipeline.settings import Settings
from concelier_pipeline.web.access.sign_in_link import sign_in_secret_hash
from concelier_pipeline.web.access.token_file import TokenFile
from concelier_pipeline.web.cache_writer import CacheWriter
from concelier_pipeline.web.metrics.request_counts import RequestCounts
from concelier_pipeline.web.store_pool import StorePool


class WorkerState:
    def __init__(self, settings: Settings, on_loopback: bool) -> None:
        self.settings = settings
        self.on_loopback = on_loopback
        self.token_file = TokenFile(settings.home)
        self.sign_in_secret_hash = sign_in_secret_hash()
        self.stores = StorePool(settings)
        self.counts = RequestCounts(settings.home)
        self.cache_writer = CacheWriter(self.stores, self.counts)

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[dict[str, "WorkerState"]]:
        saving_counts = asyncio.create_task(self.counts.save_every_second())
        yield {"worker": self}
        await self.cache_writer.finish()
        saving_counts.cancel()
        self.counts.close()
        self.stores.close()


def worker_of(request: Request) -> WorkerState:
    worker: WorkerState = request.scope["state"]["worker"]
    return worker


# This is async because FastAPI would run a synchronous dependency in a thread.
async def _worker(request: Request) -> WorkerState:
    return worker_of(request)


CurrentWorker = Annotated[WorkerState, Depends(_worker)]
