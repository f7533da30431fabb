"""Describes the sides of one conflict in words, for the command, the pages and Dagster's UI."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from concelier_pipeline.model.claim_values import CvssValue
from concelier_pipeline.model.disputed_span import DisputedSpan, SpanRecord
from concelier_pipeline.model.linkset import Claim, Linkset, Pairing
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.text import first_few, listed

_BASES: dict[str | None, str] = {"cvssv3": " by CVSS 3", "cvssv4": " by CVSS 4", "word": " in words"}


class Side(NamedTuple):
    # The values that this side states. Only a conflict over links has more than one.
    values: list[str]
    who: str
    band: str | None = None


def _claimant(claim: Claim, divided: Container[str]) -> str:
    notes = [f"relays {claim.scored_by}" if claim.relayed else claim.scorer, claim.product and f"as {claim.product}"]
    notes.insert(0, claim.advisory_id if claim.source in divided else None)
    return claim.source + f" ({', '.join(filter(None, notes))})" * any(notes)


def _names_of(claims: Iterable[Claim], divided: Container[str]) -> str:
    return listed((_claimant(claim, divided) for claim in sorted(claims, key=lambda claim: claim.relayed)), None)


def divided_sources(claims: Iterable[Claim]) -> set[str]:
    """Returns the sources that have two records which state different values."""
    values = defaultdict(set)
    for claim in claims:
        values[claim.source, claim.advisory_id].add(claim.value)
    positions = Counter(source for source, _ in {(source, frozenset(stated)) for (source, _), stated in values.items()})
    return {source for source, count in positions.items() if count > 1}


def _disputed_metrics(value: CvssValue, others: Iterable[CvssValue]) -> str:
    """Returns the score as text, with only the metrics that differ from other scores of its major CVSS version."""
    rivals = [other.metrics for other in others if other.metrics and other.system == value.system]
    disputed = (metric for metric in value.metrics if any(metric not in rival for rival in rivals))
    return f"{value.score:.1f} v{value.version} {' '.join(disputed)}"


def _range_side(versions: str, affected: str, unaffected: str) -> Side:
    return Side([versions], f"affected: {affected}; not affected: {unaffected}")


def sides_of(
    linkset: Linkset, reason: str, most_links: int | None = 2, spans: Sequence[DisputedSpan] = ()
) -> Iterator[Side]:
    """Yields the conflict's sides. For a range conflict, any `spans` are described in place of its example versions."""
    claims, by_value = [claim for claim in linkset.claims if claim.reason == reason], defaultdict(list)
    for claim in claims:
        by_value[claim.value].append(claim)
    who = partial(_names_of, divided=() if reason == "range-disagree" else divided_sources(claims))
    if reason == "severity-disagree":
        is_mixed = len({claim.basis for claim in claims}) > 1
        for band in sorted(by_value, key=BANDS.index, reverse=True):
            for basis in dict.fromkeys(claim.basis for claim in by_value[band]) if is_mixed else [None]:
                alike = (claim for claim in by_value[band] if basis in (None, claim.basis))
                yield Side([band + _BASES.get(basis, "")], who(alike), band)
    elif reason == "cvss-disagree":
        values = dict.fromkeys(cvss for claim in claims if (cvss := claim.cvss))
        for cvss in sorted(values, key=lambda value: -value.score):
            yield Side([_disputed_metrics(cvss, values)], who(by_value[str(cvss)]))
    elif reason == "range-disagree" and spans:
        yield from (_range_side(span.in_words, *span_sides(span)) for span in spans)
    elif reason == "range-disagree":
        for value, their_claims in by_value.items():
            yes, no = (
                who(claim for claim in their_claims if claim.verdict == verdict)
                for verdict in ("affected", "unaffected")
            )
            yield _range_side(value, yes, no)
    elif reason == "reference-disagree":
        for author in dict.fromkeys(claim.observation_id for claim in claims):
            their_claims = [claim for claim in claims if claim.observation_id == author]
            yield Side(first_few((claim.value for claim in their_claims), most_links), f"only {who(their_claims)}")
    else:
        yield from (Side([value], who(their_claims)) for value, their_claims in by_value.items())


def span_sides(span: DisputedSpan) -> tuple[str, str]:
    """Returns who calls the span affected, and who does not. A source that is on both sides is named by its records."""

    def name(record: SpanRecord) -> str:
        note = (
            f"as {record.product}" if record.product else record.advisory_id * (record.source in span.divided_sources)
        )
        return record.source + f" ({note})" * bool(note)

    return listed(map(name, span.affected), None), listed(map(name, span.unaffected), None)


def pairing_line(pairing: Pairing) -> str:
    return f"{pairing.source}'s {pairing.product} is {pairing.purl}, by {' and '.join(pairing.evidence)}"


def disputed_pairings(linkset: Linkset, reason: str) -> list[str]:
    """Returns a line of evidence for each pairing of a product with a package that the conflict depends on."""
    claims = (claim for claim in linkset.claims if claim.reason == reason)
    disputed = {(claim.product, version.package) for claim in claims if (version := claim.disputed_version)}
    return list(
        dict.fromkeys(
            pairing_line(pairing) for pairing in linkset.pairings if (pairing.product, pairing.purl) in disputed
        )
    )
