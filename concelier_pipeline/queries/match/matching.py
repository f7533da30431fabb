"""Matches purls, CPEs and SBOMs against a tenant's advisories."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.cpe_query import CpeComponent, cpe_argument
from concelier_pipeline.packages.cpes import is_cpe
from concelier_pipeline.packages.query import Component, PackageQuery, parse_query
from concelier_pipeline.queries.match.by_cpe import assess_cpes, surroundings_of
from concelier_pipeline.queries.match.candidates import candidates_of
from concelier_pipeline.queries.match.decided import followed, standing_decisions
from concelier_pipeline.queries.match.findings import assess, statements_by_flaw
from concelier_pipeline.queries.match.gaps import Gaps
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import Finding, MatchReport, Unchecked, Upgrade
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.queries.match.verdicts import ByFlaw
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, Present
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.snapshot.readiness import require_first_run_finished
from concelier_pipeline.store.state import TenantState, load_state

_PURLS_AT_ONCE = 100


# A CPE's findings depend on what else its list holds, so it comes with the number of that list.
_Asked = Component | tuple[int, CpeComponent]


class _SizeLimit:
    def __init__(self, most_bytes: int | None) -> None:
        self._most_bytes, self._size = most_bytes, 0

    def count(self, findings: list[Finding]) -> None:
        if self._most_bytes:
            self._size += len(canonical_json(findings))
            if self._size > self._most_bytes:
                raise TooLargeError(
                    f"the findings pass {self._most_bytes >> 20} MiB; send fewer purls, or use `concelier match`"
                )


def match(
    catalog: Catalog,
    settings: Settings,
    purls: Sequence[str] = (),
    sboms: Sequence[Sbom] = (),
    most_bytes: int | None = None,
) -> MatchReport:
    """Raises UsageError for text that is no purl or CPE, NotFoundError where there is nothing to check against, and
    TooLargeError as soon as the findings pass `most_bytes` as JSON.
    """
    typed = tuple(Component(text) for text in purls if not is_cpe(text))
    typed_cpes = tuple(map(cpe_argument, filter(is_cpe, purls)))
    queries: dict[Component, PackageQuery] = {}
    lists: dict[Component, list[PurlList]] = defaultdict(list)
    for number, components in enumerate([typed, *(sbom.components for sbom in sboms)]):
        parsed = {one: parse_query(one.purl, one.hints) for one in components}
        queries |= parsed
        listed_in = PurlList(parsed.values(), is_sbom=number > 0)
        for one in parsed:
            lists[one].append(listed_in)
    findings: dict[_Asked, list[Finding]] = {}
    upgrades: dict[_Asked, Upgrade | None] = {}
    unchecked: dict[_Asked, Unchecked | None] = {}
    labels: dict[_Asked, str] = {one: one.purl for one in queries}
    limit = _SizeLimit(most_bytes)
    with catalog.store.snapshot():
        state = load_state(catalog.store)
        require_first_run_finished(catalog.store, state)
        cache_key = _cache_key(catalog, state)
        gaps = Gaps(catalog, lambda keys: any(one.linksets for one in candidates_of(catalog, keys, cache_key).values()))
        # Versions of one package stand together, so that it is read once.
        for batch in batched(sorted(queries, key=lambda one: queries[one].keys), _PURLS_AT_ONCE):
            by_key = candidates_of(catalog, {key for one in batch for key in queries[one].keys}, cache_key)
            origins = Origins(catalog)
            by_flaw: dict[tuple[str, ...], ByFlaw] = {}
            for one, query in zip(batch, map(queries.__getitem__, batch), strict=True):
                if query.keys not in by_flaw:
                    by_flaw[query.keys] = statements_by_flaw(query, by_key, origins)
                findings[one], upgrades[one] = assess(one.purl, query, by_flaw[query.keys], by_key, origins)
                reasons = (gaps.unchecked(one.purl, query, by_key, listed_in) for listed_in in lists[one])
                unchecked[one] = next(filter(None, reasons), None)
                limit.count(findings[one])
        for number, (products, platforms) in enumerate([(typed_cpes, ()), *((s.by_cpe, s.platforms) for s in sboms)]):
            # CPEs that are typed beside an SBOM tell what it runs on.
            around = surroundings_of([*platforms, *(cpe for one in (*typed_cpes, *products) for cpe in one.cpes)])
            for product in products:
                asked = number, product
                findings[asked], upgrades[asked], is_named = assess_cpes(catalog, product, around)
                labels[asked], unchecked[asked] = product.label, gaps.unchecked_cpe(product, is_named)
                limit.count(findings[asked])
        stale_feeds = gaps.stale_feeds(settings)
        if scores := epss_of(catalog, (finding.advisory_id for found in findings.values() for finding in found)):
            findings = {one: _by_threat(found, scores) for one, found in findings.items()}
        decisions = standing_decisions(catalog, [finding for found in findings.values() for finding in found])
    suppressed = []
    for subject in labels if decisions else ():
        decided = [followed(finding, decisions.get(fold(finding.advisory_id), {})) for finding in findings[subject]]
        findings[subject] = [finding for finding, is_cleared in decided if not is_cleared]
        suppressed += [finding for finding, is_cleared in decided if is_cleared]
        if all(finding.verdict == "unknown" for finding in findings[subject]):
            upgrades[subject] = None
    missed = {labels[one]: gap for one in labels if (gap := unchecked[one])}
    # Two components may have one purl.
    return MatchReport(
        findings=tuple(dict.fromkeys(finding for one in labels for finding in findings[one])),
        unchecked=(*missed.values(), *(Unchecked(*one) for sbom in sboms for one in sbom.unusable)),
        checked=len(set(labels.values())) - len(missed),
        not_packages=sum(sbom.not_packages for sbom in sboms),
        coverage=gaps.coverage,
        upgrades=tuple(dict.fromkeys(filter(None, map(upgrades.get, labels)))),
        stale_feeds=stale_feeds,
        notices=(*notices_about(catalog, state), *gaps.notices),
        suppressed=tuple(dict.fromkeys(suppressed)),
    )


def _by_threat(findings: list[Finding], scores: dict[str, Epss]) -> list[Finding]:
    scored = (replace(finding, epss=scores.get(finding.advisory_id)) for finding in findings)
    return sorted(scored, key=lambda finding: finding.threat, reverse=True)


def _cache_key(catalog: Catalog, state: TenantState) -> Hashable:
    """It changes whenever the tenant publishes. None, for no caching, in the past and during a replay."""
    is_present = isinstance(catalog, Present)
    if not (state.tally.get("linksets") if is_present else catalog.revision):
        raise NotFoundError(
            f"tenant {catalog.store.tenant!r} has published no advisories to check against; "
            f"`concelier run --tenant {catalog.store.tenant} --feed osv:PyPI` adds some"
        )
    if not (is_present and state.reader_version) or state.relink_all:
        return None
    return catalog.store.address, state.linkset_sum, state.reader_version, state.build
