"""The sides of one conflict, for a person."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.output import first_few, listed, text, text_lines
from concelier_pipeline.model.claim_values import CvssValue
from concelier_pipeline.model.linkset import Claim, Conflict, Consequence, Linkset, Pairing
from concelier_pipeline.model.severity import BANDS

_BASES: dict[str | None, str] = {"cvssv3": " by CVSS 3", "cvssv4": " by CVSS 4", "word": " in words"}
BAND_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow", "low": "green"}


def _claimant(claim: Claim) -> str:
    notes = [
        f"relays {claim.scored_by}" if claim.relayed else claim.scorer,
        claim.product and f"as {claim.product}",
    ]
    return claim.source + f" ({', '.join(filter(None, notes))})" * any(notes)


def _who(claims: Iterable[Claim]) -> str:
    return listed(map(_claimant, sorted(claims, key=lambda claim: claim.relayed)), None)


def _disputed_metrics(value: CvssValue, others: Iterable[CvssValue]) -> str:
    """The score, with only the metrics that are in dispute within its major version."""
    rivals = [other.metrics for other in others if other.metrics and other.system == value.system]
    disputed = (metric for metric in value.metrics if any(metric not in rival for rival in rivals))
    return f"{value.score:.1f} v{value.version} {' '.join(disputed)}"


def _sides(conflict: Conflict, claims: list[Claim], most_links: int | None) -> Iterator[tuple[Text, str]]:
    by_value = defaultdict(list)
    for claim in claims:
        by_value[claim.value].append(claim)
    if conflict.reason == "severity-disagree":
        is_mixed = len({claim.basis for claim in claims}) > 1
        for band in sorted(conflict.values, key=BANDS.index, reverse=True):
            for basis in dict.fromkeys(claim.basis for claim in by_value[band]) if is_mixed else [None]:
                alike = (claim for claim in by_value[band] if basis in (None, claim.basis))
                yield text(band, BAND_STYLES.get(band, "")) + text(_BASES.get(basis, "")), _who(alike)
    elif conflict.reason == "cvss-disagree":
        values = dict.fromkeys(cvss for claim in claims if (cvss := claim.cvss))
        for cvss in sorted(values, key=lambda one: -one.score):
            yield text(_disputed_metrics(cvss, values)), _who(by_value[str(cvss)])
    elif conflict.reason == "range-disagree":
        for value, their_claims in by_value.items():
            yes, no = (_who(c for c in their_claims if c.verdict == verdict) for verdict in ("affected", "unaffected"))
            yield text(value), f"affected: {yes}; not affected: {no}"
    elif conflict.reason == "reference-disagree":
        for author in dict.fromkeys(claim.observation_id for claim in claims):
            their_claims = [claim for claim in claims if claim.observation_id == author]
            yield (
                text_lines(first_few((claim.value for claim in their_claims), most_links)),
                f"only {_who(their_claims)}",
            )
    else:
        yield from ((text(value), _who(their_claims)) for value, their_claims in by_value.items())


def conflict_heading(conflict: Conflict, consequence: Consequence | None) -> Text:
    return text(conflict.reason, "bold yellow") + text(f"  {consequence.in_words}" if consequence else "", "dim")


def conflict_sides(linkset: Linkset, conflict: Conflict, whole: bool = False) -> Table:
    claims = [claim for claim in linkset.claims if claim.reason == conflict.reason]
    sides = Table.grid(padding=(0, 3))
    sides.add_column(overflow="fold")
    for value, who in _sides(conflict, claims, None if whole else 2):
        sides.add_row(value, text(who))
    disputed = {(claim.product, version.package) for claim in claims if (version := claim.disputed_version)}
    for line in dict.fromkeys(pairing_line(one) for one in linkset.pairings if (one.product, one.purl) in disputed):
        sides.add_row("", text(line, "dim"))
    return sides


def pairing_line(pairing: Pairing) -> str:
    return f"{pairing.source}'s {pairing.product} is {pairing.purl}, by {' and '.join(pairing.evidence)}"
