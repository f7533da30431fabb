"""Gathers the findings of one flaw from which a person can pick those that a judgment is to cover."""

from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.vex_names import query_of
from concelier_pipeline.queries.judgments.choice import PlacedFinding, of_flaw, placed_findings, views_by_purl
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import Finding
from concelier_pipeline.queries.watches.stored import read_watch, watch_row
from concelier_pipeline.queries.watches.where import where_flaw
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store

MOST_OTHER_WATCHES = 50


class OfferedFindings(NamedTuple):
    """Holds the findings that one checkbox selects.

    They are either one purl's findings in the person's own watch, or all the flaw's findings in another watch.
    """

    watch: str
    findings: list[Finding]
    # True for the package that the person came from, and for the other binaries of its source package.
    is_suggested: bool = False

    @property
    def seen(self) -> dict[str, dict[str, str]]:
        return {self.watch: views_by_purl(self.findings)}


class Offer(NamedTuple):
    own: list[OfferedFindings]
    elsewhere: list[OfferedFindings]
    # The other watches that have the flaw, and whose findings are not in the list.
    other_watches: list[str]


def offer_of(store: Store, settings: Settings, name: str, flaw: str, purl: str | None, everywhere: bool) -> Offer:
    """Returns the flaw's findings in one watch and, with `everywhere`, in the other watches that have it."""
    if not (own := _findings(store, settings, name, flaw)):
        raise NotFoundError(f"{name} has no finding of {shortened(flaw)}")
    sources = {_source(placed) for placed in own if placed.finding.purl == purl}
    by_purl: dict[str, OfferedFindings] = {}
    for placed in own:
        tick = OfferedFindings(name, [], not sources or _source(placed) in sources)
        by_purl.setdefault(placed.finding.purl, tick).findings.append(placed.finding)
    hits = where_flaw(catalog_of(store), settings, own[0].finding.advisory_id).items
    others = sorted({hit.watch for hit in hits if hit.findings} - {name})
    included = others[:MOST_OTHER_WATCHES] if everywhere else []
    by_watch = {other: [placed.finding for placed in _findings(store, settings, other, flaw)] for other in included}
    elsewhere = [OfferedFindings(other, findings) for other, findings in by_watch.items() if findings]
    return Offer(list(by_purl.values()), elsewhere, others[len(included) :])


def _findings(store: Store, settings: Settings, name: str, flaw: str) -> list[PlacedFinding]:
    watch, catalog = read_watch(store, watch_row(store, name)), catalog_of(store)
    report = match(catalog, settings, sboms=[watch.sbom], vex=watch.vex)
    return of_flaw(catalog, placed_findings(report, watch.sbom), flaw)


def _source(placed: PlacedFinding) -> object:
    query = query_of(placed.identity.purl, placed.identity.hints)
    return (query.source.key, query.source.version) if query else placed.finding.purl
