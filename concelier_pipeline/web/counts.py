"""What the API's workers count, in files of the home that any process can add up.

Each worker maps one file into memory, so a count costs no system call, shows at once and outlives the worker.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from pathlib import Path

from filelock import FileLock
from prometheus_client.mmap_dict import MmapedDict

from concelier_pipeline.model.files import make_folder

HITS, WRITES, REBUILDS, REBUILD_SUM = "hits", "writes", "rebuilds", "rebuild-sum"
REBUILD_BOUNDS_MS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 1000)


def _folder(home: Path) -> Path:
    return home / "api-counts"


class Counts:
    """For the event loop's thread alone."""

    def __init__(self, home: Path) -> None:
        make_folder(home, _folder(home))
        # A new worker takes over the file of one that has ended, so there are never more files than workers at once.
        for slot in count():
            self._lock = FileLock(_folder(home) / f"{slot}.lock", thread_local=False)
            try:
                self._lock.acquire(blocking=False)
            except TimeoutError:
                continue
            self._values = MmapedDict(_folder(home) / f"{slot}.counts")  # type: ignore[no-untyped-call]
            return

    def add(self, tenant: str, kind: str, label: str, amount: float = 1) -> None:
        key = f"{tenant} {kind} {label}"
        self._values.write_value(key, self._values.read_value(key)[0] + amount, 0)  # type: ignore[no-untyped-call]

    def add_rebuild(self, tenant: str, milliseconds: float) -> None:
        self.add(tenant, REBUILDS, str(bisect_left(REBUILD_BOUNDS_MS, milliseconds)))
        self.add(tenant, REBUILD_SUM, "", milliseconds)


def read_counts(home: Path, tenants: Collection[str]) -> dict[str, dict[str, float]]:
    """By kind and label, the sum over these tenants and all workers, past and present."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for file in sorted(_folder(home).glob("*.counts")):
        for key, value, _, _ in MmapedDict.read_all_values_from_file(file):  # type: ignore[no-untyped-call]
            tenant, _, counted = key.partition(" ")
            if tenant in tenants:
                kind, _, label = counted.partition(" ")
                totals[kind][label] += value
    return totals
