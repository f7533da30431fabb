"""Shows one conflict as a curator decides it: what can be chosen, and what the decisions would then be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.corrections import corrected_spans, settled_reasons
from concelier_pipeline.linking.decisions import DisputedFacts, fingerprint, with_states
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.curation import Correction
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.disputed_span import DisputedSpan, SpanRecord
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import ONLY_ACKNOWLEDGED, Claim
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.packages.ranges.version_spans import has_version
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.queries.sides import divided_sources
from concelier_pipeline.snapshot.disputes import disputes_of, facts_of, spans_of
from concelier_pipeline.store.packing import unpack_match_index
from concelier_pipeline.store.tables import LinksetRow

_SEEN_LENGTH, _MOST_NAMED = 16, 20


class FollowedSide(NamedTuple):
    """Names whom to follow. With no source, the conflict is only acknowledged."""

    prefer: str | None = None
    scorer: str | None = None
    record: str | None = None


def seen_of_all(views: Sequence["ConflictView"]) -> str:
    """Returns the `seen` of several conflicts together. For a single conflict, it is that conflict's own."""
    seen = sorted(view.seen for view in views)
    return seen[0] if len(seen) == 1 else sha256_hex(canonical_json(seen))[:_SEEN_LENGTH]


class ConflictView:
    """Takes all the flaw's `decisions`, with their states at the time `at`, and its standing `corrections`."""

    def __init__(
        self, row: LinksetRow, reason: str, decisions: Sequence[Decision], at: str, corrections: Sequence[Correction]
    ) -> None:
        self.row, self.reason, self._decisions, self._at = row, reason, decisions, at
        self._disputes = disputes_of(row)
        self.claims = [claim for claim in self._disputes.claims if claim.reason == reason]
        self.spans = spans_of(row) if reason == "range-disagree" else ()
        self.decisions = [decision for decision in decisions if decision.reason == reason]
        self.live = [decision for decision in self.decisions if not decision.withdrawal]
        self.standing = [decision for decision in self.decisions if decision.state == "standing"]
        self.corrected_spans = corrected_spans(self.claims, self.spans, corrections)
        self.is_corrected = reason in settled_reasons(self.claims, corrections)

    @cached_property
    def _facts(self) -> DisputedFacts:
        return facts_of(self.row, self._disputes, {self.reason, *(decision.reason for decision in self._decisions)})

    @cached_property
    def seen(self) -> str:
        """Returns a hash of what a person decides on: the claims, the records' versions and the earlier decisions.

        A write carries the hash of the view that it was made on, and is refused if the hash is no longer the same.
        """
        versions = sorted(
            [
                record.source,
                record.advisory_id,
                *map(sha256_hex, (record.products, *map(bytes, record.packages.values()))),
            ]
            for record in unpack_match_index(self.row.match_index).records
        )
        # A decision that follows a source in another conflict changes what this conflict's choices would do.
        decisions = [(made.id, made.state) for made in self._decisions if made.reason == self.reason or made.prefer]
        shown = [self.row.key, self.reason, fingerprint(self.claims), versions, decisions]
        return sha256_hex(canonical_json(shown))[:_SEEN_LENGTH]

    @cached_property
    def decision_by_span(self) -> dict[str, Decision]:
        return {span.id: decision for decision in self.standing for span in decision.own_spans}

    @property
    def open_spans(self) -> list[DisputedSpan]:
        return [
            span for span in self.spans if span.id not in self.decision_by_span and span.id not in self.corrected_spans
        ]

    @property
    def is_open(self) -> bool:
        return not self.is_corrected and (not self.standing or bool(self.open_spans))

    def choices(self, spans: Sequence[DisputedSpan] | None = None) -> list[FollowedSide]:
        """Returns whom a curator can follow, in the whole conflict or in some of its spans.

        A source's records are offered one by one where they are on opposite sides, and so are its scorers.
        """
        if self.reason in ONLY_ACKNOWLEDGED:
            return []
        if self.spans:
            return _choices_in_spans(spans or self.spans)
        by_source = defaultdict(list)
        for claim in filter(self._can_be_followed, self.claims):
            by_source[claim.source].append(claim)
        return [choice for source in sorted(by_source) for choice in _choices_of_source(source, by_source[source])]

    def _can_be_followed(self, claim: Claim) -> bool:
        return not (claim.reason == "status-disagree" and claim.value != "active" and self._facts.only_retires)

    def draft(self, choice: FollowedSide, span_names: Sequence[str] = ()) -> Decision:
        """Returns the decision for a choice, without its number, author and reason in words.

        Without `span_names`, a decision on a range covers every span in which the followed source takes a side. Raises
        UsageError if the choice does not fit the conflict.
        """
        if not self.claims:
            others = ", ".join(conflict.reason for conflict in self._disputes.conflicts) or "none"
            raise UsageError(f"{self.row.advisory_id} has no {self.reason}; its conflicts are: {others}")
        prefer, scorer, record = self._checked(choice)
        draft = Decision(0, self.row.advisory_id, self.reason, prefer, scorer, "", "", self._at, None, (), record)
        asked = {span.id for name in span_names for span in self._spans_named(name)}
        spans = []
        for span in (span for span in self.spans if not asked or span.id in asked):
            if not prefer or any(map(draft.follows, span.records)):
                spans.append(span)
            elif asked:
                raise UsageError(f"{record or prefer} takes no side in {span.in_words}")
        draft = replace(draft, claims=tuple(self.claims), spans=tuple(spans))
        if not all(map(self._can_be_followed, draft.followed)):
            raise UsageError(
                f"{prefer} only retired its own record, and does not deny the flaw. Acknowledge the conflict, or clear "
                "a package with `concelier correct FLAW PURL --not-affected`"
            )
        return replace(draft, packages=self._facts.packages) if draft.denies_the_flaw else draft

    def _checked(self, choice: FollowedSide) -> FollowedSide:
        prefer, scorer, record = choice
        sides: Sequence[Claim | SpanRecord] = [side for span in self.spans for side in span.records] or self.claims
        if prefer and prefer not in (sources := sorted({side.source for side in sides})):
            raise UsageError(
                f"{shortened(prefer)!r} makes no claim in that conflict; choose from: {', '.join(sources)}"
            )
        records = {fold(side.advisory_id): side.advisory_id for side in sides if side.source == prefer}
        if record and fold(record) not in records:
            known = listed(records.values(), _MOST_NAMED)
            raise UsageError(f"{prefer} has no record {shortened(record)!r} in that conflict; it has: {known}")
        record = records[fold(record)] if record else None
        own = (claim for claim in self.claims if claim.source == prefer and record in (None, claim.advisory_id))
        if scorer and scorer not in (scorers := sorted({claim.scorer for claim in own if claim.scorer})):
            raise UsageError(
                f"{prefer} has no scorer {shortened(scorer)!r} here; it has: {', '.join(scorers) or 'none'}"
            )
        return FollowedSide(prefer, scorer, record)

    def _spans_named(self, name: str) -> list[DisputedSpan]:
        """Returns the span that has this id, or else the spans of one package that contain this version."""
        found = [span for span in self.spans if span.id == name]
        found = found or [span for span in self.spans if has_version(scheme_of(span.package_key), span.versions, name)]
        if len({span.place for span in found}) == 1:
            return [span for span in found if not span.is_with_product] or found
        known = listed((f"{span.id} ({span.in_words})" for span in found or self.spans), _MOST_NAMED) or "none"
        if found:
            raise UsageError(f"{shortened(name)!r} is disputed in several packages; give the id of a span: {known}")
        raise UsageError(
            f"{self.row.advisory_id} has no disputed span {shortened(name)!r}; its spans are: {known}. "
            "A span cannot be split. To state other versions, use `concelier correct FLAW PURL --range VERS`"
        )

    def replaced_by(self, new: Iterable[Decision]) -> list[Decision]:
        """Returns the earlier decisions that the new decisions withdraw.

        An earlier decision that also covers other spans is not withdrawn, and keeps those other spans.
        """
        taken = {span.id for decision in new for span in decision.spans}
        kept = {decision.id for span_id, decision in self.decision_by_span.items() if span_id not in taken}
        return [decision for decision in self.live if decision.id not in kept]

    def decisions_after(self, new: Sequence[Decision] = (), withdrawn: Collection[Decision] = ()) -> list[Decision]:
        """Returns all the decisions on the flaw, with the states that they would have after this change."""
        ended = {decision.id for decision in (*withdrawn, *(self.replaced_by(new) if new else ()))}
        earlier = [
            replace(decision, withdrawal=Withdrawal(self._at, "", "")) if decision.id in ended else decision
            for decision in self._decisions
        ]
        return with_states([*earlier, *new], self._facts, self._at)


def spans_left_open(
    row: LinksetRow, decisions: Sequence[Decision], at: str, corrections: Sequence[Correction]
) -> list[DisputedSpan]:
    """Returns the open spans of a range conflict of which some spans are settled, and otherwise no span."""
    if not (decisions or corrections):
        return []
    view = ConflictView(row, "range-disagree", decisions, at, corrections)
    return view.open_spans if len(view.open_spans) < len(view.spans) else []


def _choices_in_spans(spans: Sequence[DisputedSpan]) -> list[FollowedSide]:
    choices: set[FollowedSide] = set()
    for span in spans:
        divided = span.divided_sources
        for record in span.records:
            choices.add(FollowedSide(record.source, record=record.advisory_id if record.source in divided else None))
    return sorted(choices, key=lambda choice: (choice.prefer, choice.record or ""))


def _choices_of_source(source: str, claims: list[Claim]) -> list[FollowedSide]:
    by_record = defaultdict(list)
    for claim in claims:
        by_record[claim.advisory_id].append(claim)
    is_divided = divided_sources(claims)
    groups: list[tuple[str | None, list[Claim]]] = [*sorted(by_record.items())] if is_divided else [(None, claims)]
    choices = []
    for record, own in groups:
        scorers = list(dict.fromkeys(claim.scorer for claim in own))
        choices += [FollowedSide(source, scorer, record) for scorer in scorers if scorer and len(scorers) > 1] or [
            FollowedSide(source, record=record)
        ]
    return choices
