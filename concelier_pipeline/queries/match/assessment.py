"""Works out each component's findings, and applies the tenant's decisions. Both a match and a watch use this module."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.identity.cpe_query import CpeComponent, is_of_distribution
from concelier_pipeline.packages.identity.cpes import Cpe
from concelier_pipeline.packages.identity.package import Package
from concelier_pipeline.packages.identity.purl_query import Component, PackageQuery, parse_query
from concelier_pipeline.packages.ranges.cpe_configurations import Surroundings
from concelier_pipeline.packages.ranges.product_verdicts import product_query
from concelier_pipeline.queries.match.candidates import Candidates, candidates_of, with_vendors
from concelier_pipeline.queries.match.decided import StandingDecisions, standing_decisions
from concelier_pipeline.queries.match.findings import assess, clearing_claims, statements_by_flaw
from concelier_pipeline.queries.match.gaps import Gaps
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.packaging import Owner, as_owned, holds_only_kernel_headers, in_kernel_headers
from concelier_pipeline.queries.match.report import Finding, MatchClaim, Unchecked, Upgrade
from concelier_pipeline.queries.match.source_packages import PurlList, source_package_of
from concelier_pipeline.queries.match.verdicts import ByFlaw
from concelier_pipeline.snapshot.catalog import Catalog, Present

_QUERIES_AT_ONCE = 100

# A CPE's findings depend on the other components of its list, so a CPE is paired with the index of that list.
Asked = Component | tuple[int, CpeComponent]


class ComponentResult(NamedTuple):
    # The purl or the CPE, as it was asked.
    label: str
    findings: list[Finding]
    suppressed: list[Finding]
    upgrade: Upgrade | None
    unchecked: Unchecked | None


class Assessment:
    """Holds the result for every component. Create it inside `store.snapshot()`.

    `typed` has the purls and CPEs that the user gave directly, and not in an SBOM.
    """

    def __init__(self, catalog: Catalog, typed: Sbom, sboms: Sequence[Sbom], most_bytes: int | None = None) -> None:
        self._catalog, self._cache_key = catalog, cache_key_of(catalog)
        self._most_bytes, self._size = most_bytes, 0
        self.gaps = Gaps(catalog, self._has_records)
        self._queries: dict[Asked, PackageQuery] = {}
        self._listed_in: dict[Component, list[PurlList]] = defaultdict(list)
        # For each package that installed another component: the distribution's claims that clear it, by flaw.
        self._clearing: dict[Asked, dict[str, tuple[MatchClaim, ...]]] = {}
        self._add_purls([typed, *sboms])
        self._add_cpes([typed, *sboms])
        self._undecided = self._assessed()
        # Two kinds of purl were assessed although no list may have them as a component: an owner (the package that
        # installed a component), and a purl that has CPEs beside it. Only the listed components get an outcome.
        self._listed: list[Asked] = [component for sbom in (typed, *sboms) for component in sbom.components]
        self._listed += [asked for asked in self._queries if not isinstance(asked, Component)]
        # The outcomes are in the order in which the components were asked about.
        self.outcomes = self.outcomes_under({})

    def outcomes_under(self, decisions: Mapping[str, StandingDecisions]) -> dict[Asked, ComponentResult]:
        """Returns the outcomes as they would be with these decisions, by flaw, in place of the flaws' stored ones."""
        outcomes = self._decided(decisions)
        return {
            asked: _described(self._completed(asked, outcomes), self.queries_of(asked)[0]) for asked in self._listed
        }

    def queries_of(self, asked: Asked) -> list[PackageQuery]:
        """Returns the queries whose findings make up a component's outcome."""
        if isinstance(asked, Component) or not (package := asked[1].package):
            return [self._queries[asked]]
        return [self._queries[package], *[self._queries[asked]] * self.gaps.lacks_database(self._queries[package])]

    def _has_records(self, keys: list[str]) -> bool:
        return any(candidates.is_named for candidates in candidates_of(self._catalog, keys, self._cache_key).values())

    def _add_purls(self, lists: list[Sbom]) -> None:
        for number, sbom in enumerate(lists):
            owners = [owner for component in sbom.components for owner in component.owners]
            components = dict.fromkeys((*sbom.purl_components, *owners))
            self._clearing |= {owner: {} for owner in owners}
            parsed = {component: parse_query(component.purl, component.hints) for component in components}
            purls = PurlList(parsed.values(), is_sbom=number > 0)
            for component, query in parsed.items():
                self._queries[component] = query
                self._listed_in[component].append(purls)

    def _add_cpes(self, lists: list[Sbom]) -> None:
        for number, sbom in enumerate(lists):
            # CPEs that are typed beside an SBOM describe the platform that the SBOM's software runs on.
            stated = [cpe for product in (*lists[0].by_cpe, *sbom.by_cpe) for cpe in product.cpes]
            around = _surroundings(stated, sbom)
            for product in sbom.by_cpe:
                query = product_query(with_vendors(self._catalog, product.cpes), around)
                # A CPE knows nothing of backports, so no record is looked up for the CPE of a distribution's package.
                is_consulted = not any(map(is_of_distribution, product.cpes))
                self._queries[number, product] = query if is_consulted else replace(query, lookups=())

    def _assessed(self) -> dict[Asked, ComponentResult]:
        queries, outcomes = self._queries, {}
        # Sorting puts the versions of a package side by side, so that the package's records are read once.
        for batch in batched(sorted(queries, key=lambda asked: queries[asked].keys), _QUERIES_AT_ONCE):
            keys = {key for asked in batch for key in queries[asked].keys}
            by_key, origins = candidates_of(self._catalog, keys, self._cache_key), Origins(self._catalog)
            by_flaw: dict[tuple[str, ...], ByFlaw] = {}
            by_source: dict[PackageQuery, tuple[list[Finding], Upgrade | None]] = {}
            for asked in batch:
                label = asked.purl if isinstance(asked, Component) else asked[1].label
                source = _as_source_package(queries[asked], by_key)
                query = source or queries[asked]
                if query.keys not in by_flaw:
                    by_flaw[query.keys] = statements_by_flaw(query, by_key, origins)
                if source in by_source:
                    findings, upgrade = _relabelled(label, *by_source[query])
                else:
                    findings, upgrade = assess(label, query, by_flaw[query.keys], by_key, origins)
                    by_source.update({source: (findings, upgrade)} if source else {})
                outcomes[asked] = ComponentResult(label, findings, [], upgrade, self._unchecked(asked, by_key))
                self._count(findings)
                if asked in self._clearing:
                    self._clearing[asked] = clearing_claims(query, by_flaw[query.keys], by_key)
        return outcomes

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

    def _decided(self, decisions: Mapping[str, StandingDecisions]) -> dict[Asked, ComponentResult]:
        outcomes = dict(self._undecided)
        everything = [finding for outcome in outcomes.values() for finding in outcome.findings]
        by_flaw, undecided = {**standing_decisions(self._catalog, everything), **decisions}, StandingDecisions(())
        is_judged = by_flaw or any(finding.cleared_by_correction for finding in everything)
        for asked, outcome in outcomes.items() if is_judged else ():
            decided = [
                by_flaw.get(fold(finding.advisory_id), undecided).applied_to(finding, self._queries[asked])
                for finding in outcome.findings
            ]
            outcomes[asked] = with_suppressed(outcome, decided)
        return outcomes

    def _completed(self, asked: Asked, outcomes: Mapping[Asked, ComponentResult]) -> ComponentResult:
        """Applies what the SBOM tells about a component besides its own purl or CPEs."""
        outcome = outcomes[asked]
        if not isinstance(asked, Component):
            if not (package := asked[1].package):
                return outcome
            # Where the tenant's own records are declared to cover the purl's type, the purl is more exact than the
            # CPEs.
            needs_cpes = self.gaps.lacks_database(self._queries[package])
            return _joined(outcomes[package], outcome) if needs_cpes else outcomes[package]
        if outcome.findings and asked.owners:
            owners = [self._owner(owner, outcomes[owner]) for owner in asked.owners]
            # The language's own tools must not replace a distribution's files, so only the owner is told to upgrade.
            return with_suppressed(
                outcome._replace(upgrade=None), [as_owned(found, owners) for found in outcome.findings]
            )
        if outcome.findings and holds_only_kernel_headers(asked, self._queries[asked]):
            return with_suppressed(outcome, list(map(in_kernel_headers, outcome.findings)))
        return outcome

    def _owner(self, owner: Component, outcome: ComponentResult) -> Owner:
        query, findings = self._queries[owner], {fold(finding.advisory_id): finding for finding in outcome.findings}
        name = f"{query.package.key.rpartition('/')[2]} {query.version or ''}".strip()
        return Owner(name, self.gaps.is_covered(query), findings, self._clearing[owner])


def _described(outcome: ComponentResult, query: PackageQuery) -> ComponentResult:
    """Adds to each finding its source package, and whether it can be fixed."""
    if not (outcome.findings or outcome.suppressed):
        return outcome
    source, fixed_by_upgrade = source_package_of(query), set(outcome.upgrade.fixes if outcome.upgrade else ())

    def described(finding: Finding) -> Finding:
        claims = [
            claim for claim in (*(finding.owner_claims or finding.claims), *finding.bundles) if not claim.overruled
        ]
        # If a record cannot place the version, then any of its fixes may be the one to upgrade to.
        names_fix = any(claim.next_fix or (claim.verdict == "unknown" and claim.fixed) for claim in claims)
        return replace(finding, source_package=source, fixable=names_fix or finding.advisory_id in fixed_by_upgrade)

    return outcome._replace(
        findings=list(map(described, outcome.findings)), suppressed=list(map(described, outcome.suppressed))
    )


def _as_source_package(query: PackageQuery, by_key: Mapping[str, Candidates]) -> PackageQuery | None:
    """Returns the query for a binary's source package, if the source package has records and the binary has none.

    All binaries of that source package then share one answer.

    Ubuntu is left out, because there the binary's name tells whether it is a FIPS or a real-time build.
    """
    if not query.lookups or query.lookups[0].role != "source" or query.package.key.startswith("deb:ubuntu/"):
        return None
    source, *others = query.lookups
    if any(by_key[lookup.key].linksets for lookup in others):
        return None
    return PackageQuery(Package(None, source.key, query.package.release), source.version, (source,))


def _relabelled(purl: str, findings: list[Finding], upgrade: Upgrade | None) -> tuple[list[Finding], Upgrade | None]:
    return [replace(finding, purl=purl) for finding in findings], upgrade and replace(upgrade, purl=purl)


def _surroundings(stated: list[Cpe], sbom: Sbom) -> Surroundings:
    by_key = defaultdict(list)
    for cpe in stated:
        by_key[cpe.key].append(cpe)
    return lambda cpe_key: [*by_key.get(cpe_key, ()), *sbom.platforms.of_product(cpe_key)]


def _joined(by_purl: ComponentResult, by_cpe: ComponentResult) -> ComponentResult:
    """Joins two answers for one SBOM component: the answer for its purl, and the answer for its CPEs.

    This is needed for a purl type that has no public advisory database, such as `conan`.
    """
    by_priority = sorted((*by_purl.findings, *by_cpe.findings), key=lambda finding: finding.gravity)
    findings = {fold(finding.advisory_id): finding for finding in by_priority}
    suppressed = (*by_purl.suppressed, *by_cpe.suppressed)
    # The purl's advice and the CPEs' advice each cover only their own findings. If both have findings, none is given.
    upgrade = None if by_purl.findings and by_cpe.findings else by_purl.upgrade or by_cpe.upgrade
    return ComponentResult(
        by_purl.label,
        [findings[flaw] for flaw in sorted(findings)],
        [finding for finding in suppressed if fold(finding.advisory_id) not in findings],
        upgrade,
        by_cpe.unchecked,
    )


def with_suppressed(outcome: ComponentResult, judged: list[tuple[Finding, bool]]) -> ComponentResult:
    """Moves the cleared findings to `suppressed`. `judged` has each open finding, and whether it is cleared."""
    findings = [finding for finding, is_cleared in judged if not is_cleared]
    suppressed = [*outcome.suppressed, *(finding for finding, is_cleared in judged if is_cleared)]
    upgrade = outcome.upgrade
    if upgrade and suppressed:
        is_needed = any(finding.verdict != "unknown" for finding in findings)
        still_open = tuple(finding.advisory_id for finding in findings)
        # The upgrade was chosen with the corrections applied, and a corrected flaw may well be in the newer version.
        cleared = {finding.advisory_id for finding in suppressed if not finding.cleared_by_correction}
        upgrade = upgrade.without(cleared, still_open) if is_needed else None
    return outcome._replace(findings=findings, suppressed=suppressed, upgrade=upgrade)


def cache_key_of(catalog: Catalog) -> Hashable:
    """Returns a key for the cache of candidates. The key changes whenever the tenant publishes.

    Returns None, which turns caching off, for a past moment and during a replay.
    """
    if not isinstance(catalog, Present) or not catalog.state.reader_version or catalog.state.relink_all:
        return None
    return catalog.store.address, catalog.state.linkset_sum, catalog.state.reader_version, catalog.state.build
