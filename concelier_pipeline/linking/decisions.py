"""Tells whether a decision still applies. A decision is bound to the claims that it was made on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.decision import Decision, State
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.packages.ranges.version_spans import has_version
from concelier_pipeline.packages.versions.schemes import scheme_of

Identity = TypeVar("Identity")


class DisputedFacts(NamedTuple):
    """Holds the facts of one linkset that its decisions depend on."""

    claims: Sequence[Claim] = ()
    spans: Sequence[DisputedSpan] = ()
    # True if the status conflict is only about retired records, of which none denies the flaw.
    only_retires: bool = False
    # The keys of the packages and products that the sources name.
    packages: tuple[str, ...] = ()


def _claim_identity(claim: Claim) -> tuple[str, ...]:
    """Returns the parts of a claim that a decision is bound to.

    The observation id is left out, because any edit changes it. The disputed version is left out, because edits to
    other records may move it.
    """
    disputed = claim.disputed_version
    value = (disputed.package, disputed.release, claim.ranges_hash or "") if disputed else (claim.value,)
    return claim.source, claim.advisory_id, claim.scorer, *value


def fingerprint(claims: Iterable[Claim]) -> str:
    """Returns a short hash of the parts of the claims that a decision is bound to."""
    return sha256_hex(canonical_json(sorted(set(map(_claim_identity, claims)))))[:16]


def changed_claims(bound: Iterable[Identity], current: Mapping[Identity, bool]) -> tuple[set[Identity], set[Identity]]:
    """Returns the bound claims that are gone, and the new claims.

    One such claim, gone or new, reopens a decision or a correction.

    `current` has each present claim, and whether it is a mirror's repetition of a known value, which is not new.
    """
    known = set(bound)
    return known - current.keys(), {claim for claim, repeats in current.items() if not (repeats or claim in known)}


def state_of(decision: Decision, facts: DisputedFacts, at: str) -> State:
    """Returns the decision's state at the time `at`.

    A new claim does not reopen the decision if it comes from a mirror and only repeats a known value.
    """
    if decision.withdrawal:
        return "withdrawn"
    if decision.expires_at and decision.expires_at <= at:
        return "expired"
    bound, values = set(map(_claim_identity, decision.claims)), {claim.value for claim in decision.claims}
    current = {_claim_identity(claim): claim for claim in facts.claims if claim.reason == decision.reason}
    repeats = {identity: claim.relayed and claim.value in values for identity, claim in current.items()}
    is_same = not any(changed_claims(bound, repeats))
    has_same_spans = {span.id for span in decision.spans} <= {span.id for span in facts.spans}
    return "standing" if is_same and has_same_spans and not _denies_too_much(decision, facts) else "reopened"


def _denies_too_much(decision: Decision, facts: DisputedFacts) -> bool:
    """Tells whether a decision denies a flaw that no source denies, or would clear a package that was named since."""
    # Release 0.2.0 stored no packages with a decision.
    has_new_package = decision.packages is not None and not set(facts.packages) <= set(decision.packages)
    return decision.denies_the_flaw and (facts.only_retires or has_new_package)


def with_states(decisions: Sequence[Decision], facts: DisputedFacts, at: str) -> list[Decision]:
    """Returns a linkset's decisions, which must be oldest first, with their derived fields filled in.

    A later decision takes a span over for good. If it is withdrawn, the span is disputed again.
    """
    found: list[Decision] = []
    taken: set[str] = set()
    for decision in reversed(decisions):
        state = state_of(decision, facts, at)
        is_of_whole_package = decision.reason == "range-disagree" and not decision.spans and state == "standing"
        own = _spans_of_named_versions(decision, facts.spans) if is_of_whole_package else decision.spans
        replaced = tuple(span.id for span in own if span.id in taken)
        found.append(replace(decision, state=state, spans=own, replaced_spans=replaced, open_spans=0))
        taken.update(span.id for span in own)
    covered = {span.id for decision in found if decision.state == "standing" for span in decision.own_spans}
    return [
        replace(decision, open_spans=len(facts.spans) - len(covered))
        if (decision.reason, decision.state) == ("range-disagree", "standing")
        else decision
        for decision in reversed(found)
    ]


def _spans_of_named_versions(decision: Decision, spans: Sequence[DisputedSpan]) -> tuple[DisputedSpan, ...]:
    """Returns the spans of a decision that was stored without any, as release 0.2.0 stored them.

    The decision's author was shown one disputed version of each package, and the records that disagreed on that
    version. So it covers the span around that version, and overrules only those records.
    """
    found = []
    for span in spans:
        scheme = scheme_of(span.package_key)
        shown = {
            (claim.source, claim.advisory_id)
            for claim in decision.claims
            if (version := claim.disputed_version)
            and (version.package, version.release) == (span.package, span.release)
            and has_version(scheme, span.versions, version.version)
        }
        affected, unaffected = (
            tuple(record for record in side if (record.source, record.advisory_id) in shown)
            for side in (span.affected, span.unaffected)
        )
        if affected and unaffected and (not decision.prefer or any(map(decision.follows, (*affected, *unaffected)))):
            found.append(replace(span, affected=affected, unaffected=unaffected))
    return tuple(found)
