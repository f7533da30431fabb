"""Formats one linkset for the terminal: the sources side by side, and then each conflict."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.render.conflicts import conflict_heading, conflict_sides, span_table
from concelier_pipeline.cli.render.decision_line import decision_line
from concelier_pipeline.cli.render.facts import descriptions, facts
from concelier_pipeline.cli.render.links import edit_line
from concelier_pipeline.cli.render.output import BAND_STYLES, console, table, text, text_lines
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.linking.voices import WORD, banding_of
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.text import first_few, listed
from concelier_pipeline.queries.flaw import Flaw
from concelier_pipeline.queries.neighbours import DisputedFlaw
from concelier_pipeline.queries.range_text import entry_text


def _sources(linkset: Linkset, members: Sequence[ScopedMember], whole: bool) -> Table:
    limit = None if whole else 3
    listing = table("Source", "Advisory", "Severity", "CVSS", "Affected", "Ahead by")
    by_record = {(m.source, m.advisory_id): (m, scoped) for m, scoped in zip(linkset.members, members, strict=True)}
    for place in linkset.precedence:
        member, scoped = by_record[place.source, place.advisory_id]
        marks = [mark for mark, holds in ((member.status, not scoped.active), ("bundle", member.bundle)) if holds]
        marks += ["linked"] * scoped.is_linked
        scores = (f"{s.score:.1f} v{s.system[-1]}" for s in scoped.counted.severities if s.score is not None)
        bands = [text(band, BAND_STYLES.get(band, "")) for band in reversed(member.bands)]
        # Conflicts compare scores within one version of CVSS, so they may name a band that the record's word does not.
        bands += [
            text(f"(v{basis[-1]}: {band})", "dim")
            for band, basis in sorted(banding_of(scoped.counted.severities).bands)
            if basis != WORD and band not in member.bands
        ]
        listing.add_row(
            text(member.source, "bold"),
            text_lines([member.advisory_id, *([f"({', '.join(marks)})"] if marks else [])]),
            Text("\n").join(bands),
            text_lines(first_few(scores, None if whole else 4)),
            text_lines(first_few((entry_text(entry, limit) for entry in scoped.counted.affected), limit)),
            text(place.decided_by or "", "dim"),
            style="" if scoped.active else "dim",
        )
    for column in listing.columns[1:4]:
        column.no_wrap, column.max_width = True, 32
    return listing


def _disputed_line(flaw: DisputedFlaw) -> str:
    conflicts = (f"{consequence.reason} ({consequence.in_words})" for consequence in flaw.consequences)
    return f"{flaw.advisory_id}: {'; '.join(conflicts)}"


def _page(flaw: Flaw, whole: bool) -> Iterator[RenderableType]:
    linkset = flaw.linkset
    exploited = text("  KNOWN EXPLOITED" * linkset.known_exploited, "bold red")
    yield text(linkset.advisory_id, "bold") + exploited + text(f"  {linkset.title or ''}")
    for tag in linkset.cve_tags:
        taggers = (member.source for member in linkset.members if tag in (member.tags or ()))
        yield text(f"The CVE is tagged as {tag} in {listed(taggers, None)}", "yellow")
    for edge in linkset.relationships:
        if edge.evidence:
            target = edge.target + ", of which this tenant has no record" * (edge.target in flaw.joined.absent_ids)
            yield text(f"{edge.source} seems to be a duplicate of {target}: {'; '.join(edge.evidence)}", "cyan")
    if linkset.covers:
        yield text(f"A bundle that covers {listed(linkset.covers, None if whole else 20)}")
    yield ""
    yield _sources(linkset, flaw.members, whole)
    for conflict, consequence in linkset.ranked_conflicts:
        yield ""
        yield conflict_heading(conflict, consequence)
        view = flaw.views[conflict.reason]
        yield Padding.indent(span_table(linkset, view) if view.spans else conflict_sides(linkset, conflict, whole), 2)
        for hint in flaw.joined.hints if conflict.reason == "range-disagree" else ():
            yield Padding.indent(text(f"Hint: {hint.in_words}", "cyan"), 2)
    if disputed := flaw.joined.disputed_flaws:
        yield from ("", text("Sources disagree on flaws that this advisory is about", "bold yellow"))
        yield Padding.indent(text_lines(first_few(map(_disputed_line, disputed), None if whole else 10)), 2)
    elif not linkset.conflicts:
        yield ""
        yield text("No disagreement.", "green")
    if decisions := [decision for decision in flaw.joined.decisions if whole or decision.state != "withdrawn"]:
        yield from ("", text("Decisions", "bold"), Padding.indent(text_lines(map(decision_line, decisions)), 2))
    if corrections := [made.in_words for made in flaw.joined.corrections if whole or made.state != "withdrawn"]:
        yield from ("", text("Corrections", "bold"), Padding.indent(text_lines(corrections), 2))
    if edits := [edit for edit in flaw.joined.membership_edits if whole or edit.state != "withdrawn"]:
        yield from ("", text("Links and unlinks", "bold"), Padding.indent(text_lines(map(edit_line, edits)), 2))
    if (stated := facts(flaw, whole)).row_count:
        yield from ("", stated)
    yield from descriptions(flaw, whole)
    yield ""
    if linkset.aliases:
        yield text(f"Also known as {listed(linkset.aliases, None if whole else 12)}", "dim")
    for label, present, absent in flaw.related():
        if present:
            yield text(f"{label}: {listed(present, None if whole else 6)}", "dim")
        if absent:
            yield text(f"{label}, with no record in this tenant: {listed(absent, None if whole else 3)}", "dim")
    if not whole:
        yield text("--all shows every link, description and version.", "dim")


def print_flaw(flaw: Flaw, whole: bool) -> None:
    screen = console()
    for part in _page(flaw, whole):
        screen.print(part)
