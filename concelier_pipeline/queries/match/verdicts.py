"""From each record's verdict on one version to the verdict on the flaw."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.packages.distros.parallel_lines import Rank
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.packages.ranges.product_verdicts import ProductQuery
from concelier_pipeline.packages.ranges.verdicts import Judgement
from concelier_pipeline.queries.match.candidates import Candidate, Candidates, RecordClaim, Statement
from concelier_pipeline.queries.match.report import FindingVerdict

# Major and minor version. Sharing less than that does not suggest that two builds are of one line.
_LEAST_NEARNESS = 2
_WHICH_LINE = "the verdict depends on which of the distribution's parallel lines the build is of"


class Mention(NamedTuple):
    """One record's say on one flaw, found under one of a query's keys."""

    key: str
    candidate: Candidate
    speaker: RecordClaim


# By folded CVE, or else by the key of the linkset.
ByFlaw = dict[str, list[Mention]]


class Judged(NamedTuple):
    candidate: Candidate
    speaker: RecordClaim
    judgement: Judgement


class Judge:
    """For one query. Records often repeat one another's ranges, which are then judged once."""

    def __init__(self, query: PackageQuery, by_key: Mapping[str, Candidates]) -> None:
        self._query, self._gravest_decides = query, isinstance(query, ProductQuery)
        self._lookups = {lookup.key: (lookup, by_key[lookup.key].lines) for lookup in query.lookups}
        self._known: dict[tuple[Statement, str], Judgement | None] = {}

    def asks_about(self, statements: Sequence[Mention]) -> bool:
        """Tells whether any of the statements was found under one of this query's keys."""
        return any(statement.key in self._lookups for statement in statements)

    def judged(self, statements: Sequence[Mention]) -> list[Judged]:
        """Returns a judgement for each record that speaks of the build.

        The statements are in the order of the query's look-ups. Of a package's look-ups, the first that a record
        speaks of decides. A component's CPEs are all guesses, so there the record's gravest verdict decides.
        """
        by_record: dict[tuple[str, str], Judged] = {}
        for key, candidate, speaker in statements:
            record = speaker.record.source, speaker.record.advisory_id
            earlier = by_record[record].judgement if record in by_record else None
            if key in self._lookups and (not earlier or earlier.silent or self._gravest_decides):
                if (speaker.claim, key) not in self._known:
                    self._known[speaker.claim, key] = speaker.claim.judge(self._query, *self._lookups[key])
                judgement = self._known[speaker.claim, key]
                if judgement and (not earlier or judgement.gravity > earlier.gravity):
                    by_record[record] = Judged(candidate, speaker, judgement)
        judged = list(by_record.values())
        return _without_other_lines(judged) if len(judged) > 1 and self._query.package.release else judged


def _without_other_lines(judged: list[Judged]) -> list[Judged]:
    """Each line has its own erratum for a flaw. A build that has the fix of its own line needs no other's."""
    clearing = [one.judgement for one in judged if one.judgement.verdict == "unaffected" and one.judgement.line]
    accusing = [one.judgement for one in judged if one.judgement.verdict == "affected" and one.judgement.line]
    kept = []
    for one in judged:
        judgement = one.judgement
        rivals = accusing if judgement.verdict == "unaffected" else clearing
        rival = max((other.closeness for other in rivals if other.line != judgement.line), default=None)
        if (
            not judgement.line
            or rival is None
            or rival < judgement.closeness
            or rival[0] == judgement.closeness[0] == Rank.MAIN
        ):
            kept.append(one)
        elif judgement.verdict != "unaffected" and _is_tie(judgement.closeness, rival):
            kept.append(
                one._replace(judgement=replace(judgement, verdict="unknown", reason=judgement.reason or _WHICH_LINE))
            )
    return kept


def _is_tie(closeness: tuple[int, int], rival: tuple[int, int]) -> bool:
    return rival[0] == closeness[0] and (rival[1] == closeness[1] or rival[1] < _LEAST_NEARNESS)


def verdict_of(judged: Sequence[Judged]) -> FindingVerdict | None:
    """None where all that speak agree that the version is not affected."""
    # Most flaws of a package are long fixed, and most others are undisputed.
    verdicts = {said.judgement.verdict for said in judged}
    if verdicts <= {"unaffected"}:
        return None
    if verdicts == {"affected"}:
        return "affected"
    if backported := {one.candidate.package for one in judged if one.judgement.is_backport}:
        # Upstream's records know nothing of the fix, so only the rebuilder's own records count.
        judged = [one for one in judged if one.candidate.package in backported]
    accusing = [one.judgement for one in judged if one.judgement.verdict == "affected"]
    if len(accusing) == len(judged):
        return "affected" if judged else None
    # A source clears a version only if none of its records calls it affected or cannot be evaluated.
    doubting = {
        one.speaker.record.source
        for one in judged
        if one.judgement.verdict != "unaffected" and not one.judgement.silent
    }
    clearing = [
        one.judgement
        for one in judged
        if one.judgement.verdict == "unaffected" and one.speaker.record.source not in doubting
    ]
    if accusing:
        # A distribution's erratum that a build already has does not dispute its record of a flaw that was fixed later.
        if any(one.speaker.of_database and one.judgement.verdict == "affected" for one in judged):
            of_errata = [one.judgement for one in judged if one.speaker.record.is_erratum]
            clearing = [one for one in clearing if not any(one is other for other in of_errata)]
        return "disputed" if all(_is_answered(one, clearing) for one in accusing) else "affected"
    unsaid = (one.judgement for one in judged if one.judgement.silent and not one.judgement.past_fix)
    if doubting or not all(_is_answered(judgement, clearing) for judgement in unsaid):
        return "unknown"
    return None


def _is_answered(judgement: Judgement, clearing: Sequence[Judgement]) -> bool:
    """To be unaffected inside one product or release says nothing of the package elsewhere."""
    return any(not other.limited_to or not set(other.limited_to).isdisjoint(judgement.limited_to) for other in clearing)
