"""The linksets that speak of a package or product, with each member's claim, kept between queries."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from concelier_pipeline.linking.scope import ScopedMember, scope
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.linkset import Member, Place, Relationship
from concelier_pipeline.model.observation import Affected, Observation, Severity, Statements
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.packages.cpes import ANY, Cpe, cpe_keys
from concelier_pipeline.packages.databases import is_of_database
from concelier_pipeline.packages.errata import fixes_no_flaw, flaws_behind, is_erratum
from concelier_pipeline.packages.identity import binary_key, ecosystem_of, variant_keys
from concelier_pipeline.packages.parallel_lines import KnownLines
from concelier_pipeline.packages.product_verdicts import ProductStatement, cpe_key_in, product_key, statements_about
from concelier_pipeline.packages.verdicts import PackageStatement
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import pack, unpack, unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS, LinksetRow

_LINKSETS_AT_ONCE = 500
# Weights are rough bytes.
MAX_KEPT_WEIGHT = 128_000_000
_PACKAGE_WEIGHT, _LINKSET_WEIGHT, _WEIGHT_PER_BYTE = 1000, 4000, 12


Statement = PackageStatement | ProductStatement


class _Reason(WritesEveryKey, frozen=True):
    reason: str


class Outline(WritesEveryKey, frozen=True):
    """The fields of a linkset that a finding needs. The others are most of its size."""

    advisory_id: str
    title: str | None
    known_exploited: bool
    members: tuple[Member, ...]
    precedence: tuple[Place, ...]
    conflicts: tuple[_Reason, ...]
    covers: tuple[str, ...]
    relationships: tuple[Relationship, ...]


class Speaker(msgspec.Struct, frozen=True, gc=False):
    """One record, and what it says of one package in one linkset."""

    place: Place
    title: str | None
    claim: Statement
    # It is one of the records of the ecosystem's own database.
    of_database: bool
    erratum: bool
    # A distribution's own word for the flaw or the erratum.
    own_words: tuple[Severity, ...]


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """One linkset's statements about one package."""

    key: str
    outline: Outline
    package: str
    # In order of precedence.
    speakers: list[Speaker]
    # For a linkset that is under no CVE: the ids of the flaws that it passes on or fixes.
    behind: tuple[str, ...]
    weight: int


# Each record's statements about one package or product, in order of precedence.
_Stated = list[tuple[Place, ScopedMember, Statements]]


class Candidates(NamedTuple):
    """All that a tenant holds under one package key."""

    linksets: list[Candidate]
    lines: KnownLines


_decode_outline = msgspec.json.Decoder(Outline).decode


def outline_of(row: LinksetRow) -> Outline:
    return unpack(_decode_outline, row.body)


class _Kept:
    """Least recently used first. Shared by all threads and tenants."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[Candidates, int]] = OrderedDict()
        self.weight = 0

    def get(self, key: Hashable) -> Candidates | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, candidates: Candidates) -> None:
        weight = _PACKAGE_WEIGHT + sum(candidate.weight for candidate in candidates.linksets)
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


def candidates_of(catalog: Catalog, package_keys: Collection[str], cache_key: Hashable) -> dict[str, Candidates]:
    """`cache_key` must differ whenever the catalog could answer otherwise. With None, nothing is kept."""
    found = {key: known for key in package_keys if (known := kept.get((cache_key, key))) is not None}
    if missing := {key for key in package_keys if key not in found}:
        loaded = _load(catalog, missing)
        for key in missing:
            speakers = (speaker for one in loaded[key] for speaker in one.speakers) if key.startswith("rpm:") else ()
            found[key] = Candidates(loaded[key], KnownLines(line for one in speakers for line in one.claim.lines))
            if cache_key is not None:
                kept.put((cache_key, key), found[key])
    return found


def index_tag(key: str) -> str:
    """Returns the tag of the observations and linksets that name this package or product."""
    return tags.cpe(cpe_key) if (cpe_key := cpe_key_in(key)) else tags.package(key)


def with_vendors(catalog: Catalog, cpes: Sequence[Cpe]) -> list[Cpe]:
    """Replaces a CPE whose vendor is `*` by one for each vendor that has a product of its name in some record."""
    wanted = {tags.cpe(cpe.key) for cpe in cpes if cpe.vendor == ANY}
    known = sorted({tag for row in (catalog.about(wanted) if wanted else ()) for tag in row.tags})
    found = [cpe for cpe in cpes if cpe.vendor != ANY]
    for cpe in (cpe for cpe in cpes if cpe.vendor == ANY):
        start, end = tags.cpe(f"{cpe.part}:"), f":{cpe.product}"
        vendors = (tag[len(start) : -len(end)] for tag in known if tag.startswith(start) and tag.endswith(end))
        found += [cpe._replace(vendor=vendor) for vendor in vendors]
    return found or list(cpes)


def _load(catalog: Catalog, package_keys: set[str]) -> defaultdict[str, list[Candidate]]:
    found, wanted = defaultdict(list), list(map(index_tag, package_keys))
    # A package's advisories often repeat one another's ranges, which are then compiled and judged once.
    alike: dict[tuple[str | None, bytes], Statement] = {}
    for rows in batched(catalog.about(wanted), _LINKSETS_AT_ONCE):
        outlines = {row.key: outline_of(row) for row in rows}
        # Members that do not name the package play no part, and some are very large.
        members = OneOf("id", {member.observation_id for outline in outlines.values() for member in outline.members})
        stored = catalog.store.select(OBSERVATIONS, ("id", "derived"), members, OneOf("tags", wanted))
        observations = {observation_id: unpack_observation(derived) for observation_id, derived in stored}
        for key, outline in outlines.items():
            for package_key, stated in _statements(key, outline, observations, package_keys).items():
                found[package_key].append(_candidate(key, outline, package_key, stated, alike))
    return found


def _candidate(
    key: str, outline: Outline, package_key: str, stated: _Stated, alike: dict[tuple[str | None, bytes], Statement]
) -> Candidate:
    speakers, weight, cpe_key = [], _LINKSET_WEIGHT, cpe_key_in(package_key)
    for place, member, statements in stated:
        if (cpe_key, packed := pack(statements)) not in alike:
            claim = ProductStatement(cpe_key, statements) if cpe_key else PackageStatement(statements.affected)
            alike[cpe_key, packed] = claim
            weight += _WEIGHT_PER_BYTE * len(packed)
        speakers.append(_speaker(place, member, alike[cpe_key, packed], ecosystem_of(package_key)))
    is_own_flaw = is_cve(key) or outline.covers
    behind = () if is_own_flaw else (name for _, member, _ in stated for name in flaws_behind(member.observation))
    names = (f"cpe:2.3:{cpe_key}" if cpe_key else about.affected[0].purl or package_key for *_, about in stated)
    return Candidate(key, outline, min(names), speakers, tuple(dict.fromkeys(behind)), weight)


def _speaker(place: Place, member: ScopedMember, claim: Statement, ecosystem: str) -> Speaker:
    record = member.observation
    of_database = is_of_database(record, ecosystem)
    words: tuple[Severity, ...] = ()
    if of_database and "/" in ecosystem:
        of_packages = {severity for entry in member.counted.affected for severity in entry.severities}
        words = tuple(one for one in member.counted.severities if one.system == "label" and one not in of_packages)
    return Speaker(place, record.title, claim, of_database, is_erratum(record), words)


def _statements(
    key: str, outline: Outline, observations: dict[str, Observation], package_keys: set[str]
) -> dict[str, _Stated]:
    """Returns, by package or product, what each record says of it in this linkset."""
    members = [
        (m.observation_id, record, m.bundle)
        for m in outline.members
        if (record := observations.get(m.observation_id)) and not fixes_no_flaw(record)
    ]
    scoped = {(one.observation.source, one.observation.advisory_id): one for one in scope(key, members)}
    by_package: dict[str, _Stated] = defaultdict(list)
    asks_for_products = any(map(cpe_key_in, package_keys))
    for place in outline.precedence:
        if member := scoped.get((place.source, place.advisory_id)):
            entries = defaultdict(list)
            for entry in member.counted.affected:
                for package_key in package_keys.intersection((entry.key, *variant_keys(entry))):
                    entries[package_key].append(_as_found_under(package_key, entry))
            for package_key, of_package in entries.items():
                by_package[package_key].append((place, member, Statements(affected=tuple(of_package))))
            for cpe_key in cpe_keys(member.counted) if asks_for_products else ():
                if product_key(cpe_key) in package_keys and (about := statements_about(member.counted, cpe_key)):
                    by_package[product_key(cpe_key)].append((place, member, about))
    return by_package


def _as_found_under(package_key: str, entry: Affected) -> Affected:
    """Found as a binary, its fix is the binary's own version, which may differ from the source package's."""
    if not entry.binaries:
        return entry
    version = next((built for name, built in entry.binaries if binary_key(entry.key or "", name) == package_key), None)
    fixes = [fix for interval in entry.intervals if (fix := interval.fix)]
    if version and len(fixes) == 1 and fixes[0] != version:
        return replace(entry, binaries=(), versions=(), intervals=(Interval(end=version),))
    return replace(entry, binaries=())
