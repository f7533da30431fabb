"""One linkset for a person: the sources side by side, then each disagreement."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.output import console, table, text, text_lines
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.claim_values import CvssValue
from concelier_pipeline.model.linkset import Claim, Conflict, Linkset
from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.model.severity import BANDS

BAND_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow", "low": "green"}

_SIGNS = {
    "introduced": ">=",
    "fixed": "<",
    "limit": "<",
    "last_affected": "<=",
    "lessThan": "<",
    "lessThanOrEqual": "<=",
    "versionStartIncluding": ">=",
    "versionStartExcluding": ">",
    "versionEndIncluding": "<=",
    "versionEndExcluding": "<",
    "range": "",
}


def _first(items: Iterable[str], most: int) -> list[str]:
    distinct = list(dict.fromkeys(items))
    return distinct[:most] + ([f"and {len(distinct) - most:,} more"] if len(distinct) > most else [])


def _some(items: Iterable[str], most: int, separator: str = ", ") -> str:
    return separator.join(_first(items, most))


def _range(span: Range) -> str:
    if span.type == "GIT":
        return "a range of commits"
    bounds = [_SIGNS[word] + value for event in span.events for word, value in event.items() if word in _SIGNS]
    if span.type == "CVE5" and span.events:
        entry = span.events[0]
        bounds.insert(0, (">=" if bounds else "") + entry.get("version", ""))
        if entry.get("status") != "affected":
            bounds.append(f"({entry.get('status')})")
    return " ".join(bound for bound in bounds if bound != ">=0") or "all versions"


def _product(entry: Affected) -> str:
    name = entry.package or entry.purl or next(iter(entry.cpes), "")
    spans = _some(map(_range, entry.ranges), 3, "; ") or _some(entry.versions, 3)
    notes = ", ".join(filter(None, (entry.release, "" if entry.status == "affected" else entry.status)))
    return " ".join(filter(None, (name, spans, notes and f"({notes})")))[:200]


def _sources(linkset: Linkset, members: Sequence[ScopedMember]) -> Table:
    made = table("Source", "Advisory", "Severity", "CVSS", "Affected", "Ahead by")
    by_record = {(m.source, m.advisory_id): (m, scoped) for m, scoped in zip(linkset.members, members, strict=True)}
    for place in linkset.precedence:
        member, scoped = by_record[place.source, place.advisory_id]
        marks = [mark for mark, holds in ((member.status, not scoped.active), ("bundle", member.bundle)) if holds]
        scores = (f"{s.score:.1f} v{s.system[-1]}" for s in scoped.counted.severities if s.score is not None)
        made.add_row(
            text(member.source, "bold"),
            text_lines([member.advisory_id, *([f"({', '.join(marks)})"] if marks else [])]),
            Text("\n").join(text(band, BAND_STYLES.get(band, "")) for band in reversed(member.bands)),
            text_lines(_first(scores, 4)),
            text_lines(_first(map(_product, scoped.counted.affected), 3)),
            text(place.decided_by or "", "dim"),
            style="" if scoped.active else "dim",
        )
    for column in made.columns[1:4]:
        column.no_wrap, column.max_width = True, 32
    return made


def _who(claims: Iterable[Claim]) -> str:
    return _some((claim.source + (f" ({claim.scorer})" if claim.scorer else "") for claim in claims), 8)


def _disputed_metrics(value: CvssValue, others: Iterable[CvssValue]) -> str:
    """The score, with only the metrics that are in dispute within its major version."""
    rivals = [other.metrics for other in others if other.metrics and other.system == value.system]
    disputed = (metric for metric in value.metrics if any(metric not in rival for rival in rivals))
    return f"{value.score:.1f} v{value.version} {' '.join(disputed)}"


def _sides(conflict: Conflict, claims: list[Claim]) -> Iterator[tuple[Text, str]]:
    by_value = defaultdict(list)
    for claim in claims:
        by_value[claim.value].append(claim)
    if conflict.reason == "severity-disagree":
        for band in sorted(conflict.values, key=BANDS.index, reverse=True):
            yield text(band, BAND_STYLES.get(band, "")), _who(by_value[band])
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
            yield text_lines(_first((claim.value for claim in their_claims), 2)), f"only {_who(their_claims)}"
    else:
        yield from ((text(value), _who(their_claims)) for value, their_claims in by_value.items())


def _page(linkset: Linkset, members: Sequence[ScopedMember]) -> Iterator[RenderableType]:
    exploited = text("  KNOWN EXPLOITED" * linkset.known_exploited, "bold red")
    yield text(linkset.advisory_id, "bold") + exploited + text(f"  {linkset.title or ''}")
    for tag in sorted({tag for member in linkset.members for tag in member.tags or ()}):
        taggers = (member.source for member in linkset.members if tag in (member.tags or ()))
        yield text(f"The CVE is tagged as {tag} in {_some(taggers, 8)}", "yellow")
    if linkset.covers:
        yield text(f"A bundle that covers {_some(linkset.covers, 20)}")
    yield ""
    yield _sources(linkset, members)
    for conflict in linkset.conflicts:
        sides = Table.grid(padding=(0, 3))
        sides.add_column(overflow="fold")
        for value, who in _sides(conflict, [claim for claim in linkset.claims if claim.reason == conflict.reason]):
            sides.add_row(value, text(who))
        yield ""
        yield text(f"{conflict.reason}", "bold yellow")
        yield Padding.indent(sides, 2)
    if not linkset.conflicts:
        yield ""
        yield text("No disagreement.", "green")
    if linkset.aliases:
        yield ""
        yield text(f"Also known as {_some(linkset.aliases, 12)}", "dim")
    if linkset.relationships:
        edges = (f"{edge.source} has {edge.type} {edge.target}" for edge in linkset.relationships)
        yield text(f"Relationships: {_some(edges, 6, '; ')}", "dim")


def print_linkset(linkset: Linkset, members: Sequence[ScopedMember]) -> None:
    screen = console()
    for part in _page(linkset, members):
        screen.print(part)
