"""Builds the tables of weaknesses, links, exploitation and EPSS scores."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from concelier_pipeline.model.shapes import Time
from concelier_pipeline.queries.flaw import links_of
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.queries.tables.reading import each_linkset, with_members
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.epss import epss_day
from concelier_pipeline.store.epss import every_score


class WeaknessLine(NamedTuple):
    linkset: str
    source: str
    cwe: str
    advisory_id: str
    author: str
    role: str | None


def weakness_lines(catalog: Catalog) -> Iterator[WeaknessLine]:
    for linkset in each_linkset(catalog):
        yield from (WeaknessLine(linkset.advisory_id, **asdict(weakness)) for weakness in linkset.weaknesses)


class LinkLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    author: str
    url: str | None
    types: Words
    fix: bool
    commit: str | None


def link_lines(catalog: Catalog) -> Iterator[LinkLine]:
    """Yields a line for each link. A fix commit that only a range names gets a line too, with its repository's URL."""
    for linkset, members in with_members(catalog):
        lines = [LinkLine(linkset.advisory_id, **asdict(link)) for member in members for link in links_of(member)]
        linked = {(line.source, line.advisory_id, line.commit) for line in lines if line.fix}
        yield from lines
        yield from (
            LinkLine(
                linkset.advisory_id, fix.source, fix.advisory_id, fix.author, fix.repo, ("range",), True, fix.commit
            )
            for fix in linkset.fix_commits
            if (fix.source, fix.advisory_id, fix.commit) not in linked
        )


class ExploitationLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    author: str
    system: str
    date: Time
    exploitation: str | None
    automatable: str | None
    technical_impact: str | None
    due_date: Time
    known_ransomware: bool | None


def exploitation_lines(catalog: Catalog) -> Iterator[ExploitationLine]:
    for linkset in each_linkset(catalog):
        yield from (ExploitationLine(linkset.advisory_id, **asdict(sign)) for sign in linkset.exploitation)


class EpssLine(NamedTuple):
    cve: str
    score: float
    percentile: float
    date: str
    model: str | None


def epss_lines(catalog: Catalog) -> Iterator[EpssLine]:
    """Yields a line for each scored CVE, including the CVEs that the tenant has no record of."""
    if day := epss_day(catalog):
        yield from (EpssLine(cve, *values, day.date, day.model) for cve, values in every_score(catalog.store, day))
