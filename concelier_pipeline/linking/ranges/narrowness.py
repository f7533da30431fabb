"""How much of its packages' version lines each member of a linkset calls affected."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from msgspec.structs import replace

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.statements import by_package, timeline_of
from concelier_pipeline.packages.ranges.timeline import AFFECTED, Span, cut_up
from concelier_pipeline.packages.versions.orders import scheme_of, sort_key


def range_widths(members: Sequence[Sequence[Affected]]) -> list[Fraction | None]:
    """Smaller is narrower; None is a member with no usable range.

    Each package's line is cut wherever some member's affected versions start or end. A member's width is its share
    of the pieces, averaged over its packages.
    """
    lines: defaultdict[tuple[str, str], list[tuple[int, Span]]] = defaultdict(list)
    for member, entries in enumerate(members):
        for package, group in by_package(entries).items():
            timeline = timeline_of(scheme_of(package[0]), [without_enumeration(entry) for entry in group])
            lines[package] += [(member, span) for span in timeline.spans() if span.state == AFFECTED]

    shares: list[list[Fraction]] = [[] for _ in members]
    for line in lines.values():
        cuts, covered = cut_up([span for _, span in line])
        counts: defaultdict[int, int] = defaultdict(int)
        for (member, _), pieces in zip(line, covered, strict=True):
            counts[member] += len(pieces)
        for member, count in counts.items():
            shares[member].append(Fraction(count, len(cuts) + 1))
    return [sum(each, Fraction()) / len(each) if each else None for each in shares]


def without_enumeration(entry: Affected) -> Affected:
    """Beside an OSV range, `versions` only spells it out, and a source should not rank by whether it does."""
    spelled_out = entry.versions and entry.default_status != "unknown" and _has_version_range(entry)
    return replace(entry, versions=()) if spelled_out else entry


def _has_version_range(entry: Affected) -> bool:
    return any(interval.order != "commit" for interval in entry.intervals)


def without_spelled_out_versions(entry: Affected) -> Affected:
    """The same, but it keeps any listed version that lies outside the ranges."""
    if (plain := without_enumeration(entry)) is entry:
        return entry
    scheme = scheme_of(entry.key or "")
    line, keys = timeline_of(scheme, [plain]), ((text, sort_key(scheme, text)) for text in entry.versions)
    return replace(entry, versions=tuple(text for text, key in keys if key is not None and line.at(key) != AFFECTED))
