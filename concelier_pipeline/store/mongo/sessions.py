"""Runs transactions and snapshots.

MongoDB allows write skew: two transactions may each read what the other changes. So every transaction here first
writes its tenant's document, which makes a tenant's transactions take turns, as SQLite's do. The same write fails for
a process that has lost its lease.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from pymongo import ReadPreference
from pymongo.client_session import ClientSession
from pymongo.database import Database
from pymongo.errors import OperationFailure, PyMongoError, ServerSelectionTimeoutError
from pymongo.read_concern import ReadConcern

from concelier_pipeline.model.errors import BusyError, StoreError
from concelier_pipeline.store.mongo.client import DURABLE, Document, explaining
from concelier_pipeline.store.mongo.layout import TENANT

Result = TypeVar("Result")

TENANTS = "tenants"

# Longer than the 90 seconds for which a server, as shipped, may keep the transaction of a killed process.
_TURN_WAIT_SECONDS = 150
_RESTARTS = 3
_SNAPSHOT_TOO_OLD = 239


def _is_transient(error: PyMongoError) -> bool:
    return error.has_error_label("TransientTransactionError") and not isinstance(error, ServerSelectionTimeoutError)


class Sessions:
    def __init__(self, database: Database[Document], tenant: str) -> None:
        self._database = database
        self._tenant = {TENANT: tenant}
        self._tenants = database[TENANTS]
        # The token of the lease, while one is held.
        self.holder: str | None = None
        # The number of transactions that were committed before the open transaction.
        self._turn = 0
        # The writes of the open transaction, kept so that they can be repeated. None outside a transaction.
        self._written: list[Callable[[ClientSession], object]] | None = None
        # The session of the open snapshot, and the number of transactions that the snapshot sees.
        self._reader: ClientSession | None = None
        self._seen = 0

    @cached_property
    def writer(self) -> ClientSession:
        return self._database.client.start_session(causal_consistency=False)

    def close(self) -> None:
        if "writer" in vars(self):
            self.writer.end_session()

    def read(self, query: Callable[[ClientSession | None], Result]) -> Result:
        with explaining(self._database):
            if self._written is not None:
                return self._with_retries(query)
            try:
                return query(self._reader)
            except OperationFailure as error:
                if error.code != _SNAPSHOT_TOO_OLD:
                    raise
            # The snapshot has expired on the server. A new snapshot will do, unless the tenant has changed since.
            present, seen = self._start_snapshot()
            if seen != self._seen:
                present.end_session()
                raise StoreError(
                    "the tenant changed during a read that took longer than MongoDB keeps history. Try again, or "
                    "raise the server's `minSnapshotHistoryWindowInSeconds`"
                )
            self._end_snapshot()
            self._reader = present
            return query(present)

    def write(self, change: Callable[[ClientSession], object]) -> None:
        with self.transaction(), explaining(self._database):
            self._with_retries(change)
            assert self._written is not None
            self._written.append(change)

    def fence(self, holder: str) -> None:
        """Records the new holder of the lease, after which no earlier holder can write."""
        self.write(
            lambda session: self._tenants.update_one(self._tenant, {"$set": {"holder": holder}}, session=session)
        )
        self.holder = holder

    @contextmanager
    def transaction(self, wait: bool = True) -> Iterator[None]:
        if self._written is not None:
            yield
            return
        try:
            with explaining(self._database):
                self._turn = self._take_turn(_TURN_WAIT_SECONDS if wait else 0)
            self._written = []
            yield
            with explaining(self._database):
                self._with_retries(ClientSession.commit_transaction)
        finally:
            self._written = None
            self._abort()

    def _abort(self) -> None:
        if self.writer.in_transaction:
            self.writer.abort_transaction()

    def _take_turn(self, wait_seconds: float) -> int:
        deadline = time.monotonic() + wait_seconds
        mine = self._tenant | ({"holder": self.holder} if self.holder else {})
        while True:
            self._abort()
            self.writer.start_transaction(ReadConcern("snapshot"), DURABLE, ReadPreference.PRIMARY)
            try:
                before = self._tenants.find_one_and_update(mine, {"$inc": {"turns": 1}}, session=self.writer)
            except PyMongoError as error:
                if not _is_transient(error):
                    raise
                if time.monotonic() >= deadline:
                    raise BusyError(f"tenant {self._tenant[TENANT]!r} is being written by another process") from None
                time.sleep(random.uniform(0.005, 0.05))
                continue
            if before is None:
                cause = "another run has taken the write lease of" if self.holder else "someone has deleted"
                raise StoreError(f"{cause} tenant {self._tenant[TENANT]!r}, so this one stopped writing")
            return int(before["turns"])

    def _with_retries(self, step: Callable[[ClientSession], Result]) -> Result:
        """Runs a step of the open transaction, and restarts the transaction if the server has dropped it.

        The server drops a transaction when it restarts, for example, or when its TTL sweep reaches a document first.
        If no other writer has had a turn since, the earlier reads still hold, and the writes can be repeated.
        """
        restarts = 0
        while True:
            try:
                if restarts or not self.writer.in_transaction:
                    self._restart()
                return step(self.writer)
            except PyMongoError as error:
                restarts += 1
                if restarts > _RESTARTS or not _is_transient(error):
                    self._abort()
                    raise

    def _restart(self) -> None:
        if self._take_turn(_TURN_WAIT_SECONDS) != self._turn:
            self._abort()
            raise StoreError(
                "MongoDB dropped a transaction, and another writer came first. Nothing is lost; run again."
            )
        for change in self._written or ():
            change(self.writer)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Makes the reads inside see one moment. It uses no transaction, which the server would end after a minute."""
        if self._reader or self._written is not None:
            yield
            return
        try:
            with explaining(self._database):
                self._reader, self._seen = self._start_snapshot()
            yield
        finally:
            self._end_snapshot()

    def _start_snapshot(self) -> tuple[ClientSession, int]:
        session = self._database.client.start_session(snapshot=True)
        return session, (self._tenants.find_one(self._tenant, session=session) or {}).get("turns", 0)

    def _end_snapshot(self) -> None:
        if self._reader:
            self._reader.end_session()
            self._reader = None
