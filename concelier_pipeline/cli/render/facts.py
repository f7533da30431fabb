"""Formats for the terminal what the sources say about a flaw besides scores and versions, such as CWEs and links."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from concelier_pipeline.cli.render.output import text, text_lines
from concelier_pipeline.model.linkset import Attributed, Scorer, StatedExploitation
from concelier_pipeline.model.text import first_few, listed, percent, shortened
from concelier_pipeline.queries.flaw import Flaw
from concelier_pipeline.queries.sides import pairing_line

_SHORT_DESCRIPTION = 400


def _by_value(statements: Iterable[tuple[str, Attributed | StatedExploitation]]) -> list[str]:
    """Returns one line for each distinct value, which names everyone who states that value."""
    authors = defaultdict(list)
    for value, statement in statements:
        authors[value].append(statement.who)
    return [f"{value}  by {listed(names, None)}" for value, names in authors.items()]


def _scorer(scorer: Scorer) -> str | None:
    if scorer.role:
        return f"{scorer.author}, {scorer.role} in {scorer.source}"
    return f"{scorer.source} relays {scorer.scored_by}" if scorer.relayed else None


def facts(flaw: Flaw, whole: bool) -> Table:
    linkset, epss = flaw.linkset, flaw.joined.epss
    links = flaw.joined.links if whole else []
    rows = {
        "CNA": [linkset.cna] if linkset.cna else [],
        "Ecosystem": [", ".join(linkset.ecosystems)] if linkset.ecosystems else [],
        "Scorers": [line for scorer in linkset.scorers if (line := _scorer(scorer))],
        "Products": list(map(pairing_line, linkset.pairings)) if whole else [],
        "CWE": _by_value((weakness.cwe, weakness) for weakness in linkset.weaknesses),
        "KEV": _by_value((stated.in_words, stated) for stated in linkset.exploitation if stated.system == "kev"),
        "SSVC": _by_value((stated.in_words, stated) for stated in linkset.exploitation if stated.system == "ssvc"),
        "EPSS": [f"{percent(epss.score)}, percentile {100 * epss.percentile:.1f}, on {epss.date}"] if epss else [],
        "Fix": _by_value(
            (f"{fix.commit[: None if whole else 12]} {fix.repo or ''}", fix) for fix in linkset.fix_commits
        ),
        "Links": _by_value((link.url + f" ({', '.join(link.types)})" * bool(link.types), link) for link in links),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, lines in rows.items():
        if lines:
            grid.add_row(text(label, "bold"), text_lines(first_few(lines, None if whole else 4)))
    return grid


def descriptions(flaw: Flaw, whole: bool) -> Iterator[RenderableType]:
    """Yields the flaw's distinct descriptions in full if `whole` is set, and otherwise the start of the first one."""
    for words, names in flaw.distinct_descriptions()[: None if whole else 1]:
        line = " ".join(words.split())
        short = shortened(line, _SHORT_DESCRIPTION)
        yield ""
        yield text(f"Description in {listed(names, None if whole else 3)}", "bold")
        yield Padding.indent(text_lines(words.expandtabs(4).splitlines() if whole else [short]), 2)
