"""Each component's findings, with the tenant's decisions followed. A match and a watch both rest on this."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.cpe_query import CpeComponent
from concelier_pipeline.packages.query import Component, PackageQuery, parse_query
from concelier_pipeline.queries.match.by_cpe import assess_cpes, surroundings_of
from concelier_pipeline.queries.match.candidates import candidates_of
from concelier_pipeline.queries.match.decided import followed, standing_decisions
from concelier_pipeline.queries.match.findings import assess, statements_by_flaw
from concelier_pipeline.queries.match.gaps import Gaps
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import Finding, Unchecked, Upgrade
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.queries.match.verdicts import ByFlaw
from concelier_pipeline.snapshot.catalog import Catalog, Present

_PURLS_AT_ONCE = 100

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
        # In the order in which they were asked.
        self.outcomes: dict[Asked, Outcome] = {}
        self._assess_purls([typed, *sboms])
        self._assess_cpes([typed, *sboms])
        self._follow_decisions()

    def _has_records(self, keys: list[str]) -> bool:
        return any(one.linksets for one in candidates_of(self._catalog, keys, self._cache_key).values())

    def _assess_purls(self, lists: list[Sbom]) -> None:
        queries: dict[Component, PackageQuery] = {}
        listed_in: dict[Component, list[PurlList]] = defaultdict(list)
        for number, sbom in enumerate(lists):
            parsed = {one: parse_query(one.purl, one.hints) for one in sbom.components}
            queries |= parsed
            purls = PurlList(parsed.values(), is_sbom=number > 0)
            for one in parsed:
                listed_in[one].append(purls)
        outcomes = {}
        # Versions of one package stand together, so that it is read once.
        for batch in batched(sorted(queries, key=lambda one: queries[one].keys), _PURLS_AT_ONCE):
            by_key = candidates_of(self._catalog, {key for one in batch for key in queries[one].keys}, self._cache_key)
            origins = Origins(self._catalog)
            by_flaw: dict[tuple[str, ...], ByFlaw] = {}
            for one, query in zip(batch, map(queries.__getitem__, batch), strict=True):
                if query.keys not in by_flaw:
                    by_flaw[query.keys] = statements_by_flaw(query, by_key, origins)
                findings, upgrade = assess(one.purl, query, by_flaw[query.keys], by_key, origins)
                reasons = (self.gaps.unchecked(one.purl, query, by_key, purls) for purls in listed_in[one])
                outcomes[one] = Outcome(one.purl, findings, [], upgrade, next(filter(None, reasons), None))
                self._count(findings)
        self.outcomes.update((one, outcomes[one]) for one in queries)

    def _assess_cpes(self, lists: list[Sbom]) -> None:
        for number, sbom in enumerate(lists):
            # CPEs that are typed beside an SBOM tell what it runs on.
            products = (*lists[0].by_cpe, *sbom.by_cpe)
            around = surroundings_of([*sbom.platforms, *(cpe for one in products for cpe in one.cpes)])
            for product in sbom.by_cpe:
                findings, upgrade, is_named = assess_cpes(self._catalog, product, around)
                unchecked = self.gaps.unchecked_cpe(product, is_named)
                self.outcomes[number, product] = Outcome(product.label, findings, [], upgrade, unchecked)
                self._count(findings)

    def _count(self, findings: list[Finding]) -> None:
        if self._most_bytes:
            self._size += len(canonical_json(findings))
            if self._size > self._most_bytes:
                raise TooLargeError(
                    f"the findings pass {self._most_bytes >> 20} MiB; send fewer purls, or use `concelier match`"
                )

    def _follow_decisions(self) -> None:
        everything = [finding for outcome in self.outcomes.values() for finding in outcome.findings]
        decisions = standing_decisions(self._catalog, everything)
        for asked, outcome in self.outcomes.items() if decisions else ():
            decided = [followed(one, decisions.get(fold(one.advisory_id), {})) for one in outcome.findings]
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
