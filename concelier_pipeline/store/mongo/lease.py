"""Holds a tenant's write lease. The lease expires by the server's clock, so its holders' clocks play no part."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from concelier_pipeline.model.errors import BusyError
from concelier_pipeline.store.mongo.client import Document, explaining
from concelier_pipeline.store.mongo.layout import TENANT
from concelier_pipeline.store.mongo.sessions import Sessions

LEASES = "leases"

LIFE_SECONDS = 10.0
_RENEWALS_A_LIFE = 5
_POLL_SECONDS = 0.2


def _extended() -> Document:
    return {"expiresAt": {"$add": ["$$NOW", int(LIFE_SECONDS * 1000)]}}


@contextmanager
def holding(leases: Collection[Document], tenant: str, sessions: Sessions, wait_seconds: float) -> Iterator[None]:
    if sessions.holder:
        yield
        return
    holder = secrets.token_hex(12)
    mine = {TENANT: tenant, "holder": holder}
    with explaining(leases.database):
        before = _take(leases, tenant, {"holder": holder, "session": sessions.writer.session_id}, wait_seconds)
    done = threading.Event()
    threading.Thread(target=_renew, args=(leases, mine, done), name="lease renewal", daemon=True).start()
    try:
        if abandoned := before.get("session"):
            # The previous holder's open transaction would block the tenant until the server timed it out.
            # If this user may not end another user's session, that timeout is the fallback.
            with suppress(PyMongoError):
                leases.database.client.admin.command("killSessions", [abandoned])
        sessions.fence(holder)
        yield
    finally:
        done.set()
        sessions.holder = None
        # If the lease cannot be released, it expires by itself.
        with suppress(PyMongoError):
            leases.update_one(mine, {"$unset": {"holder": 1, "session": 1, "expiresAt": 1}})


def _take(leases: Collection[Document], tenant: str, claim: Document, wait_seconds: float) -> Document:
    """Waits for the lease and takes it. Returns the lease's document as it was before."""
    deadline = time.monotonic() + wait_seconds
    # A missing date compares as less than any date, so a lease without `expiresAt` is free.
    free = {TENANT: tenant, "$expr": {"$lt": ["$expiresAt", "$$NOW"]}}
    while (before := leases.find_one_and_update(free, [{"$set": claim | _extended()}])) is None:
        # An upsert cannot be asked for together with `$expr`.
        if leases.update_one({TENANT: tenant}, {"$setOnInsert": {TENANT: tenant}}, upsert=True).upserted_id:
            continue
        if time.monotonic() >= deadline:
            raise BusyError(f"another run is still writing to tenant {tenant!r}")
        time.sleep(_POLL_SECONDS)
    return before


def _renew(leases: Collection[Document], mine: Document, done: threading.Event) -> None:
    while not done.wait(LIFE_SECONDS / _RENEWALS_A_LIFE):
        with suppress(PyMongoError):
            leases.update_one(mine, [{"$set": _extended()}])
