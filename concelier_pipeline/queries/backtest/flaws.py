"""Follows each flaw through the ids that it has had, and works out what each source said about it at each time."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.queries.backtest.comparison import compared
from concelier_pipeline.queries.backtest.replay import Log, MatcherAnswer, RecordState, Replay
from concelier_pipeline.queries.backtest.report import FindingPeriod, FlawBacktest, Period, State
from concelier_pipeline.queries.history.first_seen import FirstSeen
from concelier_pipeline.queries.history.spans import HistorySpan, whole_span
from concelier_pipeline.queries.match.report import FindingVerdict

# If a source's records are in several states, the source's state is the one that comes first in this list.
_GRAVEST_FIRST: tuple[State, ...] = ("affected", "unknown", "cleared", "unlisted", "withdrawn")
_NO_RECORD: State = "no-record"


class _Part(NamedTuple):
    """Holds the answers under one of the keys that a flaw has had."""

    key: str
    answers: Log[MatcherAnswer]
    # True if the key is that of a bundle, which covers the flaw among others.
    is_bundle: bool = False


class FlawHistories:
    """Builds the back-tests of the flaws that one replay has followed."""

    def __init__(self, replay: Replay, first_seen: FirstSeen, spans: Mapping[tuple[str, str], HistorySpan]) -> None:
        self._replay, self._first_seen, self._spans = replay, first_seen, spans

    def of(
        self, purl: str, answers: Sequence[Mapping[str, Log[MatcherAnswer]]], database_feeds: Container[str]
    ) -> list[FlawBacktest]:
        """Returns the flaws that were ever findings of one component, the earliest first.

        `answers` has the answers to each of the component's queries. Each of `database_feeds` is a whole database
        of the component's ecosystem, so its lack of a record means something.
        """
        parts = [_Part(key, log) for of_query in answers for key, log in of_query.items()]
        claims = {claim for part in parts for answer in part.answers.values if answer for claim in answer.claims}
        speaking = {(feed, claim.source) for claim in claims for feed in self._feeds_of(claim)}
        # A live feed may carry sources that rarely name the ecosystem's packages, such as malware reports.
        databases = {
            (feed, source)
            for feed, source in self._spans
            if feed in database_feeds and ((feed, source) in speaking or is_repository(feed))
        }
        flaws = [self._flaw(purl, key, of_flaw, databases) for key, of_flaw in self._by_flaw(parts).items()]
        return sorted(flaws, key=lambda flaw: (flaw.findings[0].since, flaw.advisory_id))

    def _feeds_of(self, record: RecordState) -> set[str]:
        revisions = self._replay.revisions[record_key(record.source, record.advisory_id)]
        return {revision.feed for _, revision in revisions if revision.change == "created"}

    def _latest_keys(self, key: str) -> list[str]:
        """Returns the keys that a flaw has at the end, such as the CVE that a GitHub advisory was given later."""
        successors = () if self._replay.linksets[key].last else self._replay.successors.get(key, ())
        latest = dict.fromkeys(found for successor in successors for found in self._latest_keys(successor))
        return list(latest) or [key]

    def _by_flaw(self, parts: list[_Part]) -> dict[str, list[_Part]]:
        by_key = defaultdict(list)
        for part in parts:
            for key in self._latest_keys(part.key):
                by_key[key].append(part)
        found = {key: own for key, own in by_key.items() if any(map(_was_ever_found, own))}
        for key, own in by_key.items():
            bundle = self._replay.linksets[key].last
            covered = [other for other in bundle.covers if other in found] if bundle else []
            for other in covered:
                found[other] = [*found[other], *(part._replace(is_bundle=True) for part in own)]
            if covered and not any(part.answers.last and part.answers.last.finding for part in own):
                found.pop(key, None)
        return found

    def _flaw(self, purl: str, key: str, parts: list[_Part], databases: set[tuple[str, str]]) -> FlawBacktest:
        linksets = self._replay.linksets
        times = sorted({at for part in parts for at in (*part.answers.times, *linksets[part.key].times)})
        states = {at: self._records_at(parts, at) for at in times}
        claims = {claim for part in parts for answer in part.answers.values if answer for claim in answer.claims}
        feeds = databases | {(feed, claim.source) for claim in claims for feed in self._feeds_of(claim)}
        periods = {
            source: self._periods(source, whole_span(self._spans[pair] for pair in feeds if pair[1] == source), states)
            for source in {source for _, source in feeds}
        }
        findings = sorted(_finding_periods(parts, times), key=lambda period: (period.since, period.advisory_id))
        at_the_end = [period.verdict for period in findings if not period.until]
        outline = next(filter(None, reversed(linksets[key].values)), None)
        return FlawBacktest(
            purl=purl,
            advisory_id=outline.advisory_id if outline else key,
            title=outline.title if outline else None,
            verdict=min(at_the_end, key=get_args(FindingVerdict).index, default=None),
            findings=tuple(findings),
            sources=compared(periods),
        )

    def _records_at(self, parts: list[_Part], at: str) -> dict[str, list[RecordState]]:
        """Returns, by source, the records from which the source's state is taken.

        The source's claims about the flaw itself come first, then the claims of its bundles, and then its other
        records.
        """
        answers = [(part, answer) for part in parts if (answer := part.answers.at(at))]
        outlines = filter(None, (self._replay.linksets[part.key].at(at) for part in parts if not part.is_bundle))
        by_source: dict[str, list[RecordState]] = {}
        for records in (
            [claim for part, answer in answers if not part.is_bundle for claim in answer.claims],
            [claim for part, answer in answers if part.is_bundle for claim in answer.claims],
            [member for outline in outlines for member in outline.members],
        ):
            for source in {record.source for record in records} - by_source.keys():
                by_source[source] = [record for record in records if record.source == source]
        return by_source

    def _periods(self, source: str, span: HistorySpan, states: dict[str, dict[str, list[RecordState]]]) -> list[Period]:
        periods = [Period(_NO_RECORD, span.since, None, False, ())]
        for at, by_source in states.items():
            records, last = by_source.get(source, []), periods[-1]
            state = min([record.state for record in records], key=_GRAVEST_FIRST.index) if records else _NO_RECORD
            ids = {record.advisory_id for record in records if record.state == state}
            if state == last.state:
                periods[-1] = replace(last, records=tuple(sorted({*last.records, *ids})))
            else:
                periods[-1:] = [replace(last, until=at)] if last.since < at else []
                is_dated = self._is_dated(source, ids or set(last.records), at)
                periods.append(Period(state, at, None, is_dated, tuple(sorted(ids))))
        return [*periods[:-1], replace(periods[-1], until=span.until and max(span.until, periods[-1].since))]

    def _is_dated(self, source: str, advisory_ids: set[str], at: str) -> bool:
        """Tells whether the source itself changed one of these records at this time.

        It did not if the record was already there, or if only another source's record tied it to this flaw.
        """
        revisions = [
            revision
            for advisory_id in advisory_ids
            for published_at, revision in self._replay.revisions[record_key(source, advisory_id)]
            if published_at == at
        ]
        return bool(revisions) and not any(map(self._first_seen.begins_history, revisions))


def _was_ever_found(part: _Part) -> bool:
    return any(answer and answer.finding for answer in part.answers.values)


def _finding_periods(parts: list[_Part], times: list[str]) -> Iterator[FindingPeriod]:
    """Yields the periods in which the flaw was a finding. Two overlap if the flaw was under two ids at once."""
    since: dict[tuple[str, FindingVerdict], str] = {}
    for at in times:
        found = {answer.finding for part in parts if (answer := part.answers.at(at)) and answer.finding}
        for ended in since.keys() - found:
            yield FindingPeriod(*ended, since.pop(ended), at)
        since |= dict.fromkeys(found - since.keys(), at)
    yield from (FindingPeriod(*finding, at, None) for finding, at in since.items())
