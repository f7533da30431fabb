"""Matches the watched components of some packages, as their watches would be matched."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.inventory import short_name
from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.purl_query import Component, parse_query
from concelier_pipeline.packages.ranges.product_verdicts import cpe_key_in
from concelier_pipeline.queries.effects.report import Reported
from concelier_pipeline.queries.match.assessment import Asked, Assessment
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.queries.match.matching import typed_list
from concelier_pipeline.queries.watches.inventory import Inventories
from concelier_pipeline.queries.watches.stored import watch_row, watch_sbom
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Store

# By a watch's name and a component's purl, what is reported of each flaw.
ReportsByComponent = dict[tuple[str, str], dict[str, Reported]]


class WatchedProducts:
    """Reads a watch's SBOM when it is first needed. Share one object among the flaws of a batch."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sboms: dict[str, tuple[Sbom, dict[Component, set[str]]]] = {}

    @cached_property
    def _inventories(self) -> Inventories:
        return Inventories(self._store)

    @property
    def notes(self) -> list[str]:
        return [f"The watch {name} is damaged, and was left out." for name in sorted(self._inventories.damage)]

    def with_packages(self, keys: Collection[str]) -> dict[str, Sbom]:
        """Returns, by watch, the part of its SBOM that may be one of these packages or products."""
        wanted, found = set(keys), {}
        products = {cpe_key.split(":", 2)[2] for key in keys if (cpe_key := cpe_key_in(key))}
        names = {watch for watch, _ in self._inventories.search(set(map(short_name, keys)))}
        for name in sorted(names - self._inventories.damage.keys()):
            sbom, keys_of = self._sbom(name)
            touched = {component for component, own in keys_of.items() if not own.isdisjoint(wanted)}
            components = tuple(component for component in sbom.components if component in touched)
            by_cpe = tuple(listed for listed in sbom.by_cpe if listed.package in touched or _is_among(listed, products))
            if components or by_cpe:
                found[name] = sbom._replace(components=components, by_cpe=by_cpe)
        return found

    def _sbom(self, name: str) -> tuple[Sbom, dict[Component, set[str]]]:
        if name not in self._sboms:
            sbom = watch_sbom(watch_row(self._store, name))
            self._sboms[name] = sbom, {component: _keys_of(component) for component in sbom.purl_components}
        return self._sboms[name]


def _keys_of(component: Component) -> set[str]:
    return {key for asked in (component, *component.owners) for key in parse_query(asked.purl, asked.hints).keys}


def _is_among(component: CpeComponent, products: set[str]) -> bool:
    return any(cpe.product in products for cpe in component.cpes)


class WatchSurvey:
    """Matches some SBOMs once, and tells what `match` reports of some flaws in them under any decisions."""

    def __init__(self, catalog: Catalog, sboms: Mapping[str, Sbom], flaws: Collection[str]) -> None:
        self._sboms, self._flaws = sboms, flaws
        self._assessment = Assessment(catalog, typed_list(), list(sboms.values())) if sboms else None

    def reported(self, decisions: Mapping[str, StandingDecisions]) -> ReportsByComponent:
        outcomes = self._assessment.outcomes_under(decisions) if self._assessment else {}
        found: ReportsByComponent = defaultdict(dict)
        for number, (name, sbom) in enumerate(self._sboms.items(), 1):
            asked: list[Asked] = [*sbom.components, *((number, product) for product in sbom.by_cpe)]
            for outcome in map(outcomes.__getitem__, asked):
                for is_suppressed, findings in ((True, outcome.suppressed), (False, outcome.findings)):
                    for finding in (finding for finding in findings if fold(finding.advisory_id) in self._flaws):
                        found[name, outcome.label][finding.advisory_id] = Reported.of(finding, is_suppressed)
        return found
