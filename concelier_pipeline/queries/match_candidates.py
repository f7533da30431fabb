"""The linksets that speak of a package, with each member's claim, kept between queries."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import msgspec

from concelier_pipeline.linking.scope import scope
from concelier_pipeline.model import tags
from concelier_pipeline.model.linkset import Member, Place, Relationship, Whole
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.packages.verdicts import Claim
from concelier_pipeline.queries.catalog import Catalog
from concelier_pipeline.store.packing import decompress, unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS, LinksetRow

# Weights are rough bytes.
MAX_KEPT_WEIGHT = 128_000_000
_ENTRY_WEIGHT, _VERSION_WEIGHT = 4000, 60


class Outline(Whole, frozen=True):
    """The fields of a linkset that a finding needs. The others are most of its size."""

    advisory_id: str
    title: str | None
    known_exploited: bool
    members: tuple[Member, ...]
    precedence: tuple[Place, ...]
    covers: tuple[str, ...]
    relationships: tuple[Relationship, ...]


class Candidate(NamedTuple):
    """One linkset's statements about one package."""

    key: str
    outline: Outline
    package: str
    # By source and advisory id.
    claims: dict[tuple[str, str], Claim]
    weight: int


_decode_outline = msgspec.json.Decoder(Outline).decode


def outline_of(row: LinksetRow) -> Outline:
    return _decode_outline(decompress(row.body))


class _Kept:
    """Least recently used first. Shared by all threads and tenants."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[list[Candidate], int]] = OrderedDict()
        self.weight = 0

    def get(self, key: Hashable) -> list[Candidate] | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, candidates: list[Candidate]) -> None:
        weight = _ENTRY_WEIGHT + sum(candidate.weight for candidate in candidates)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = candidates, weight
                self.weight += weight
            while self.weight > MAX_KEPT_WEIGHT:
                self.weight -= self._entries.popitem(last=False)[1][1]


kept = _Kept()


def candidates_of(catalog: Catalog, package_keys: Collection[str], edition: Hashable) -> dict[str, list[Candidate]]:
    """`edition` must differ whenever the catalog could answer otherwise. With None, nothing is kept."""
    found = {key: known for key in package_keys if (known := kept.get((edition, key))) is not None}
    if missing := {key for key in package_keys if key not in found}:
        loaded = _load(catalog, missing)
        for key in missing:
            found[key] = loaded[key]
            if edition is not None:
                kept.put((edition, key), loaded[key])
    return found


def _load(catalog: Catalog, package_keys: set[str]) -> defaultdict[str, list[Candidate]]:
    found = defaultdict(list)
    if outlines := {row.key: outline_of(row) for row in catalog.about_packages(package_keys)}:
        # Members that do not name the package play no part, and some are very large.
        members = OneOf("id", {member.observation_id for one in outlines.values() for member in one.members})
        naming = OneOf("tags", [tags.package(key) for key in package_keys])
        rows = catalog.store.select(OBSERVATIONS, ("id", "derived"), members, naming)
        observations = {own_id: unpack_observation(derived) for own_id, derived in rows}
        for key, outline in outlines.items():
            for package_key, candidate in _candidates(key, outline, observations, package_keys):
                found[package_key].append(candidate)
    return found


def _candidates(
    key: str, outline: Outline, observations: dict[str, Observation], package_keys: set[str]
) -> Iterator[tuple[str, Candidate]]:
    members = (m for m in outline.members if m.observation_id in observations)
    by_package: dict[str, dict[tuple[str, str], list[Affected]]] = {}
    for member in scope(key, ((m.observation_id, observations[m.observation_id], m.bundle) for m in members)):
        record = member.observation.source, member.observation.advisory_id
        for entry in member.counted.affected:
            if entry.key in package_keys:
                by_package.setdefault(entry.key, {}).setdefault(record, []).append(entry)
    for package_key, by_record in by_package.items():
        entries = [entry for own in by_record.values() for entry in own]
        claims = {record: Claim(own) for record, own in by_record.items()}
        weight = sum(_ENTRY_WEIGHT + _VERSION_WEIGHT * len(entry.versions) for entry in entries)
        yield package_key, Candidate(key, outline, min(entry.purl or package_key for entry in entries), claims, weight)
