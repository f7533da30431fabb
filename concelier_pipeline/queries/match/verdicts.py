"""Combines the records' verdicts on one version into the verdict on the flaw."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.curation import StatedCorrection
from concelier_pipeline.packages.distros.parallel_lines import Rank
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.packages.ranges.corrections import covers_release
from concelier_pipeline.packages.ranges.product_verdicts import ProductQuery
from concelier_pipeline.packages.ranges.verdicts import Judgement
from concelier_pipeline.queries.match.candidates import Candidate, Candidates, RecordClaim, Statement
from concelier_pipeline.queries.match.report import FindingVerdict

# Two builds must share their major and minor version before that suggests that they are of the same line.
_LEAST_NEARNESS = 2
_WHICH_LINE = "the verdict depends on which of the distribution's parallel lines the build is of"


class Mention(NamedTuple):
    """Holds what one record says about one flaw, and the query's key under which the record was found."""

    key: str
    candidate: Candidate
    speaker: RecordClaim
    # For a correction, its state.
    correction: StatedCorrection | None = None
    # For a source's record, the release of each standing correction that decides in its place.
    overruled_in: tuple[str, ...] = ()


# The mentions of each flaw, keyed by the folded CVE id, or else by the key of the linkset.
ByFlaw = dict[str, list[Mention]]


class Judged(NamedTuple):
    candidate: Candidate
    speaker: RecordClaim
    judgement: Judgement


class Judge:
    """Judges records for one query. Records often repeat the same ranges, and equal ranges are judged once."""

    def __init__(self, query: PackageQuery, by_key: Mapping[str, Candidates]) -> None:
        self._query, self._gravest_decides = query, isinstance(query, ProductQuery)
        self._lookups = {lookup.key: (lookup, by_key[lookup.key].lines) for lookup in query.lookups}
        self._known: dict[tuple[Statement, str], Judgement | None] = {}

    def asks_about(self, statements: Sequence[Mention]) -> bool:
        """Tells whether any of the statements was found under one of this query's keys."""
        return any(statement.key in self._lookups for statement in statements)

    def judged(self, statements: Sequence[Mention]) -> list[Judged]:
        """Returns a judgement for each record that has a verdict on the build.

        The statements are in the order of the query's look-ups. For a package, the first look-up that a record has a
        verdict on decides. A component's CPEs are all guesses, so for them the record's most severe verdict decides.
        """
        by_record: dict[tuple[str, str], Judged] = {}
        has_corrections = False
        for key, candidate, speaker, correction, overruled_in in statements:
            record = speaker.record.source, speaker.record.advisory_id
            earlier = by_record[record].judgement if record in by_record else None
            if key in self._lookups and (not earlier or earlier.silent or self._gravest_decides):
                if (speaker.claim, key) not in self._known:
                    self._known[speaker.claim, key] = speaker.claim.judge(self._query, *self._lookups[key])
                judgement = self._known[speaker.claim, key]
                if judgement and (correction or overruled_in):
                    judgement, has_corrections = self._corrected(judgement, correction, overruled_in), True
                if judgement and (not earlier or judgement.gravity > earlier.gravity):
                    by_record[record] = Judged(candidate, speaker, judgement)
        judged = list(by_record.values())
        if len(judged) > 1 and self._query.package.release:
            judged = _without_other_lines(judged)
        return _without_outranked_corrections(judged) if has_corrections else judged

    def _corrected(
        self, judgement: Judgement, correction: StatedCorrection | None, overruled_in: tuple[str, ...]
    ) -> Judgement | None:
        """Applies the states of corrections. A reopened correction can still give a finding, but clears nothing."""
        if correction:
            return None if correction.state == "reopened" and judgement.verdict == "unaffected" else judgement
        is_overruled = any(covers_release(release, self._query.package.release) for release in overruled_in)
        return replace(judgement, overruled=is_overruled)


def _without_outranked_corrections(judged: list[Judged]) -> list[Judged]:
    """Drops a correction's "not affected" where a record that it does not overrule says otherwise.

    For example, a correction of `curl` does not dispute what an erratum says of `libcurl`, which is built from it.
    """
    sources = (said.judgement for said in judged if not said.speaker.record.correction)
    if all(judgement.overruled or judgement.verdict == "unaffected" for judgement in sources):
        return judged
    return [said for said in judged if not (said.speaker.record.correction and said.judgement.verdict == "unaffected")]


def _without_other_lines(judged: list[Judged]) -> list[Judged]:
    """Drops the judgements that are about another of the distribution's parallel lines than the build's own.

    Each line has its own erratum for a flaw. A build that has its own line's fix needs no other line's fix.
    """
    clearing = [said.judgement for said in judged if said.judgement.verdict == "unaffected" and said.judgement.line]
    affected = [said.judgement for said in judged if said.judgement.verdict == "affected" and said.judgement.line]
    kept = []
    for said in judged:
        judgement = said.judgement
        rivals = affected if judgement.verdict == "unaffected" else clearing
        rival = max((other.closeness for other in rivals if other.line != judgement.line), default=None)
        if (
            not judgement.line
            or rival is None
            or rival < judgement.closeness
            or rival[0] == judgement.closeness[0] == Rank.MAIN
        ):
            kept.append(said)
        elif judgement.verdict != "unaffected" and _is_tie(judgement.closeness, rival):
            kept.append(
                said._replace(judgement=replace(judgement, verdict="unknown", reason=judgement.reason or _WHICH_LINE))
            )
    return kept


def _is_tie(closeness: tuple[int, int], rival: tuple[int, int]) -> bool:
    return rival[0] == closeness[0] and (rival[1] == closeness[1] or rival[1] < _LEAST_NEARNESS)


def verdict_of(judged: Sequence[Judged]) -> FindingVerdict | None:
    """Returns the verdict on the flaw, or None if all records with a verdict agree that the version is not affected."""
    # Most flaws of a package are long fixed, and most others are undisputed.
    verdicts = {said.judgement.verdict for said in judged}
    if verdicts <= {"unaffected"}:
        return None
    if is_corrected(judged):
        return verdict_of([said for said in judged if not said.judgement.overruled])
    if verdicts == {"affected"}:
        return "affected"
    if backported := {said.candidate.package for said in judged if said.judgement.is_backport}:
        # Upstream's records know nothing of the fix, so only the rebuilder's own records count.
        judged = [said for said in judged if said.candidate.package in backported]
    affected = [said.judgement for said in judged if said.judgement.verdict == "affected"]
    if len(affected) == len(judged):
        return "affected" if judged else None
    # A source clears a version only if none of its records calls it affected or cannot be evaluated.
    doubting = {
        said.speaker.record.source
        for said in judged
        if said.judgement.verdict != "unaffected" and not said.judgement.silent
    }
    clearing = [
        said.judgement
        for said in judged
        if said.judgement.verdict == "unaffected" and said.speaker.record.source not in doubting
    ]
    if affected:
        # An erratum that the build already has does not dispute the distribution's record of a later fix for the flaw.
        if any(said.speaker.of_database and said.judgement.verdict == "affected" for said in judged):
            of_errata = [said.judgement for said in judged if said.speaker.record.is_erratum]
            clearing = [judgement for judgement in clearing if not any(judgement is other for other in of_errata)]
        return "disputed" if all(_is_cleared_by(judgement, clearing) for judgement in affected) else "affected"
    unsaid = (said.judgement for said in judged if said.judgement.silent and not said.judgement.past_fix)
    if doubting or not all(_is_cleared_by(judgement, clearing) for judgement in unsaid):
        return "unknown"
    return None


def is_corrected(judged: Sequence[Judged]) -> bool:
    return any(said.judgement.overruled for said in judged)


def sources_verdict(judged: Sequence[Judged]) -> FindingVerdict | None:
    """Returns the verdict that the flaw would have without any correction."""
    sources = (said for said in judged if not said.speaker.record.correction)
    return verdict_of([said._replace(judgement=replace(said.judgement, overruled=False)) for said in sources])


def _is_cleared_by(judgement: Judgement, clearing: Sequence[Judgement]) -> bool:
    """Tells whether one of the clearing judgements applies where `judgement` does.

    A record that clears the package inside one product or release says nothing of the package elsewhere.
    """
    return any(not other.limited_to or not set(other.limited_to).isdisjoint(judgement.limited_to) for other in clearing)
