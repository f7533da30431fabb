"""Checks the range that a curator writes, and gives a correction's verdict on a version."""

import re
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import quote

from msgspec.structs import replace

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.distros.parallel_lines import KnownLines
from concelier_pipeline.packages.identity.package import key_type
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery
from concelier_pipeline.packages.ranges.statements import timeline_of
from concelier_pipeline.packages.ranges.text_ranges import constraints, text_intervals
from concelier_pipeline.packages.ranges.timeline import Says, Span
from concelier_pipeline.packages.ranges.verdicts import Judgement, PackageStatement
from concelier_pipeline.packages.versions.schemes import SortKey, scheme_of, sort_key

MAX_RANGE_LENGTH = 2000
# Some schemes can order any text, and would take a shorthand such as `^1.2` or `1.x` for one version.
_SHORTHAND = re.compile(r"[*\[\]()]|^[~^]|\.[xX]$")
_OTHER_VERS_NAMES = {"alpine": "apk", "go": "golang", "rubygems": "gem"}


def checked_range(package_key: str, text: str) -> str:
    """Returns the range in canonical `vers:` form. Raises UsageError unless it has exactly one meaning."""
    kind, scheme, text = key_type(package_key), scheme_of(package_key), text.strip()
    example = f"such as 'vers:{kind}/>=1.0.0|<1.4.2'"
    if len(text) > MAX_RANGE_LENGTH or not text.isprintable():
        raise UsageError(f"give the range as one line of at most {MAX_RANGE_LENGTH:,} characters, {example}")
    stated = text.removeprefix("vers:").partition("/")[0].lower() if text.startswith("vers:") else kind
    if _OTHER_VERS_NAMES.get(stated, stated) not in (kind, scheme, "generic"):
        raise UsageError(f"the package's type is {kind}, and not {shortened(stated)!r}; write a range {example}")
    parts = constraints(text)
    if parts == [("=", "*")]:
        return f"vers:{kind}/*"
    if not parts:
        raise UsageError(f"{shortened(text)!r} is no range {example}")
    for _, version in parts:
        if _SHORTHAND.search(version) or not version.isprintable() or sort_key(scheme, version) is None:
            raise UsageError(f"{shortened(version)!r} is no {kind} version; write each bound in full, {example}")
    intervals = text_intervals(scheme, text)
    keys: list[SortKey] = [sort_key(scheme, version) for _, version in parts]
    # Sorting would turn the slip `>=2.0|<1.0` into every version outside those bounds.
    is_in_order = len(intervals) == 1 or all(low < high for low, high in pairwise(keys))
    if not is_in_order or any(interval.doubt for interval in intervals):
        raise UsageError(f"in {shortened(text)!r}, the versions must rise, and lower and upper bounds must take turns")
    ordered = (part for _, part in sorted(zip(keys, parts, strict=True), key=lambda pair: pair[0]))
    bounds = (sign.removeprefix("=") + quote(version, safe=":+~^") for sign, version in ordered)
    return f"vers:{kind}/{'|'.join(bounds)}"


def says_the_same(package_key: str, first: Sequence[Affected], second: Sequence[Affected]) -> bool:
    """Tells whether two statements call the same versions affected, and leave the same versions in doubt."""

    def doubted(entries: Sequence[Affected]) -> list[Span]:
        spans = timeline_of(scheme_of(package_key), entries).spans() if entries else []
        return [span for span in spans if span.state.says >= Says.UNKNOWN]

    return doubted(first) == doubted(second)


def covers_release(corrected: str, asked: str) -> bool:
    """Tells whether a correction of one release applies to a purl. A purl with no release may mean any other."""
    return corrected in ("", asked)


class CorrectionStatement(PackageStatement):
    """Holds a correction's entry. Unlike an erratum, a correction is about every line of builds in its release."""

    def __init__(self, entries: Sequence[Affected]) -> None:
        super().__init__(entries)
        self._in_any_line = PackageStatement([replace(entry, release="") for entry in entries])

    def judge(self, query: PackageQuery, lookup: Lookup, known: KnownLines) -> Judgement | None:
        [entry] = self.entries
        if not covers_release(entry.release, query.package.release):
            return None
        if entry.status == "unaffected":
            return Judgement("unaffected", (), None, lookup.version)
        return self._in_any_line.judge(query, lookup, known)
