"""The linksets that speak of a package, with each member's claim, kept between queries."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable

import msgspec

from concelier_pipeline.linking.scope import scope
from concelier_pipeline.model import tags
from concelier_pipeline.model.linkset import Member, Place, Relationship, Whole
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.packages.verdicts import Claim
from concelier_pipeline.queries.catalog import Catalog
from concelier_pipeline.store.packing import pack, unpack, unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS, LinksetRow

# Weights are rough bytes.
MAX_KEPT_WEIGHT = 128_000_000
_PACKAGE_WEIGHT, _LINKSET_WEIGHT, _WEIGHT_PER_BYTE = 1000, 4000, 12


class Outline(Whole, frozen=True):
    """The fields of a linkset that a finding needs. The others are most of its size."""

    advisory_id: str
    title: str | None
    known_exploited: bool
    members: tuple[Member, ...]
    precedence: tuple[Place, ...]
    covers: tuple[str, ...]
    relationships: tuple[Relationship, ...]


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """One linkset's statements about one package."""

    key: str
    outline: Outline
    package: str
    # By source and advisory id.
    claims: dict[tuple[str, str], Claim]
    weight: int


_decode_outline = msgspec.json.Decoder(Outline).decode


def outline_of(row: LinksetRow) -> Outline:
    return unpack(_decode_outline, row.body)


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
        weight = _PACKAGE_WEIGHT + sum(candidate.weight for candidate in candidates)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = candidates, weight
                self.weight += weight
            while self.weight > MAX_KEPT_WEIGHT:
                self.weight -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.weight = 0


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
        # A package's advisories often repeat one another's ranges, which are then compiled and judged once.
        alike: dict[bytes, Claim] = {}
        for key, outline in outlines.items():
            for package_key, by_record in _statements(key, outline, observations, package_keys).items():
                claims, weight = {}, _LINKSET_WEIGHT
                for record, entries in by_record.items():
                    if (packed := pack(entries)) not in alike:
                        alike[packed] = Claim(entries)
                        weight += _WEIGHT_PER_BYTE * len(packed)
                    claims[record] = alike[packed]
                package = min(entries[0].purl or package_key for entries in by_record.values())
                found[package_key].append(Candidate(key, outline, package, claims, weight))
    return found


def _statements(
    key: str, outline: Outline, observations: dict[str, Observation], package_keys: set[str]
) -> dict[str, dict[tuple[str, str], list[Affected]]]:
    """By package and record, those that count in this linkset."""
    members = [
        (m.observation_id, said, m.bundle) for m in outline.members if (said := observations.get(m.observation_id))
    ]
    by_package: dict[str, dict[tuple[str, str], list[Affected]]] = {}
    for member in scope(key, members):
        record = member.observation.source, member.observation.advisory_id
        for entry in member.counted.affected:
            if entry.key in package_keys:
                by_package.setdefault(entry.key, {}).setdefault(record, []).append(entry)
    return by_package
