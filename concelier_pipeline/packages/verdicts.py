"""What one observation says of the package and version in a query."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.identity import DISTRIBUTION_TYPES, Query, key_type
from concelier_pipeline.packages.readings import Statement
from concelier_pipeline.packages.releases import stated_base
from concelier_pipeline.packages.timeline import SILENT, Says, State, unknown
from concelier_pipeline.packages.versions import in_order, scheme_of

Verdict = Literal["affected", "unaffected", "unknown"]
_VERDICTS: dict[Says, Verdict] = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}
_NO_VERSION = unknown("the purl has no version")


class Judgement(Struct, frozen=True, gc=False):
    verdict: Verdict
    # Lowest first.
    fixed: tuple[str, ...]
    # Why the verdict is unknown.
    reason: str | None
    # Unknown only because the source does not speak of this version.
    silent: bool = False
    # The Go module matched only once letter case was ignored.
    case_folded: bool = False
    # The releases or platforms that the verdict is limited to, where the query did not name them.
    limited_to: tuple[str, ...] = ()


class Claim:
    """One observation's entries for one package key. Keep it: each release is compiled once, when first asked for."""

    def __init__(self, entries: Sequence[Affected]) -> None:
        self._key = (entries[0].key if entries else None) or ""
        self._scheme = scheme_of(self._key)
        self._go_spellings = {entry.purl for entry in entries} if self._scheme == "golang" else set()
        self._by_release: dict[str, list[Affected]] = {}
        for entry in entries:
            self._by_release.setdefault(entry.release, []).append(entry)
        self._statements: dict[str, Statement] = {}
        kind = key_type(self._key)
        self._bases = (
            {
                release: stated_base(kind, release, [version for entry in group for version in entry.versions[:1]])
                for release, group in sorted(self._by_release.items())
                if release
            }
            if kind in DISTRIBUTION_TYPES
            else dict.fromkeys(sorted(filter(None, self._by_release)), "")
        )

    def judge(self, query: Query) -> Judgement | None:
        asked = query.package.release
        if asked and asked in self._by_release:
            releases = [asked]
        else:
            releases = [release for release, base in self._bases.items() if not (asked and base) or base == asked]
        everywhere = [""] if "" in self._by_release else []
        if not releases and not everywhere:
            return None

        version = (self._key == query.keys[-1] and query.source_version) or query.version
        applying = everywhere + releases
        states = {each: self._statement(each).says(version) if version else _NO_VERSION for each in applying}
        general = states.pop("", SILENT)
        speaking = {release: state for release, state in states.items() if state.says != Says.NOTHING}
        state = max(general, _agreed(speaking))
        if state.says == Says.NOTHING and self._only_clears(applying):
            return None
        return Judgement(
            _VERDICTS.get(state.says, "unknown"),
            self._fixed(applying),
            state.reason or None,
            silent=state.says == Says.NOTHING,
            case_folded=bool(self._go_spellings) and query.package.purl not in self._go_spellings,
            limited_to=() if state == general or asked in speaking else tuple(speaking),
        )

    def _only_clears(self, releases: list[str]) -> bool:
        """A vendor that lists its build of a library as unaffected casts no doubt on the library's other versions."""
        return all(entry.status == "unaffected" for release in releases for entry in self._by_release[release])

    def _statement(self, release: str) -> Statement:
        if release not in self._statements:
            self._statements[release] = Statement(self._scheme, self._by_release[release])
        return self._statements[release]

    def _fixed(self, releases: list[str]) -> tuple[str, ...]:
        if len(releases) == 1:
            return self._statement(releases[0]).fixed
        return in_order(self._scheme, {version for each in releases for version in self._statement(each).fixed})


def _agreed(by_release: dict[str, State]) -> State:
    """The query may mean any of these releases, so only a verdict that all of them give is certain."""
    if len({state.says for state in by_release.values()}) <= 1:
        return max(by_release.values(), default=SILENT)
    names = ", ".join(list(by_release)[:5])
    return unknown(f"the verdict depends on the release or platform ({names}), which the purl does not name")
