"""Counts cache hits, writes and rebuilds.

All workers add their counts to one SQLite file in the home, so the counts survive a restart.
"""

import asyncio
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.model.files import make_home
from concelier_pipeline.web.errors import log

COUNTS_FILE = "api-counts.sqlite"
# The kinds of count. A hit is labelled with its source, a write with its result, and a rebuild with the index of its
# histogram bucket. The total rebuild time has an empty label.
HITS, WRITES, REBUILDS, REBUILD_MS = "hits", "writes", "rebuilds", "rebuild-ms"
REBUILD_BOUNDS_MS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 1000)
# The first counts of each second are saved at once, and the rest in one batch at its end. So a quiet server's metrics
# are exact, and a busy one does not write for every request.
IMMEDIATE_SAVES_PER_SECOND = 50
# Saves run on the event loop, so they give up soon. The next save tries again.
_SAVE_TIMEOUT_SECONDS = 0.05

_CREATE = "CREATE TABLE IF NOT EXISTS counts (tenant, kind, label, total, PRIMARY KEY (tenant, kind, label))"
_ADD = """
    INSERT INTO counts VALUES (?, ?, ?, ?)
    ON CONFLICT (tenant, kind, label) DO UPDATE SET total = total + excluded.total
"""


class RequestCounts:
    """Collects and saves one worker's counts. It is not thread-safe: call it only from the event loop."""

    def __init__(self, home: Path) -> None:
        create_counts_file(home)
        self._db = sqlite3.connect(home / COUNTS_FILE, timeout=_SAVE_TIMEOUT_SECONDS)
        # A commit does not wait for the disk. A power cut may lose the last counts, but cannot damage the file.
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._unsaved: dict[tuple[str, str, str], float] = defaultdict(float)
        self._immediate_saves_left = IMMEDIATE_SAVES_PER_SECOND

    def add(self, tenant: str, kind: str, label: str, amount: float = 1) -> None:
        self._unsaved[tenant, kind, label] += amount
        if self._immediate_saves_left:
            self._immediate_saves_left -= 1
            self.save()

    def add_rebuild(self, tenant: str, milliseconds: float) -> None:
        # The time is saved together with the bucket's count, so that a scrape never sees one without the other.
        self._unsaved[tenant, REBUILD_MS, ""] += milliseconds
        self.add(tenant, REBUILDS, str(bisect_left(REBUILD_BOUNDS_MS, milliseconds)))

    def save(self) -> None:
        """Adds the unsaved counts to the file.

        A failure is only logged, since no request should fail over a metric. The counts then stay in memory.
        """
        if not self._unsaved:
            return
        try:
            with self._db:
                self._db.executemany(_ADD, [(*key, amount) for key, amount in self._unsaved.items()])
        except sqlite3.Error as error:
            log.warning("Counts were not saved to %s: %s", COUNTS_FILE, error)
            self._immediate_saves_left = 0
        else:
            self._unsaved.clear()

    async def save_every_second(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._immediate_saves_left = IMMEDIATE_SAVES_PER_SECOND
            self.save()

    def close(self) -> None:
        self.save()
        self._db.close()


def create_counts_file(home: Path) -> None:
    """Creates the counts file if it is missing.

    Call this before the workers start, because SQLite fails if two processes switch a new file to WAL at once.
    """
    with _opened(make_home(home)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(_CREATE)


def read_counts(home: Path, tenants: Collection[str]) -> dict[str, dict[str, float]]:
    """Returns the totals by kind and label, summed over these tenants."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    with _opened(home) as db:
        for tenant, kind, label, total in db.execute("SELECT tenant, kind, label, total FROM counts"):
            if tenant in tenants:
                totals[kind][label] += total
    return totals


def forget_counts(home: Path, tenant: str) -> None:
    if (home / COUNTS_FILE).exists():
        with _opened(home) as db, db:
            db.execute("DELETE FROM counts WHERE tenant = ?", [tenant])


@contextmanager
def _opened(home: Path) -> Iterator[sqlite3.Connection]:
    path = home / COUNTS_FILE
    try:
        with closing(sqlite3.connect(path)) as db:
            yield db
    except sqlite3.Error as error:
        raise StoreError(f"{path} cannot be used: {error}. To reset the counts, delete it and restart") from None
