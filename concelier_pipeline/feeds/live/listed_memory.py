"""Remembers, from fetch to fetch, what has been read of a feed that lists its files."""

import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.live.download import Download

_FILE = "read.json"


class Lag(Struct):
    """Tracks a file that was older than `date`, which is the date that the listing gives it."""

    date: str
    since: str
    reads: int = 0


class Memory(Struct):
    # Maps each file's name to the date under which the file was listed when it was read.
    read: dict[str, str] = {}
    behind: dict[str, Lag] = {}
    # The files that are still wanted, and how often each file has failed since it was last downloaded.
    failures: dict[str, int] = {}
    # The digest of the last listing. It is empty until a listing has been read.
    listing_digest: str = ""
    # True if a record has left the listing, and no snapshot has removed the record yet.
    owes_snapshot: bool = True


def load_memory(download: Download) -> Memory:
    if not (file := download.memory / _FILE).exists():
        # A new feed has nothing to remove, so a first read that is cut short need only be finished, not repeated.
        return Memory(owes_snapshot=not download.is_new)
    return msgspec.json.decode(file.read_bytes(), type=Memory)


def save_memory(download: Download, memory: Memory) -> None:
    (download.memory / _FILE).write_bytes(msgspec.json.encode(memory))


def forget_memory(download: Download) -> None:
    (download.memory / _FILE).unlink(missing_ok=True)
