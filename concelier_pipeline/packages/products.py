"""The products that CVE and NVD records name, with their affected versions as plain intervals."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.observation import Affected, CpeMatch, Range, Statements
from concelier_pipeline.packages.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.text_ranges import constraints

_VERSION = re.compile(r"[vV]?([0-9][\w.+-]*)")
_MANY_VERSIONS = re.compile(r".*\.[xX]|\d+(\.\d+)+-\d+(\.\d+)+")
_BELOW = re.compile(r"^(?:all )?(?:versions? )?(?:prior to|before|fixed in) (?:version )?", re.IGNORECASE)


class Interval(NamedTuple):
    """None is no bound."""

    start: str | None
    end: str | None
    includes_start: bool = True
    # If not, the end is the fix.
    includes_end: bool = False


class Product(NamedTuple):
    vendor: str | None
    product: str
    # None where some of its versions cannot be read.
    intervals: tuple[Interval, ...] | None
    cpes: tuple[Cpe, ...] = ()
    repo: str | None = None
    # The ADP that added it to a CVE record.
    author: str = ""

    @property
    def name(self) -> str:
        is_named_for_vendor = not self.vendor or self.product.lower().startswith(self.vendor.lower())
        return self.product if is_named_for_vendor else f"{self.vendor} {self.product}"


def products_of(statements: Statements) -> list[Product]:
    configured: dict[str, list[tuple[Cpe, CpeMatch]]] = defaultdict(list)
    for match in (match for one in statements.configurations if not one.negate for match in one.vulnerable):
        if cpe := parse_cpe(match.criteria):
            configured[cpe.key].append((cpe, match))
    return [*map(_configured, configured.values()), *listed_products(statements)]


def listed_products(statements: Statements) -> list[Product]:
    """Those that a record lists with versions, as CVE 5 does. It may give each branch an entry of its own."""
    configured = {match.criteria for one in statements.configurations for match in one.vulnerable}
    by_name = defaultdict(list)
    for entry in statements.affected:
        repeats_configurations = entry.cpes and configured.issuperset(entry.cpes) and not _cve_ranges(entry)
        if (entry.package or entry.cpes) and entry.status == "affected" and not repeats_configurations:
            by_name[entry.vendor, entry.package or entry.cpes[0], entry.key, entry.author].append(entry)
    return [_listed(vendor, name, entries) for (vendor, name, *_), entries in by_name.items()]


def interval_of(cpe: Cpe, match: CpeMatch) -> Interval | None:
    """None for a product that has no versions."""
    if not (bounds := match.bounds) and cpe.version != ANY:
        return None if cpe.version == NA else Interval(cpe.version, cpe.version, includes_end=True)
    return Interval(
        bounds.get("versionStartIncluding") or bounds.get("versionStartExcluding"),
        bounds.get("versionEndExcluding") or bounds.get("versionEndIncluding"),
        includes_start="versionStartExcluding" not in bounds,
        includes_end="versionEndExcluding" not in bounds,
    )


def _configured(matches: list[tuple[Cpe, CpeMatch]]) -> Product:
    # With an update, as in `2.0:rc1`, it is some other version than 2.0.
    intervals = (interval_of(cpe, match) for cpe, match in matches if cpe.update in (ANY, NA))
    cpes = tuple(dict.fromkeys(cpe for cpe, _ in matches))
    return Product(cpes[0].vendor, cpes[0].product, tuple(dict.fromkeys(filter(None, intervals))), cpes)


def _cve_ranges(entry: Affected) -> list[Range]:
    return [span for span in entry.ranges if span.type == "CVE5"]


def _listed(vendor: str | None, name: str, entries: list[Affected]) -> Product:
    try:
        intervals = tuple(dict.fromkeys(interval for entry in entries for interval in _intervals(entry)))
    except ValueError:
        intervals = None
    cpes = dict.fromkeys(cpe for entry in entries for text in entry.cpes if (cpe := parse_cpe(text)))
    repo = next(filter(None, (entry.repo for entry in entries)), None)
    return Product(vendor, name, intervals, tuple(cpes), repo, entries[0].author)


def _intervals(entry: Affected) -> Iterator[Interval]:
    """Raises ValueError unless they are all that the entry calls affected."""
    spans = [span for span in _cve_ranges(entry) if span.events[0].get("versionType") != "git"]
    if len(_cve_ranges(entry)) < len(entry.ranges) or entry.default_status == "affected":
        raise ValueError
    if not (spans or entry.versions) and (entry.ranges or entry.default_status != "unaffected"):
        raise ValueError
    yield from (Interval(_version(text), _version(text), includes_end=True) for text in entry.versions)
    for stated, *changes in (span.events for span in spans):
        if changes or stated["status"] == "unknown":
            raise ValueError
        if stated["status"] == "affected":
            yield _interval(stated)


def _interval(stated: dict[str, str]) -> Interval:
    start, end = stated["version"], stated.get("lessThan") or stated.get("lessThanOrEqual")
    if not end:
        return _written_out(start)
    # Where there is no start, people write `0`, `unspecified`, the product's name, or the end once more.
    has_start = start not in ("0", end if "lessThan" in stated else "0") and any(map(str.isdigit, start))
    last = None if end in ("*", "unspecified") else _version(end)
    return Interval(_version(start) if has_start else None, last, includes_end="lessThan" not in stated)


def _written_out(text: str) -> Interval:
    """Such as `>= 1.0, < 1.4`, which is how GitHub writes a CVE's versions."""
    bounds = dict(parts := constraints(_BELOW.sub("<", text)))
    lower, upper = bounds.keys() & {">", ">="}, bounds.keys() & {"<", "<="}
    if list(bounds) == ["="] and len(parts) == 1 and bounds["="] != "0":
        only = _version(text.lstrip("= "))
        return Interval(only, only, includes_end=True)
    if not parts or len(parts) != len(lower) + len(upper) or len(lower) > 1 or len(upper) > 1:
        raise ValueError
    start, end = (_version(bounds[min(signs)]) if signs else None for signs in (lower, upper))
    return Interval(start, end, includes_start=">" not in bounds, includes_end="<" not in bounds)


def _version(text: str) -> str:
    if not (found := _VERSION.fullmatch(text.strip())) or _MANY_VERSIONS.fullmatch(found[1]):
        raise ValueError
    return found[1]
