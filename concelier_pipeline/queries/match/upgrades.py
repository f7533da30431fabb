"""The lowest version of a package that no source calls affected."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from concelier_pipeline.packages.query import PackageQuery, without_epoch
from concelier_pipeline.packages.versions import in_order, scheme_of, sort_key
from concelier_pipeline.queries.match.candidates import Candidates
from concelier_pipeline.queries.match.verdicts import ByFlaw, Judge, Judged, verdict_of


def lowest_upgrade(
    query: PackageQuery,
    by_flaw: ByFlaw,
    by_key: Mapping[str, Candidates],
    judged: Mapping[str, list[Judged]],
    accused: Sequence[str],
) -> str | None:
    """Any version that a record names as a fix will do, unless it has flaws of its own."""
    # A subpackage and its source may be numbered apart. The numbering that most accusers use is the one to follow.
    accusers = [one.judgement for flaw in accused for one in judged[flaw] if one.judgement.verdict == "affected"]
    [(version, _)] = Counter(one.version or "" for one in accusers).most_common(1)
    same_numbering = [
        one.judgement
        for of_flaw in judged.values()
        for one in of_flaw
        if without_epoch(one.judgement.version or "") == without_epoch(version)
    ]
    fixes = {fix for one in same_numbering if not one.doubtful for fix in one.fixed}
    order = [*accused, *(by_flaw.keys() - set(accused))]
    search = partial(_first_without_flaws, query, version, by_flaw, by_key, order)
    # Where the purl may mean another package too, a version that is also free of that one's flaws is the better advice.
    if guesses := {lookup.doubt for lookup in query.lookups if lookup.doubt and by_key[lookup.key].linksets}:
        return search({fix for one in same_numbering for fix in one.fixed}, guesses) or search(fixes, set())
    return search(fixes, set())


def _first_without_flaws(
    query: PackageQuery,
    version: str,
    by_flaw: ByFlaw,
    by_key: Mapping[str, Candidates],
    order: list[str],
    fixes: set[str],
    doubts_that_count: set[str],
) -> str | None:
    def has_flaw(judged: list[Judged]) -> bool:
        doubted = doubts_that_count and any(one.judgement.reason in doubts_that_count for one in judged)
        return bool(doubted) or verdict_of(judged) in ("affected", "disputed")

    scheme = scheme_of(query.package.key)
    if (current := sort_key(scheme, version)) is None:
        return None
    for fix in in_order(scheme, fixes):
        if (key := sort_key(scheme, fix)) is not None and key > current:
            judge = Judge(query.upgraded(version, fix), by_key)
            at = next((at for at, flaw in enumerate(order) if has_flaw(judge.judged(by_flaw[flaw]))), None)
            if at is None:
                return fix
            # The flaw that ruled out one version mostly rules out the next too, so it is asked first.
            order = order[at:] + order[:at]
    return None
