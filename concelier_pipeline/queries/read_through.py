"""Reads the linkset cache, and fills the cache with the entries that a reader had to rebuild."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.times import format_time, now
from concelier_pipeline.snapshot.cache_entries import CacheKey, cache_entry, warm_key
from concelier_pipeline.snapshot.catalog import Present, resolve
from concelier_pipeline.snapshot.linksets import leads_to, load_observations
from concelier_pipeline.store.checksums import is_intact
from concelier_pipeline.store.packing import DamagedError, decompress
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.tables import CACHE, LINKSETS, CacheRow, LinksetRow


class LinksetVersion(NamedTuple):
    """Identifies one published version of a linkset."""

    key: str
    advisory_id: str
    source: str
    content_hash: str
    built_by: str


class Fill(NamedTuple):
    entry: CacheRow
    built_from: LinksetVersion


class Answer(NamedTuple):
    linkset: LinksetVersion
    source: str
    document: bytes
    # On a cache miss: the entry to store once the answer has been sent, and how long the rebuild took.
    fill: Fill | None = None
    rebuild_ms: float = 0


# The fills that are waiting to be stored, by folded id and source.
Filling = Mapping[tuple[str, str], Fill]


class _MemberSource(Struct, gc=False):
    source: str


class _Names(Struct, gc=False):
    aliases: list[str]
    observations: list[str]
    members: list[_MemberSource]


_ANSWER_COLUMNS = ("source", "created_at", "document")
_decode_names = msgspec.json.Decoder(_Names).decode


def read_through(store: Store, asked: str, source: str | None, ttl_seconds: int | None, filling: Filling) -> Answer:
    """Returns the cached answer, or rebuilds it on a miss. Call this inside `store.snapshot()`. It writes nothing."""
    head = _head(store, asked)
    name, wanted = (head.key, head.source) if source is None else (fold(asked.strip()), source)
    oldest = format_time(datetime.fromtimestamp(max(0, time.time() - ttl_seconds), UTC)) if ttl_seconds else ""
    # A damaged entry counts as missing.
    with suppress(DamagedError):
        for entry_source, created_at, document in store.select(CACHE, _ANSWER_COLUMNS, OneOf("name", (name,))):
            if entry_source == wanted and created_at >= oldest:
                return Answer(head, wanted, document)
    if (fill := filling.get((name, wanted))) and fill.built_from == head and fill.entry.created_at >= oldest:
        return Answer(head, wanted, fill.entry.document)

    began = time.perf_counter()
    entry = rebuild_entry(store, get(store, LINKSETS, [head.key])[head.key], asked, source, now())
    return Answer(head, wanted, entry.document, Fill(entry, head), (time.perf_counter() - began) * 1000)


def _head(store: Store, asked: str) -> LinksetVersion:
    # Most requests name the linkset itself, which takes one read.
    found = is_advisory_id(asked) and store.select(LINKSETS, LinksetVersion._fields, OneOf("key", (fold(asked),)))
    found = found or store.select(LINKSETS, LinksetVersion._fields, OneOf("key", (resolve(Present(store), asked),)))
    return LinksetVersion(*found[0])


def rebuild_entry(store: Store, row: LinksetRow, asked: str, source: str | None, filled_at: str) -> CacheRow:
    """Builds the cache entry that answers a request, from the linkset that the requested id leads to."""
    if not is_intact(row):
        raise DamagedError(f"the linkset {row.advisory_id}")
    if source is None:
        return cache_entry(warm_key(store.tenant, row), row, filled_at)
    names = _decode_names(decompress(row.body))
    sources = {member.source for member in names.members}
    if source not in sources:
        raise NotFoundError(
            f"{row.advisory_id} has no member from {source!r}; its sources are: {', '.join(sorted(sources))}"
        )
    return cache_entry(CacheKey(store.tenant, _spelling(store, row, names, asked), source), row, filled_at)


def _spelling(store: Store, row: LinksetRow, names: _Names, asked: str) -> str:
    name = fold(asked.strip())
    for known in (row.advisory_id, *names.aliases):
        if fold(known) == name:
            return known
    # Some ids lead to a linkset without being among its aliases, such as a CVE that has no linkset of its own.
    members = load_observations(store, names.observations).values()
    return min(known for member in members for known in (member.advisory_id, *member.aliases) if fold(known) == name)


def store_fills(store: Store, fills: Iterable[Fill]) -> Counter[str]:
    """Stores the fills, and returns their number by result. Raises BusyError rather than wait for a writer."""
    results: Counter[str] = Counter()
    with store.transaction(wait=False):
        for entry, built_from in fills:
            if _is_still_current(store, entry.name, built_from):
                results["replaced" if store.count(CACHE, OneOf("key", (entry.key,))) else "stored"] += 1
                store.put(CACHE, [entry])
            else:
                results["outdated"] += 1
    return results


def _is_still_current(store: Store, name: str, head: LinksetVersion) -> bool:
    """Tells whether `name` still leads to the version of the linkset that the entry was built from.

    A run may have published since the entry was built. If an outdated entry were stored now, it would stay.
    """
    unchanged = store.select(LINKSETS, LinksetVersion._fields, OneOf("key", (head.key,))) == [head]
    return unchanged and (name == head.key or [key for key, _ in leads_to(store, name)] == [head.key])
