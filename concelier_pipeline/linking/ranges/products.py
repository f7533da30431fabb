"""Collects the products that CVE and NVD records name, each with the entries that give its versions."""

from collections import defaultdict
from typing import NamedTuple

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.observation import Affected, CpeMatch, Statements
from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe, parse_cpe


class Product(NamedTuple):
    vendor: str | None
    product: str
    entries: tuple[Affected, ...]
    cpes: tuple[Cpe, ...] = ()
    repo: str | None = None
    # The ADP that added the product to a CVE record, if any.
    author: str = ""

    @property
    def name(self) -> str:
        is_named_for_vendor = not self.vendor or self.product.lower().startswith(self.vendor.lower())
        return self.product if is_named_for_vendor else f"{self.vendor} {self.product}"

    @property
    def intervals(self) -> list[Interval]:
        """Returns the intervals of versions that the record calls affected."""
        stated = (interval for entry in self.entries for interval in entry.intervals)
        return [interval for interval in stated if interval.status == "affected" and interval.order != "commit"]


def products_of(statements: Statements) -> list[Product]:
    configured: dict[str, list[tuple[Cpe, CpeMatch]]] = defaultdict(list)
    for configuration in statements.configurations:
        for match in () if configuration.negate else configuration.vulnerable:
            if cpe := parse_cpe(match.criteria):
                configured[cpe.key].append((cpe, match))
    return [*map(_configured, configured.values()), *_listed_products(statements)]


def _configured(matches: list[tuple[Cpe, CpeMatch]]) -> Product:
    """Turns the CPE matches that name one product into an entry."""
    intervals = [_interval_of(cpe, match) for cpe, match in matches]
    # Configurations list all that is affected, unless some of their matches had to be left out here.
    entry = Affected(
        intervals=tuple(dict.fromkeys(filter(None, intervals))),
        default_status="unaffected" if all(intervals) else "unknown",
    )
    cpes = tuple(dict.fromkeys(cpe for cpe, _ in matches))
    return Product(cpes[0].vendor, cpes[0].product, (entry,), cpes)


def _interval_of(cpe: Cpe, match: CpeMatch) -> Interval | None:
    """Returns the versions of a CPE match as an interval.

    Returns None if the match has an update (`2.0:rc1`), a wildcard version or no version at all.
    """
    if cpe.update not in (ANY, NA):
        return None
    if match.interval or cpe.version == ANY:
        return match.interval or Interval()
    return (
        None if cpe.version == NA or cpe.has_wildcard_version else Interval(cpe.version, cpe.version, includes_end=True)
    )


def _listed_products(statements: Statements) -> list[Product]:
    """Returns the products that a record lists with versions, as CVE 5 does. Each branch may have its own entry."""
    configured = {match.criteria for configuration in statements.configurations for match in configuration.vulnerable}
    by_name = defaultdict(list)
    for entry in statements.affected:
        # NVD's reader repeats each configured product as an entry, for people to read.
        is_repeated = entry.cpes and configured.issuperset(entry.cpes)
        is_repeated = is_repeated and not any(stated.type == "CVE5" for stated in entry.ranges)
        if (entry.package or entry.cpes) and entry.status == "affected" and not is_repeated:
            by_name[entry.vendor, entry.package or entry.cpes[0], entry.key, entry.author].append(entry)
    return [_listed(vendor, name, entries) for (vendor, name, *_), entries in by_name.items()]


def _listed(vendor: str | None, name: str, entries: list[Affected]) -> Product:
    cpes = dict.fromkeys(cpe for entry in entries for text in entry.cpes if (cpe := parse_cpe(text)))
    repo = next(filter(None, (entry.repo for entry in entries)), None)
    return Product(vendor, name, tuple(entries), tuple(cpes), repo, entries[0].author)
