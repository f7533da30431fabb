"""Arranges a report's findings for a person: totals, the upgrades to make first, and groups by source package."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS, band_of_word
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.purls import readable_purl, split_purl
from concelier_pipeline.queries.match.report import LISTED_BANDS, Finding, MatchReport, RankedUpgrade, Totals, Upgrade

# The terminal and the page lead with this many upgrades.
MOST_UPGRADES = 8


class FindingFilter(NamedTuple):
    """Chooses the findings that a person is shown. It plays no part in a gate."""

    # A band, which selects that band and the higher bands, or `unrated`.
    band: str | None = None
    fixable: bool = False
    exploited: bool = False
    # Words that must all be in the finding's purl, source package, ids or title.
    text: str = ""

    @property
    def is_set(self) -> bool:
        return any(self)

    def shows(self, finding: Finding) -> bool:
        if (self.fixable and not finding.fixable) or (self.exploited and not finding.known_exploited):
            return False
        if self.band and not (
            not finding.band if self.band == "unrated" else finding.band and finding.reaches(self.band)
        ):
            return False
        names = finding.purl, readable_purl(finding.purl), finding.source_package, finding.advisory_id, finding.title
        searched = " ".join(filter(None, (*names, *(claim.advisory_id for claim in finding.claims)))).casefold()
        return all(word in searched for word in self.text.casefold().split())


NO_FILTER = FindingFilter()


def finding_filter(band: str | None, fixable: bool, exploited: bool, text: str | None) -> FindingFilter:
    """Returns the filter. Raises UsageError if `band` is no band."""
    chosen = band and ("unrated" if band.lower() == "unrated" else band_of_word(band))
    if band and not chosen:
        raise UsageError(f"the band to show is one of {', '.join(BANDS)} or unrated, not {shortened(band, 40)!r}")
    return FindingFilter(chosen or None, fixable, exploited, (text or "").strip())


class FlawRow(NamedTuple):
    """Holds one flaw for all the binaries of a source package that have the same finding for that flaw."""

    finding: Finding
    purls: list[str]

    @property
    def is_pressing(self) -> bool:
        """Tells whether the flaw is exploited, critical or high, or has reopened after someone had judged it."""
        finding = self.finding
        has_reopened = bool(finding.vex and finding.vex.reopened_because)
        return finding.known_exploited or finding.band in ("critical", "high") or has_reopened


class PackageGroup(NamedTuple):
    """Holds the findings of one package, or of all the binaries of one source package."""

    name: str
    purls: list[str]
    # The rows are sorted by `Finding.urgency`, the most urgent first.
    rows: list[FlawRow]
    flaws: Totals
    # Maps the text of each upgrade advice, such as "Upgrade to 2.0", to the purls that the advice applies to.
    advice: dict[str, list[str]]

    @property
    def binaries(self) -> list[str]:
        return _binary_names(self.purls)

    def only_in(self, purls: Sequence[str]) -> list[str]:
        """Returns the names of these binaries, or nothing if they are all the binaries of the group."""
        return [] if len(purls) == len(self.purls) else _binary_names(purls)


class Triage(NamedTuple):
    # The next three fields count all the open findings, whatever the filter shows.
    totals: Totals
    flaws: int
    fixable: int
    # The findings that the filter shows.
    groups: list[PackageGroup]
    shown: Totals

    @property
    def hidden_in_words(self) -> str:
        """Says how much the filter hides, so that a short list is not taken for a clean one."""
        hidden = Counter(self.totals.bands) - Counter(self.shown.bands)
        totals = Totals(hidden.total(), self.totals.exploited - self.shown.exploited, hidden)
        hides = f" It hides {totals.in_words}." * bool(hidden)
        return f"The filter shows {self.shown.count:,} of the {self.totals.count:,} findings.{hides}"


def _name_and_version(purl: str) -> tuple[str, str | None]:
    try:
        parts = split_purl(purl)
    except ValueError:
        return purl, None
    return parts.path, parts.version


def _binary_names(purls: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(_name_and_version(purl)[0].rpartition("/")[2] for purl in purls))


def _group_key(finding: Finding) -> str:
    return finding.source_package or finding.purl


def _group_name(finding: Finding) -> str:
    if finding.source_package:
        return finding.source_package.replace("@", " ", 1)
    return " ".join(filter(None, _name_and_version(finding.purl)))


def totals_of(findings: Collection[Finding]) -> Totals:
    bands = Counter(finding.band or "unrated" for finding in findings)
    return Totals(len(findings), sum(finding.known_exploited for finding in findings), dict(bands))


def _flaw_totals(findings: Iterable[Finding]) -> Totals:
    """Counts each flaw once, by its most serious finding."""
    by_flaw = {finding.advisory_id: finding for finding in sorted(findings, key=lambda finding: finding.urgency)}
    return totals_of(by_flaw.values())


def _weight(totals: Totals) -> tuple[int, ...]:
    """Returns a sort key that compares the numbers of exploited flaws, and then the numbers in each band.

    For example, one critical flaw outweighs any number of high flaws.
    """
    return totals.exploited, *(totals.bands.get(band, 0) for band in LISTED_BANDS)


def ranked_upgrades(findings: Iterable[Finding], upgrades: Iterable[Upgrade]) -> tuple[RankedUpgrade, ...]:
    """Joins the upgrades of a source package's binaries, and ranks the upgrades by the flaws that each removes."""
    targets = {(upgrade.purl, flaw): upgrade.to for upgrade in upgrades for flaw in upgrade.fixes}
    removed = defaultdict(list)
    for finding in findings:
        if target := targets.get((finding.purl, finding.advisory_id)):
            removed[_group_key(finding), target].append(finding)
    ranked = (
        RankedUpgrade(_group_name(same[0]), target, tuple(_purls(same)), _flaw_totals(same), len(same))
        for (_, target), same in sorted(removed.items())
    )
    return tuple(sorted(ranked, key=lambda upgrade: (_weight(upgrade.flaws), upgrade.findings), reverse=True))


def _purls(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.purl for finding in findings))


def _group(findings: list[Finding], upgrades: dict[str, Upgrade]) -> PackageGroup:
    alike = defaultdict(list)
    for finding in findings:
        alike[replace(finding, purl="", package="")].append(finding)
    rows = [FlawRow(same[0], _purls(same)) for same in alike.values()]
    rows.sort(key=lambda row: row.finding.urgency, reverse=True)
    purls, advice = _purls(findings), defaultdict(list)
    for purl in purls:
        if purl in upgrades:
            advice[upgrades[purl].in_words].append(purl)
    return PackageGroup(_group_name(findings[0]), purls, rows, _flaw_totals(findings), dict(advice))


def grouped(findings: Iterable[Finding], upgrades: dict[str, Upgrade]) -> list[PackageGroup]:
    """Returns a group for each package or source package.

    The groups are sorted by their number of exploited flaws, highest first, and then by their number of flaws in each
    band of `LISTED_BANDS`.
    """
    by_key = defaultdict(list)
    for finding in findings:
        by_key[_group_key(finding)].append(finding)
    groups = (_group(same, upgrades) for same in by_key.values())
    return sorted(groups, key=lambda group: (_weight(group.flaws), group.rows[0].finding.urgency), reverse=True)


def triage(report: MatchReport, chosen: FindingFilter = NO_FILTER) -> Triage:
    shown = list(filter(chosen.shows, report.findings)) if chosen.is_set else report.findings
    return Triage(
        totals=totals_of(report.findings),
        flaws=len({finding.advisory_id for finding in report.findings}),
        fixable=sum(finding.fixable for finding in report.findings),
        groups=grouped(shown, report.upgrade_of),
        shown=totals_of(shown),
    )
