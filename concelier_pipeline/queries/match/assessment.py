"""Each component's findings, with the tenant's decisions followed. A match and a watch both rest on this."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.cpe_query import CpeComponent, is_of_distribution
from concelier_pipeline.packages.product_verdicts import product_query, surroundings_of
from concelier_pipeline.packages.query import Component, PackageQuery, parse_query
from concelier_pipeline.queries.match.candidates import Candidates, candidates_of
from concelier_pipeline.queries.match.decided import StandingDecisions, standing_decisions
from concelier_pipeline.queries.match.findings import assess, statements_by_flaw
from concelier_pipeline.queries.match.gaps import Gaps
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import Finding, Unchecked, Upgrade
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.queries.match.verdicts import ByFlaw
from concelier_pipeline.snapshot.catalog import Catalog, Present

_QUERIES_AT_ONCE = 100

# A CPE's findings depend on what else its list holds, so it comes with the number of that list.
Asked = Component | tuple[int, CpeComponent]


class Outcome(NamedTuple):
    # The purl or the CPE, as it was asked.
    label: str
    findings: list[Finding]
    suppressed: list[Finding]
    upgrade: Upgrade | None
    unchecked: Unchecked | None


class Assessment:
    """Make it inside `store.snapshot()`. `typed` has the purls and CPEs that are from no SBOM."""

    def __init__(self, catalog: Catalog, typed: Sbom, sboms: Sequence[Sbom], most_bytes: int | None = None) -> None:
        self._catalog, self._cache_key = catalog, _cache_key(catalog)
        self._most_bytes, self._size = most_bytes, 0
        self.gaps = Gaps(catalog, self._has_records)
        self._queries: dict[Asked, PackageQuery] = {}
        self._listed_in: dict[Component, list[PurlList]] = defaultdict(list)
        self._add_purls([typed, *sboms])
        self._add_cpes([typed, *sboms])
        # In the order in which they were asked.
        self.outcomes: dict[Asked, Outcome] = self._assessed()
        self._follow_decisions()

    def _has_records(self, keys: list[str]) -> bool:
        return any(one.linksets for one in candidates_of(self._catalog, keys, self._cache_key).values())

    def _add_purls(self, lists: list[Sbom]) -> None:
        for number, sbom in enumerate(lists):
            parsed = {component: parse_query(component.purl, component.hints) for component in sbom.components}
            purls = PurlList(parsed.values(), is_sbom=number > 0)
            for component, query in parsed.items():
                self._queries[component] = query
                self._listed_in[component].append(purls)

    def _add_cpes(self, lists: list[Sbom]) -> None:
        for number, sbom in enumerate(lists):
            # CPEs that are typed beside an SBOM tell what it runs on.
            products = (*lists[0].by_cpe, *sbom.by_cpe)
            around = surroundings_of([*sbom.platforms, *(cpe for product in products for cpe in product.cpes)])
            for product in sbom.by_cpe:
                query = product_query(product.cpes, around)
                # A CPE knows nothing of a distribution's backports, so its records are not consulted.
                is_consulted = not any(map(is_of_distribution, product.cpes))
                self._queries[number, product] = query if is_consulted else replace(query, lookups=())

    def _assessed(self) -> dict[Asked, Outcome]:
        queries, outcomes = self._queries, {}
        # Versions of one package stand together, so that it is read once.
        for batch in batched(sorted(queries, key=lambda asked: queries[asked].keys), _QUERIES_AT_ONCE):
            keys = {key for asked in batch for key in queries[asked].keys}
            by_key, origins = candidates_of(self._catalog, keys, self._cache_key), Origins(self._catalog)
            by_flaw: dict[tuple[str, ...], ByFlaw] = {}
            for asked in batch:
                query, label = queries[asked], asked.purl if isinstance(asked, Component) else asked[1].label
                if query.keys not in by_flaw:
                    by_flaw[query.keys] = statements_by_flaw(query, by_key, origins)
                findings, upgrade = assess(label, query, by_flaw[query.keys], by_key, origins)
                outcomes[asked] = Outcome(label, findings, [], upgrade, self._unchecked(asked, by_key))
                self._count(findings)
        return {asked: outcomes[asked] for asked in queries}

    def _unchecked(self, asked: Asked, by_key: Mapping[str, Candidates]) -> Unchecked | None:
        query = self._queries[asked]
        if not isinstance(asked, Component):
            return self.gaps.unchecked_cpe(asked[1], query.keys, any(by_key[key].linksets for key in query.keys))
        reasons = (self.gaps.unchecked(asked.purl, query, by_key, purls) for purls in self._listed_in[asked])
        return next(filter(None, reasons), None)

    def _count(self, findings: list[Finding]) -> None:
        if self._most_bytes:
            self._size += len(canonical_json(findings))
            if self._size > self._most_bytes:
                raise TooLargeError(
                    f"the findings pass {self._most_bytes >> 20} MiB; send fewer purls, or use `concelier match`"
                )

    def _follow_decisions(self) -> None:
        everything = [finding for outcome in self.outcomes.values() for finding in outcome.findings]
        by_flaw, undecided = standing_decisions(self._catalog, everything), StandingDecisions(())
        for asked, outcome in self.outcomes.items() if by_flaw else ():
            release = self._queries[asked].package.release
            decided = [
                by_flaw.get(fold(finding.advisory_id), undecided).applied_to(finding, release)
                for finding in outcome.findings
            ]
            self.outcomes[asked] = sorted_out(outcome, decided)


def sorted_out(outcome: Outcome, judged: list[tuple[Finding, bool]]) -> Outcome:
    """`judged` has each of its findings, and whether that is cleared."""
    findings = [finding for finding, is_cleared in judged if not is_cleared]
    suppressed = [*outcome.suppressed, *(finding for finding, is_cleared in judged if is_cleared)]
    needs_upgrade = not suppressed or any(finding.verdict != "unknown" for finding in findings)
    return outcome._replace(
        findings=findings, suppressed=suppressed, upgrade=outcome.upgrade if needs_upgrade else None
    )


def _cache_key(catalog: Catalog) -> Hashable:
    """It changes whenever the tenant publishes. None, for no caching, in the past and during a replay."""
    if not isinstance(catalog, Present) or not catalog.state.reader_version or catalog.state.relink_all:
        return None
    return catalog.store.address, catalog.state.linkset_sum, catalog.state.reader_version, catalog.state.build
