"""Finds the lowest version of a package that fixes all of its flaws that can be fixed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from concelier_pipeline.packages.identity.purl_query import PackageQuery, without_epoch
from concelier_pipeline.packages.versions.schemes import in_order, next_above, scheme_of, sort_key
from concelier_pipeline.queries.match.candidates import Candidates
from concelier_pipeline.queries.match.report import FindingVerdict
from concelier_pipeline.queries.match.verdicts import ByFlaw, Judge, Judged, verdict_of


class UpgradeSearch:
    """Tries the versions that the package's records name as fixes. `open_flaws` lists the package's present flaws."""

    def __init__(
        self,
        query: PackageQuery,
        by_flaw: ByFlaw,
        by_key: Mapping[str, Candidates],
        judged: Mapping[str, list[Judged]],
        open_flaws: Sequence[str],
    ) -> None:
        self._query, self._by_flaw, self._by_key, self._open_flaws = query, by_flaw, by_key, open_flaws
        self._judged_now, self._scheme = judged, scheme_of(query.package.key)
        # A subpackage and its source package may have different version numbers. The search follows the version that
        # most of the `affected` judgements were made on.
        judgements = (said.judgement for flaw in open_flaws for said in judged[flaw])
        versions = Counter(judgement.version or "" for judgement in judgements if judgement.verdict == "affected")
        [(self._version, _)] = versions.most_common(1)
        self._order = [*open_flaws, *(by_flaw.keys() - set(open_flaws))]
        self._judges: dict[str, Judge] = {}
        self._judged: dict[tuple[str, str], list[Judged]] = {}

    def best_version(self) -> str | None:
        """Returns None if no known version fixes any of the flaws."""
        fixes = self._fixes_above(with_doubtful=False)
        # If the purl may also mean another package, prefer a version that is free of that package's flaws too.
        doubts = {lookup.doubt for lookup in self._query.lookups if lookup.doubt and self._has_records(lookup.key)}
        if doubts and (found := self._first_within((), self._fixes_above(with_doubtful=True), doubts)):
            return found
        attempts = (self._first_within(tolerated, fixes) for tolerated in self._flaws_to_tolerate(fixes))
        return next(filter(None, attempts), None)

    def judged_at(self, version: str, flaw: str) -> list[Judged]:
        """Judges a flaw at another version. A record that numbers the package differently keeps its present verdict."""
        if (judged := self._judged.get((version, flaw))) is None:
            if version not in self._judges:
                self._judges[version] = Judge(self._query.upgraded(self._version, version), self._by_key)
            judge, statements = self._judges[version], self._by_flaw[flaw]
            if not (judged := judge.judged(statements)) and not judge.asks_about(statements):
                judged = self._judged_now[flaw]
            self._judged[version, flaw] = judged
        return judged

    def _has_records(self, key: str) -> bool:
        return self._by_key[key].is_named

    def _fixes_above(self, with_doubtful: bool) -> list[str]:
        fixes = {
            fix
            for of_flaw in self._judged_now.values()
            for _, _, judgement in of_flaw
            if without_epoch(judgement.version or "") == without_epoch(self._version)
            and not judgement.overruled
            and (with_doubtful or not judgement.doubtful)
            for fix in judgement.fixed
        }
        if (current := sort_key(self._scheme, self._version)) is None:
            return []
        keys = ((fix, sort_key(self._scheme, fix)) for fix in in_order(self._scheme, fixes))
        return [fix for fix, key in keys if key is not None and key > current]

    def _flaws_to_tolerate(self, fixes: list[str]) -> Iterator[set[str]]:
        """Yields ever larger sets of flaws that the advised version may have, beginning with none."""
        yield set()
        if fixes:
            in_newest = {flaw for flaw in self._order if _is_affected(verdict_of(self.judged_at(fixes[-1], flaw)))}
            lasting = in_newest.intersection(self._open_flaws)
            # An older branch may have a fix that the newest version lacks.
            without_fix = {flaw for flaw in lasting if not self._has_fix(flaw)}
            distinct = {len(flaws): flaws for flaws in (without_fix, lasting, in_newest) if flaws}
            yield from (flaws for flaws in distinct.values() if not flaws.issuperset(self._open_flaws))

    def _has_fix(self, flaw: str) -> bool:
        counted = (said.judgement for said in self._judged_now[flaw] if not said.judgement.overruled)
        return any(next_above(self._scheme, self._version, judgement.fixed) for judgement in counted)

    def _first_within(self, tolerated: Collection[str], fixes: list[str], doubts: Collection[str] = ()) -> str | None:
        def has_flaw(judged: list[Judged]) -> bool:
            is_doubted = bool(doubts) and any(said.judgement.reason in doubts for said in judged)
            return is_doubted or _is_affected(verdict_of(judged))

        order = [flaw for flaw in self._order if flaw not in tolerated]
        for fix in fixes:
            at = next((at for at, flaw in enumerate(order) if has_flaw(self.judged_at(fix, flaw))), None)
            if at is None:
                return fix
            # The flaw that ruled out one version usually rules out the next too, so that flaw is tried first.
            order = order[at:] + order[:at]
        return None


def _is_affected(verdict: FindingVerdict | None) -> bool:
    return verdict in ("affected", "disputed")
