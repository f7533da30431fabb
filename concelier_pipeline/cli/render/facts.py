"""What sources say of a flaw besides scores and versions, for a person."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from concelier_pipeline.cli.render.output import text, text_lines
from concelier_pipeline.model.linkset import Attributed, Scorer, StatedExploitation
from concelier_pipeline.model.text import first_few, listed, percent
from concelier_pipeline.queries.flaw import Flaw
from concelier_pipeline.queries.sides import pairing_line

_SHORT_DESCRIPTION = 400


def _by_value(statements: Iterable[tuple[str, Attributed | StatedExploitation]]) -> list[str]:
    """Each value once, with all who state it."""
    authors = defaultdict(list)
    for value, by in statements:
        authors[value].append(by.who)
    return [f"{value}  by {listed(names, None)}" for value, names in authors.items()]


def _scorer(one: Scorer) -> str | None:
    if one.role:
        return f"{one.author}, {one.role} in {one.source}"
    return f"{one.source} relays {one.scored_by}" if one.relayed else None


def facts(flaw: Flaw, whole: bool) -> Table:
    linkset, epss = flaw.linkset, flaw.joined.epss
    links = flaw.joined.links if whole else []
    rows = {
        "CNA": [linkset.cna] if linkset.cna else [],
        "Ecosystem": [", ".join(linkset.ecosystems)] if linkset.ecosystems else [],
        "Scorers": [line for one in linkset.scorers if (line := _scorer(one))],
        "Products": list(map(pairing_line, linkset.pairings)) if whole else [],
        "CWE": _by_value((one.cwe, one) for one in linkset.weaknesses),
        "KEV": _by_value((one.in_words, one) for one in linkset.exploitation if one.system == "kev"),
        "SSVC": _by_value((one.in_words, one) for one in linkset.exploitation if one.system == "ssvc"),
        "EPSS": [f"{percent(epss.score)}, percentile {100 * epss.percentile:.1f}, on {epss.date}"] if epss else [],
        "Fix": _by_value(
            (f"{one.commit[: None if whole else 12]} {one.repo or ''}", one) for one in linkset.fix_commits
        ),
        "Links": _by_value((one.url + f" ({', '.join(one.types)})" * bool(one.types), one) for one in links),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, lines in rows.items():
        if lines:
            grid.add_row(text(label, "bold"), text_lines(first_few(lines, None if whole else 4)))
    return grid


def descriptions(flaw: Flaw, whole: bool) -> Iterator[RenderableType]:
    """Unless it is `whole`, only the start of the first."""
    for words, names in flaw.distinct_descriptions()[: None if whole else 1]:
        line = " ".join(words.split())
        short = line[:_SHORT_DESCRIPTION] + "…" * (len(line) > _SHORT_DESCRIPTION)
        yield ""
        yield text(f"Description in {listed(names, None if whole else 3)}", "bold")
        yield Padding.indent(text_lines(words.expandtabs(4).splitlines() if whole else [short]), 2)
