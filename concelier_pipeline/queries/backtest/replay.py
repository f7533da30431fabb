"""Runs the matcher at each publication that changed a package's linksets, and logs what changed in its answer."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Generic, NamedTuple, TypeVar

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.match_index import match_index_of
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.queries.backtest.changes import Change, changes_about
from concelier_pipeline.queries.backtest.report import State
from concelier_pipeline.queries.history.steps import Publications
from concelier_pipeline.queries.match.candidates import Candidate, Candidates, Loader, index_tag
from concelier_pipeline.queries.match.findings import flaws_found, statements_by_flaw
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import FindingVerdict
from concelier_pipeline.queries.match.verdicts import ByFlaw, Judge, Judged, verdict_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import RevisionRow

Value = TypeVar("Value")


class Log(Generic[Value]):
    """Holds the values that something has had, each with the time from which it had that value."""

    def __init__(self) -> None:
        self.times: list[str] = []
        self.values: list[Value | None] = []

    @property
    def last(self) -> Value | None:
        return self.values[-1] if self.values else None

    def note(self, at: str, value: Value | None) -> None:
        # Of two publications at the same time, readers get the later one.
        if self.times[-1:] == [at]:
            del self.times[-1], self.values[-1]
        if value != self.last:
            self.times.append(at)
            self.values.append(value)

    def at(self, time: str) -> Value | None:
        count = bisect_right(self.times, time)
        return self.values[count - 1] if count else None


class RecordState(NamedTuple):
    source: str
    advisory_id: str
    state: State


class MatcherAnswer(NamedTuple):
    """Holds what the matcher says about one flaw for one query."""

    # The finding's id and verdict, or None if the flaw is no finding.
    finding: tuple[str, FindingVerdict] | None
    claims: tuple[RecordState, ...]


class LinksetOutline(NamedTuple):
    advisory_id: str
    title: str | None
    # The state of each member, for a query for which the member has no claim.
    members: tuple[RecordState, ...]
    # The folded ids by which the flaw is recognised if it gets another key.
    names: frozenset[str]
    # For a bundle that does not tell its flaws apart, the keys of those flaws.
    covers: tuple[str, ...]


class _Judging:
    """Follows one query. It judges a flaw again only if the flaw's statements have changed."""

    def __init__(self, query: PackageQuery) -> None:
        self._query = query
        self._by_flaw: ByFlaw = {}
        self._judged: dict[str, list[Judged]] = {}
        self._found: dict[str, str] = {}
        self._lines: list[object] = []
        self.answers: dict[str, Log[MatcherAnswer]] = defaultdict(Log)

    def step(self, at: str, by_key: Mapping[str, Candidates], origins: Origins) -> None:
        judge, by_flaw = Judge(self._query, by_key), statements_by_flaw(self._query, by_key, origins)
        # A judgement also depends on the build lines that the package's other records name.
        lines: list[object] = [vars(by_key[key].lines) for key in self._query.keys]
        known = self._by_flaw if lines == self._lines else {}
        fresh = {flaw: judge.judged(mentions) for flaw, mentions in by_flaw.items() if known.get(flaw) != mentions}
        judged = {flaw: fresh[flaw] if flaw in fresh else self._judged[flaw] for flaw in by_flaw}
        found = flaws_found(judged, by_flaw)
        for flaw in self._judged.keys() - judged.keys():
            self.answers[flaw].note(at, None)
        for flaw in fresh.keys() | ((found.keys() ^ self._found.keys()) & judged.keys()):
            verdict = verdict_of(judged[flaw]) if flaw in found else None
            claims = tuple(sorted(_claim(said) for said in judged[flaw] if not said.speaker.record.correction))
            self.answers[flaw].note(at, MatcherAnswer((found[flaw], verdict) if verdict else None, claims))
        self._by_flaw, self._judged, self._found, self._lines = by_flaw, judged, found, lines


class Replay:
    """Holds the history of the answers to some queries, and of the linksets that the answers come from."""

    def __init__(self, store: Store, publications: Publications, queries: Collection[PackageQuery]) -> None:
        self._judging = {query: _Judging(query) for query in queries}
        keys = {key for query in queries for key in query.keys}
        self._loader = Loader(keys)
        # The candidates by package key and linkset key, and the package keys of each linkset.
        self._candidates: dict[str, dict[str, Candidate]] = {key: {} for key in keys}
        self._packages_of: dict[str, Collection[str]] = {}
        self._gathered = {key: self._loader.gathered(key, []) for key in keys}
        self.linksets: dict[str, Log[LinksetOutline]] = defaultdict(Log)
        # For each linkset that has ended, the keys of the linksets that took over its ids.
        self.successors: dict[str, list[str]] = {}
        # The revisions of each record, each with the time at which it was published.
        self.revisions: dict[str, list[tuple[str, RevisionRow]]] = defaultdict(list)
        for change in changes_about(store, publications, list(map(index_tag, keys))) if keys else ():
            self._note_linksets(change)
            self._match(change)

    def answers(self, query: PackageQuery) -> dict[str, Log[MatcherAnswer]]:
        """Returns the history of the query's answer for each flaw, by the key that the flaw had at the time."""
        return self._judging[query].answers

    def _note_linksets(self, change: Change) -> None:
        at = change.catalog.publication.at
        for revision in change.revisions:
            self.revisions[revision.record].append((at, revision))
        outlines = {key: _outline(built) for key, built in change.linksets.items() if built}
        for key in change.linksets:
            if key not in outlines and (ended := self.linksets[key].last):
                self.successors[key] = [other for other, outline in outlines.items() if outline.names & ended.names]
            self.linksets[key].note(at, outlines.get(key))

    def _match(self, change: Change) -> None:
        changed: set[str] = set()
        for linkset_key, built in change.linksets.items():
            candidates = self._loader.candidates_in(linkset_key, match_index_of(built)) if built else {}
            for key in self._packages_of.get(linkset_key, ()):
                del self._candidates[key][linkset_key]
                changed.add(key)
            for key, candidate in candidates.items():
                self._candidates[key][linkset_key] = candidate
                changed.add(key)
            self._packages_of[linkset_key] = candidates.keys()
        self._gathered |= {key: self._loader.gathered(key, list(self._candidates[key].values())) for key in changed}
        # An erratum's flaws are in other linksets, which may have changed although they name none of the packages.
        changed.update(key for key, gathered in self._gathered.items() if any(c.behind for c in gathered.linksets))
        origins = Origins(change.catalog)
        for query, judging in self._judging.items():
            if not changed.isdisjoint(query.keys):
                judging.step(change.catalog.publication.at, self._gathered, origins)


def _claim(judged: Judged) -> RecordState:
    record, judgement = judged.speaker.record, judged.judgement
    state: State = "affected" if judgement.verdict == "affected" else "unknown"
    # A record that clears the package only inside some product says nothing of the package elsewhere.
    if judgement.verdict == "unaffected" and not judgement.limited_to:
        state = "cleared"
    return RecordState(record.source, record.advisory_id, state)


def _outline(built: Built) -> LinksetOutline:
    linkset = built.linkset
    own = [member.observation for member in built.members if not member.in_other_linkset]
    return LinksetOutline(
        advisory_id=linkset.advisory_id,
        title=linkset.title,
        members=tuple(
            RecordState(member.source, member.advisory_id, "unlisted" if member.status == "active" else "withdrawn")
            for member in linkset.members
            if member.source != OWN_SOURCE
        ),
        names=frozenset(fold(name) for record in own for name in (record.advisory_id, *record.aliases)),
        covers=() if any(record.by_cve for record in own) else tuple(map(fold, linkset.covers)),
    )
