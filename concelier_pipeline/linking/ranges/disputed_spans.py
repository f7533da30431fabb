"""Lists every span of versions that a range conflict is about.

A conflict's claims name one disputed version of each package. The spans are derived from the match index when they are
read, so they cost a run nothing, and they are the versions that a match calls `disputed`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.claim_values import DisputedVersion
from concelier_pipeline.model.disputed_span import DisputedSpan, SpanRecord
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.match_index import MatchIndex
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.identity.package import identify
from concelier_pipeline.packages.ranges.statements import by_package, spelled_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import Cut, Says, Timeline, cut_up
from concelier_pipeline.packages.ranges.version_spans import NamedVersions
from concelier_pipeline.packages.versions.schemes import scheme_of

_decode_entries = msgspec.msgpack.Decoder(list[Affected]).decode

# The records that call some versions affected, and those that call them unaffected.
_Sides = tuple[tuple[SpanRecord, ...], tuple[SpanRecord, ...]]


def disputed_spans(claims: Sequence[Claim], index: MatchIndex) -> tuple[DisputedSpan, ...]:
    """Returns the spans of a linkset's range conflict, by package and then by version."""
    by_version: dict[DisputedVersion, list[Claim]] = defaultdict(list)
    for claim in claims:
        if version := claim.disputed_version:
            by_version[version].append(claim)
    spans: list[DisputedSpan] = []
    for (key, release), by_record in sorted(_disputed_packages(by_version, index).items()):
        spans += _of_package(key, release, by_record)
    # Between a product and a package, only the fixed versions are compared.
    named = [pair for pair in by_version.items() if not spans or any(claim.product for claim in pair[1])]
    return *spans, *(_of_version(version, of_version) for version, of_version in named)


def _key_of(package: str) -> str:
    known = identify(None, None, package)
    return known.key if known else package


def _disputed_packages(
    by_version: dict[DisputedVersion, list[Claim]], index: MatchIndex
) -> dict[tuple[str, str], dict[SpanRecord, list[Affected]]]:
    """Returns each record's entries, for each package and release that the claims name."""
    disputed = {(_key_of(version.package), version.release) for version in by_version}
    keys = {key for key, _ in disputed}
    packages: dict[tuple[str, str], dict[SpanRecord, list[Affected]]] = defaultdict(dict)
    # A correction does not count as a side of the conflict. If it did, it would change the spans, and so reopen the
    # decisions on those spans.
    upstream = (record for record in index.records if not record.correction)
    for record in sorted(upstream, key=lambda record: (record.source, record.advisory_id)):
        for key, encoded in record.packages.items():
            # A claim names a package that has no purl by its bare name, without the ecosystem.
            claimed = key if key in keys else key.partition(":")[2]
            for (_, release), entries in by_package(_decode_entries(encoded) if claimed in keys else ()).items():
                if (claimed, release) in disputed:
                    packages[key, release][SpanRecord(record.source, record.advisory_id)] = entries
    return packages


def _of_package(key: str, release: str, by_record: dict[SpanRecord, list[Affected]]) -> Iterator[DisputedSpan]:
    scheme, entries = scheme_of(key), [entry for of_record in by_record.values() for entry in of_record]
    lines = {record: timeline_of(scheme, of_record) for record, of_record in by_record.items()}
    cuts, _ = cut_up([span for line in lines.values() for span in line.spans()])
    name, named = min(entry.purl or key for entry in entries), NamedVersions(scheme, spelled_versions(entries))
    pieces = zip([None, *cuts], [*cuts, None], strict=True)
    for sides, alike in groupby(pieces, lambda piece: _sides_after(piece[0], lines)):
        if sides:
            run = list(alike)
            yield _span(name, key, release, named.span(run[0][0], run[-1][1]), sides)


def _sides_after(cut: Cut | None, lines: dict[SpanRecord, Timeline]) -> _Sides | None:
    """Returns the sides in the piece that starts at the cut, or None if the sources do not disagree there.

    As in a match, a source clears a version only if none of its records calls it affected or unknown.
    """
    says = {record: (line.at(*cut) if cut else line.states[0]).says for record, line in lines.items()}
    affected = tuple(record for record in says if says[record] == Says.AFFECTED)
    unaffected = tuple(record for record in says if says[record] == Says.UNAFFECTED)
    doubting = {record.source for record in says if says[record] >= Says.UNKNOWN}
    return (affected, unaffected) if affected and any(record.source not in doubting for record in unaffected) else None


def _of_version(version: DisputedVersion, claims: list[Claim]) -> DisputedSpan:
    affected, unaffected = (
        tuple(dict.fromkeys(SpanRecord(c.source, c.advisory_id, c.product) for c in claims if c.verdict == verdict))
        for verdict in ("affected", "unaffected")
    )
    only = VersionSpan.only(version.version)
    return _span(version.package, _key_of(version.package), version.release, only, (affected, unaffected))


def _span(package: str, key: str, release: str, versions: VersionSpan, sides: _Sides) -> DisputedSpan:
    # Stored decisions hold this id, so the values that it is made from must not change.
    span_id = "s" + sha256_hex(canonical_json([key, release, versions, sides]))[:8]
    return DisputedSpan(span_id, package, key, release, versions, *sides)
