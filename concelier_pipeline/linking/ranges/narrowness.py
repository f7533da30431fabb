"""Measures how wide each member's affected ranges are, compared with the other members of its linkset."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from msgspec.structs import replace

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.statements import by_package, timeline_of
from concelier_pipeline.packages.ranges.timeline import AFFECTED, Span, cut_up
from concelier_pipeline.packages.versions.schemes import scheme_of, sort_key


def range_widths(members: Sequence[Sequence[Affected]]) -> list[Fraction | None]:
    """Returns each member's width, where smaller is narrower, or None for a member with no usable range.

    Each package's timeline is cut wherever some member's affected versions start or end. A member's width is the share
    of the pieces that it calls affected, averaged over its packages.
    """
    spans_by_package: defaultdict[tuple[str, str], list[tuple[int, Span]]] = defaultdict(list)
    for member, entries in enumerate(members):
        for package, group in by_package(entries).items():
            timeline = timeline_of(scheme_of(package[0]), [without_enumeration(entry) for entry in group])
            spans_by_package[package] += [(member, span) for span in timeline.spans() if span.state == AFFECTED]

    shares: list[list[Fraction]] = [[] for _ in members]
    for package_spans in spans_by_package.values():
        cuts, covered = cut_up([span for _, span in package_spans])
        counts: defaultdict[int, int] = defaultdict(int)
        for (member, _), pieces in zip(package_spans, covered, strict=True):
            counts[member] += len(pieces)
        for member, count in counts.items():
            shares[member].append(Fraction(count, len(cuts) + 1))
    return [sum(member_shares, Fraction()) / len(member_shares) if member_shares else None for member_shares in shares]


def without_enumeration(entry: Affected) -> Affected:
    """Drops an entry's `versions` list if the entry also has an OSV range.

    The list then only spells out the range, and a source's precedence should not depend on including the list.
    """
    spelled_out = entry.versions and entry.default_status != "unknown" and _has_version_range(entry)
    return replace(entry, versions=()) if spelled_out else entry


def _has_version_range(entry: Affected) -> bool:
    return any(interval.order != "commit" for interval in entry.intervals)


def without_spelled_out_versions(entry: Affected) -> Affected:
    """Works like `without_enumeration`, but keeps any listed version that lies outside the ranges."""
    if (plain := without_enumeration(entry)) is entry:
        return entry
    scheme = scheme_of(entry.key or "")
    timeline, keys = timeline_of(scheme, [plain]), ((text, sort_key(scheme, text)) for text in entry.versions)
    return replace(
        entry, versions=tuple(text for text, key in keys if key is not None and timeline.at(key) != AFFECTED)
    )
