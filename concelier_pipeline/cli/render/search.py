"""Formats search results for the terminal.

Each flaw gets a heading. If the search asked for conflicts, the sides of those conflicts follow the heading.
"""

from rich.padding import Padding
from rich.text import Text

from concelier_pipeline.cli.render.conflicts import conflict_heading, conflict_sides
from concelier_pipeline.cli.render.decision_line import decision_line
from concelier_pipeline.cli.render.output import BAND_STYLES, console, say, text
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.text import listed, percent
from concelier_pipeline.queries.conflict_view import spans_left_open
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import Found
from concelier_pipeline.snapshot.decisions import decisions_of, time_of
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.store.packing import unpack_linkset

_MOST_WATCHES = 5


def _heading(linkset: Linkset, epss: Epss | None) -> Text:
    band, score = linkset.highest_band or "", linkset.highest_score
    parts = [
        text(linkset.advisory_id, "bold"),
        text("" if linkset.kind == "flaw" else linkset.kind, "dim"),
        text(f"{band} {'' if score is None else score}".strip(), BAND_STYLES.get(band, "")),
        text("KNOWN EXPLOITED" * linkset.known_exploited, "bold red"),
        text(f"EPSS {percent(epss.score)}" if epss else ""),
        text(", ".join(conflict.reason for conflict, _ in linkset.ranked_conflicts), "yellow"),
    ]
    return Text("  ").join(filter(None, parts))


def print_found(found: Found, asked: Search) -> None:
    screen, scores = console(), epss_of(found.catalog, found.keys)
    rows = [row for page in found.pages() for row in page]
    decisions, corrections = decisions_of(found.catalog, rows), Corrections(found.catalog)
    for row in rows:
        linkset = unpack_linkset(row.body)
        screen.print(_heading(linkset, scores.get(row.key)))
        if linkset.title:
            screen.print(text(f"  {linkset.title}", "dim"), no_wrap=True, overflow="ellipsis")
        if watches := found.watches_of(row.key):
            screen.print(text(f"  WATCHED: {listed(watches, _MOST_WATCHES)}", "bold cyan"))
        spans = spans_left_open(row, decisions.get(row.key, ()), time_of(found.catalog), corrections.standing(row.key))
        for conflict, consequence in linkset.ranked_conflicts:
            if conflict.reason in asked.reasons:
                screen.print(Text("  ") + conflict_heading(conflict, consequence))
                screen.print(Padding.indent(conflict_sides(linkset, conflict, spans=spans), 4))
        for decision in decisions.get(row.key, ()):
            if decision.state != "withdrawn":
                screen.print(text(f"  {decision_line(decision)}", "green"))
        for made in corrections.of_flaw(row.key):
            if made.state != "withdrawn":
                screen.print(text(f"  {made.in_words}", "green" if made.state == "standing" else "yellow"))
    before = (asked.page - 1) * asked.page_size
    if not found.keys:
        say(f"There is no page {asked.page:,} of the {found.total:,} found." if found.total else "Nothing found.")
    elif (through := before + len(found.keys)) < found.total:
        say("", f"{before + 1:,} to {through:,} of {found.total:,} found; --page {asked.page + 1} gives the next.")
    else:
        say("", f"{found.total:,} found.")
