"""Gives one observation's verdict on the package and version in a query."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct

from concelier_pipeline.model.observation import Affected, Severity
from concelier_pipeline.packages.distros.parallel_lines import BuildLine, Fit, KnownLines, Rank, fit_of, nearness
from concelier_pipeline.packages.distros.rebuilds import rebuild_of, upstream_key
from concelier_pipeline.packages.distros.releases import stated_base
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, key_type
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery, without_epoch
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.cpe_configurations import NO_VERSION as NO_CPE_VERSION
from concelier_pipeline.packages.ranges.timeline import PAST_FIX, SILENT, Says, VersionState, unknown
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, fits_go_module, in_order, scheme_of

Verdict = Literal["affected", "unaffected", "unknown"]

_VERDICTS: dict[Says, Verdict] = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}
_NO_VERSION = unknown("the purl has no version")
# The build line of the entries that name no release.
_EVERYWHERE = BuildLine("", "")


class Judgement(Struct, frozen=True, gc=False):
    verdict: Verdict
    # The fixed versions, lowest first.
    fixed: tuple[str, ...]
    # Why the verdict is unknown.
    reason: str | None
    # The version that was judged, which may be that of the source package.
    version: str | None
    # True if the verdict is unknown only because the source says nothing of this version.
    silent: bool = False
    # True if the Go module matched only once letter case was ignored.
    case_folded: bool = False
    # The releases or platforms that the verdict is limited to, where the query did not name them.
    limited_to: tuple[str, ...] = ()
    # The ratings that the record gives this package in particular.
    severities: tuple[Severity, ...] = ()
    # The distribution's build line that the verdict is about, and how well the build fits that line, as its rank and
    # its nearness.
    line: str = ""
    closeness: tuple[int, int] = (0, 0)
    # True if the record may be about another package or build line, so its fixes must not be offered as upgrades.
    doubtful: bool = False
    # True if the source says nothing of this version, but names an earlier version as the fix.
    past_fix: bool = False
    # True if the vendor who rebuilt the package says that this rebuild has the fix.
    is_backport: bool = False
    # True if a standing correction decides in place of this record.
    overruled: bool = False

    @property
    def gravity(self) -> int:
        """Returns a number that orders the judgements of one record, as `Says` orders the record's statements."""
        if self.silent:
            return -1 if self.past_fix else 0
        return ("unaffected", "unknown", "affected").index(self.verdict) + 1


def verdict_for(state: VersionState) -> Verdict:
    return _VERDICTS.get(state.says, "unknown")


class _LineVerdict(NamedTuple):
    line: BuildLine
    fit: Fit
    closeness: tuple[int, int]
    state: VersionState


class PackageStatement:
    """Holds one observation's entries for one package key.

    Reuse the object across queries: each build line is compiled once, when it is first needed.
    """

    def __init__(self, entries: Sequence[Affected], key: str = "") -> None:
        """For a product, `key` must be given. For a package, the key is taken from the entries."""
        self._key = key or (entries[0].key if entries else None) or ""
        self._kind, self._scheme = key_type(upstream_key(self._key)), scheme_of(self._key)
        self.entries = entries
        self._go_spellings = {entry.purl for entry in entries} if self._scheme == "golang" else set()
        self._statements: dict[BuildLine, AffectedVersions] = {}

    @cached_property
    def lines(self) -> dict[BuildLine, list[Affected]]:
        groups: dict[tuple[str, tuple[str, ...], str], list[Affected]] = defaultdict(list)
        for entry in self.entries:
            fix = _erratum_fix(entry) if self._kind == "rpm" and entry.release else ""
            groups[entry.release, entry.streams, fix.rpartition("-")[0] + ".module" * (".module" in fix)].append(entry)
        lines: dict[BuildLine, list[Affected]] = {}
        for (release, streams, fixed_upstream), group in sorted(groups.items()):
            fixes = in_order(self._scheme, set(map(_erratum_fix, group))) if fixed_upstream else ()
            versions = fixes or [version for entry in group for version in entry.versions[:1]]
            base = (
                stated_base(self._kind, release, list(versions)) if release and self._kind in DISTRIBUTION_TYPES else ""
            )
            # An erratum may list several rebuilds of one version. The first rebuild already has the fix.
            group = [entry for entry in group if _erratum_fix(entry) == fixes[0]] if fixes else group
            lines.setdefault(BuildLine(release, base, streams, fixes), []).extend(group)
        return lines

    def judge(self, query: PackageQuery, lookup: Lookup, known: KnownLines) -> Judgement | None:
        """Returns the record's judgement, or None if the record says nothing of this release or build line."""
        if lookup.role == "guess" and self._scheme == "golang" and not fits_go_module(self._key, lookup.version or "0"):
            return None
        lines = self.lines
        general = self._says(_EVERYWHERE, lookup) if _EVERYWHERE in lines else None
        line_verdicts = self._of_releases(query, lookup, known) if len(lines) > (general is not None) else []
        applying = [_EVERYWHERE] * (general is not None) + [verdict.line for verdict in line_verdicts]
        speaking = {
            verdict.line.release: verdict.state for verdict in line_verdicts if verdict.state.says != Says.NOTHING
        }
        state = max(general or SILENT, _agreed_state(line_verdicts))
        if state.says == Says.NOTHING:
            unsaid = [*filter(None, [general]), *(verdict.state for verdict in line_verdicts)]
            state = PAST_FIX if set(unsaid) == {PAST_FIX} else SILENT
        entries = [entry for line in applying for entry in lines[line]]
        # A vendor that lists its build of a library as unaffected casts no doubt on the library's other versions.
        if not applying or (
            state.says == Says.NOTHING and all(self._can_be_ignored(entry, lookup) for entry in entries)
        ):
            return None
        fixed = self._fixed(applying)
        is_backport = lookup.role == "rebuild" and state.says == Says.UNAFFECTED
        if is_backport and not _has_backport(lookup.version or "", fixed):
            return None
        doubt = lookup.doubt or next(
            (verdict.fit.doubt for verdict in line_verdicts if verdict.fit.doubt and state != general), ""
        )
        if doubt and state.says == Says.AFFECTED:
            state = unknown(doubt)
        asked = query.package.release
        closest = line_verdicts[0] if asked and line_verdicts and state != general else None
        is_marked = closest and closest.fit.rank >= Rank.MARKED
        return Judgement(
            verdict_for(state),
            fixed,
            state.reason or None,
            lookup.version,
            silent=state.says == Says.NOTHING,
            case_folded=bool(self._go_spellings) and not lookup.doubt and query.package.purl not in self._go_spellings,
            limited_to=() if state == general or asked in speaking or is_marked else tuple(speaking),
            severities=tuple([severity for entry in entries for severity in entry.severities]),
            line=closest.fit.name if closest else "",
            closeness=closest.closeness if closest else (0, 0),
            doubtful=bool(doubt),
            past_fix=state == PAST_FIX,
            is_backport=is_backport,
        )

    def _of_releases(self, query: PackageQuery, lookup: Lookup, known: KnownLines) -> list[_LineVerdict]:
        """Returns the verdicts of the best-fitting build lines, for each release that the query may mean."""
        asked = query.package.release
        by_base: dict[str, list[_LineVerdict]] = defaultdict(list)
        for line in self.lines:
            if line == _EVERYWHERE or (asked and line.base and line.base != asked):
                continue
            fit = fit_of(line, query, lookup, known) if self._kind in DISTRIBUTION_TYPES else Fit(Rank.MAIN, "")
            if not fit:
                continue
            state = self._says(line, lookup)
            if fit.may_accuse if state.says != Says.UNAFFECTED else fit.may_clear:
                closeness = fit.rank, nearness(line, lookup.version or "") if line.fixes else 0
                by_base[asked or line.base].append(_LineVerdict(line, fit, closeness, state))
        closest: list[_LineVerdict] = []
        for line_verdicts in by_base.values():
            line_verdicts.sort(key=lambda verdict: verdict.closeness, reverse=True)
            closest += next(groupby(line_verdicts, lambda verdict: verdict.closeness))[1]
        return closest

    def _says(self, line: BuildLine, lookup: Lookup) -> VersionState:
        if not lookup.version:
            return NO_CPE_VERSION if self._scheme == CPE_SCHEME else _NO_VERSION
        return self._statement(line).says(lookup.version, lookup.epoch_known)

    @staticmethod
    def _can_be_ignored(entry: Affected, lookup: Lookup) -> bool:
        """Tells whether an entry can be ignored for a version that the entry does not name."""
        # Red Hat lists every library of a fixed product as fixed. That says nothing of other builds of those libraries.
        of_other_builder = entry.status == "fixed" and "red hat" in entry.release.lower()
        return entry.status == "unaffected" or (of_other_builder and "redhat" not in (lookup.version or ""))

    def _statement(self, line: BuildLine) -> AffectedVersions:
        if line not in self._statements:
            self._statements[line] = AffectedVersions(self._scheme, self.lines[line])
        return self._statements[line]

    def _fixed(self, lines: list[BuildLine]) -> tuple[str, ...]:
        if len(lines) == 1:
            return self._statement(lines[0]).fixed
        return in_order(self._scheme, {version for line in lines for version in self._statement(line).fixed})


def _has_backport(version: str, fixed: Sequence[str]) -> bool:
    """Tells whether the version is a rebuild that contains one of the fixes.

    A fix in `2.0+echo.1` is in `2.0+echo.2` too. It says nothing of `2.1+echo.1`, which is built from 2.1.
    """
    own = rebuild_of(version)
    return own is not None and any(
        without_epoch(fix.upstream_version) == without_epoch(own.upstream_version) and fix.number <= own.number
        for fix in filter(None, map(rebuild_of, fixed))
    )


def _erratum_fix(entry: Affected) -> str:
    """Returns the entry's fixed version if the entry says only that every earlier build is affected, or else ""."""
    is_one_interval = len(entry.intervals) == 1 and not entry.intervals[0].start
    return (entry.intervals[0].fix or "") if is_one_interval else ""


def _agreed_state(line_verdicts: list[_LineVerdict]) -> VersionState:
    """Combines the verdicts of several build lines.

    The query may mean any of the lines, so the result is unknown unless all the lines that give a verdict agree.
    """
    speaking = [verdict for verdict in line_verdicts if verdict.state.says != Says.NOTHING]
    if len({verdict.state.says for verdict in speaking}) <= 1:
        return max((verdict.state for verdict in speaking), default=SILENT)
    names = ", ".join(
        list(dict.fromkeys(" ".join([verdict.line.release, *verdict.line.fixes[:1]]) for verdict in speaking))[:5]
    )
    return unknown(f"the verdict depends on the release or platform ({names}), which the purl does not name")
