"""Loads the linksets that name a package or product, and caches them in memory between queries."""

import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model import tags
from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.match_index import FlawOutline, MatchIndex, StatingRecord
from concelier_pipeline.model.observation import Affected, Statements
from concelier_pipeline.packages.distros.parallel_lines import KnownLines
from concelier_pipeline.packages.identity.cpes import ANY, Cpe
from concelier_pipeline.packages.identity.package import binary_key, ecosystem_of, variant_keys
from concelier_pipeline.packages.ranges.corrections import CorrectionStatement
from concelier_pipeline.packages.ranges.product_verdicts import ProductStatement, cpe_key_in, statements_about
from concelier_pipeline.packages.ranges.verdicts import PackageStatement
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack_match_index

# A weight is a rough number of bytes in memory.
MAX_KEPT_WEIGHT = 128_000_000
_PACKAGE_WEIGHT, _LINKSET_WEIGHT, _WEIGHT_PER_BYTE = 1000, 2000, 16

Statement = PackageStatement | ProductStatement

_decode_entries = msgspec.msgpack.Decoder(list[Affected]).decode
_decode_statements = msgspec.msgpack.Decoder(Statements).decode


class RecordClaim(Struct, frozen=True, gc=False):
    """Holds one record, and what that record says about one package in one linkset."""

    # The record, without its statements about packages.
    record: StatingRecord
    claim: Statement
    # Whether the record belongs to the ecosystem's own advisory database.
    of_database: bool


class Candidate(Struct, frozen=True, gc=False):
    """Holds one linkset's statements about one package."""

    key: str
    outline: FlawOutline
    # The package's name, as the sources spell it.
    package: str
    # The records that name the package, in order of precedence.
    speakers: list[RecordClaim]
    # For a linkset that has no CVE: the ids of the flaws that the linkset passes on or fixes.
    behind: tuple[str, ...]


class Candidates(NamedTuple):
    """Holds all that a tenant has under one package key."""

    linksets: list[Candidate]
    lines: KnownLines
    weight: int
    # The first flag is true if a source names the package. The second is true if a correction names it.
    is_named: bool
    is_corrected: bool


# This cache is shared by all threads and tenants.
kept: LRUCache[Hashable, Candidates] = LRUCache(MAX_KEPT_WEIGHT, getsizeof=lambda candidates: candidates.weight)
_kept_lock = threading.Lock()


def candidates_of(catalog: Catalog, package_keys: Collection[str], cache_key: Hashable) -> dict[str, Candidates]:
    """Returns the candidates of each package key, from the cache where possible.

    `cache_key` must change whenever the catalog could give another answer. If it is None, nothing is cached.
    """
    with _kept_lock:
        found = {key: known for key in package_keys if (known := kept.get((cache_key, key))) is not None}
    if missing := {key for key in package_keys if key not in found}:
        loaded = Loader(missing).load(catalog.match_indexes_about(list(map(index_tag, missing))))
        found |= loaded
        with _kept_lock:
            for key, candidates in loaded.items():
                if cache_key is not None and candidates.weight <= kept.maxsize:
                    kept[cache_key, key] = candidates
    return found


def index_tag(key: str) -> str:
    """Returns the tag of the observations and linksets that name this package or product."""
    return tags.cpe(cpe_key) if (cpe_key := cpe_key_in(key)) else tags.package(key)


def with_vendors(catalog: Catalog, cpes: Sequence[Cpe]) -> list[Cpe]:
    """Expands each CPE whose vendor is `*` into one CPE for each vendor that the records give for that product name."""
    wanted = {tags.cpe(cpe.key) for cpe in cpes if cpe.vendor == ANY}
    indexes = (unpack_match_index(packed) for _, packed in (catalog.match_indexes_about(wanted) if wanted else ()))
    known = sorted({key for index in indexes for record in index.records for key in record.product_keys})
    found = [cpe for cpe in cpes if cpe.vendor != ANY]
    for cpe in (cpe for cpe in cpes if cpe.vendor == ANY):
        start, end = f"{cpe.part}:", f":{cpe.product}"
        vendors = (key[len(start) : -len(end)] for key in known if key.startswith(start) and key.endswith(end))
        found += [cpe._replace(vendor=vendor) for vendor in vendors]
    return found or list(cpes)


class _NamedStatement(NamedTuple):
    statement: Statement
    # The package, as the record spells it.
    name: str


class Loader:
    """Reads the candidates of some package keys."""

    def __init__(self, keys: set[str]) -> None:
        self._keys = keys
        self._products = {cpe_key: key for key in keys if (cpe_key := cpe_key_in(key))}
        self._ecosystems = {key: ecosystem_of(key) for key in keys}
        self._weights = dict.fromkeys(keys, _PACKAGE_WEIGHT)
        # A package's advisories often repeat the same ranges. Equal ranges share a statement, which is judged once.
        self._by_content: dict[tuple[str, bytes], _NamedStatement] = {}

    def load(self, packed_indexes: Iterable[tuple[str, bytes | None]]) -> dict[str, Candidates]:
        found: dict[str, list[Candidate]] = {key: [] for key in self._keys}
        for linkset_key, packed in packed_indexes:
            for key, candidate in self.candidates_in(linkset_key, unpack_match_index(packed)).items():
                found[key].append(candidate)
        return {key: self.gathered(key, linksets) for key, linksets in found.items()}

    def candidates_in(self, linkset_key: str, index: MatchIndex) -> dict[str, Candidate]:
        """Returns one linkset's candidate for each of the package keys that the linkset names."""
        by_key: dict[str, list[tuple[StatingRecord, _NamedStatement]]] = defaultdict(list)
        for record in index.records:
            bare = replace(record, packages={}, variants={}, product_keys=(), products=b"")
            for key, named in self._statements(record):
                by_key[key].append((bare, named))
        return {key: self._candidate(linkset_key, index.outline, key, stated) for key, stated in by_key.items()}

    def gathered(self, key: str, linksets: list[Candidate]) -> Candidates:
        corrects = {bool(speaker.record.correction) for candidate in linksets for speaker in candidate.speakers}
        return Candidates(linksets, _lines(key, linksets), self._weights[key], False in corrects, True in corrects)

    def _candidate(
        self, linkset_key: str, outline: FlawOutline, key: str, stated: list[tuple[StatingRecord, _NamedStatement]]
    ) -> Candidate:
        self._weights[key] += _LINKSET_WEIGHT
        ecosystem, speakers, behind = self._ecosystems[key], [], dict[str, None]()
        for record, named in stated:
            speakers.append(RecordClaim(record, named.statement, ecosystem in record.databases))
            if record.flaws_behind:
                behind.update(dict.fromkeys(record.flaws_behind))
        return Candidate(linkset_key, outline, min([named.name for _, named in stated]), speakers, tuple(behind))

    def _statements(self, record: StatingRecord) -> Iterator[tuple[str, _NamedStatement]]:
        for key in record.packages.keys() & self._keys:
            yield key, self._of_package(key, (key,), record)
        for key in record.variants.keys() & self._keys if record.variants else ():
            yield key, self._of_package(key, record.variants[key], record)
        if affected_products := self._products and self._products.keys() & record.product_keys:
            statements = _decode_statements(record.products)
            for cpe_key in affected_products:
                if about := statements_about(statements, cpe_key):
                    self._weights[self._products[cpe_key]] += _WEIGHT_PER_BYTE * len(record.products)
                    yield (
                        self._products[cpe_key],
                        _NamedStatement(ProductStatement(cpe_key, about), f"cpe:2.3:{cpe_key}"),
                    )

    def _of_package(self, key: str, own_keys: tuple[str, ...], record: StatingRecord) -> _NamedStatement:
        encoded = b"".join(map(record.packages.__getitem__, own_keys))
        if record.correction:
            entries = _decode_entries(encoded)
            return _NamedStatement(CorrectionStatement(entries), record.correction.package)
        if (named := self._by_content.get((key, encoded))) is None:
            entries = [entry for own_key in own_keys for entry in _decode_entries(record.packages[own_key])]
            if own_keys != (key,):
                entries = [_as_found_under(key, entry) for entry in entries if key in variant_keys(entry)]
            named = self._by_content[key, encoded] = _NamedStatement(PackageStatement(entries), entries[0].purl or key)
            self._weights[key] += _WEIGHT_PER_BYTE * len(encoded)
        return named


def _lines(key: str, linksets: list[Candidate]) -> KnownLines:
    speakers = (speaker for candidate in linksets for speaker in candidate.speakers) if key.startswith("rpm:") else ()
    return KnownLines(line for speaker in speakers if not speaker.record.correction for line in speaker.claim.lines)


def _as_found_under(package_key: str, entry: Affected) -> Affected:
    """Returns the entry as it applies to `package_key`.

    If that key names a binary package, the fixed version is the binary's own, which may differ from the source's.
    """
    version = next((built for name, built in entry.binaries if binary_key(entry.key or "", name) == package_key), None)
    fixes = [fix for interval in entry.intervals if (fix := interval.fix)]
    if version and len(fixes) == 1 and fixes[0] != version:
        return replace(entry, binaries=(), versions=(), intervals=(Interval(end=version),))
    return replace(entry, binaries=())
