"""Stores findings by package. Many products share a package, so each package is matched once for all products."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model import tags
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.packages.identity.purl_query import Component, parse_query
from concelier_pipeline.queries.match.assessment import Asked, ComponentResult
from concelier_pipeline.queries.watches.findings import as_watched, bare_purl
from concelier_pipeline.store.protocol import Store, get
from concelier_pipeline.store.tables import WATCHED_PACKAGES, WatchedPackageRow


class WatchedPackage(Struct, frozen=True):
    """Holds an SBOM's components that share a purl, qualifiers aside, and each component's findings before any VEX."""

    components: tuple[Component, ...]
    findings: tuple[tuple[WatchedFinding, ...], ...]


decode_package = msgspec.json.Decoder(WatchedPackage).decode


def packages_of(components: Iterable[Component]) -> dict[str, tuple[Component, ...]]:
    """Groups the components by purl, qualifiers aside. Each group's key is a hash of its components."""
    by_purl = defaultdict(list)
    for component in sorted(components, key=lambda component: (component.purl, component.hints)):
        by_purl[bare_purl(component.purl)].append(component)
    return {sha256_hex(canonical_json(same))[:24]: tuple(same) for same in by_purl.values()}


def watched_findings(outcome: ComponentResult) -> tuple[WatchedFinding, ...]:
    return *map(as_watched, outcome.findings), *(
        as_watched(finding, is_suppressed=True) for finding in outcome.suppressed
    )


def package_tags(components: Iterable[Component]) -> set[str]:
    return {tags.package(key) for component in components for key in parse_query(component.purl, component.hints).keys}


def flaw_tags(outcome: ComponentResult) -> set[str]:
    """Returns a tag for each advisory that the component's findings depend on.

    A finding also depends on linksets that do not name the package, such as the linkset of a CVE that an erratum fixes.
    """
    findings = (*outcome.findings, *outcome.suppressed)
    ids = [finding.advisory_id for finding in findings]
    ids += [claim.advisory_id for finding in findings for claim in (*finding.claims, *finding.owner_claims)]
    ids += [severity.advisory_id for finding in findings for severity in finding.severities]
    return {tags.name(fold(name)) for name in ids}


def next_expiry(findings: Iterable[WatchedFinding]) -> str:
    return min((finding.expires_at for finding in findings if finding.expires_at), default="")


def save_packages(
    store: Store, packages: Mapping[str, Sequence[Component]], outcomes: Mapping[Asked, ComponentResult]
) -> None:
    """Stores the packages with their findings.

    A package whose findings have changed is marked `untold` until its watches are updated. The mark is stored, so a
    killed run cannot lose the change.
    """
    stored, rows = get(store, WATCHED_PACKAGES, packages), []
    for key, components in packages.items():
        new = WatchedPackage(
            tuple(components), tuple(watched_findings(outcomes[component]) for component in components)
        )
        rests_on = package_tags(looked_up for component in components for looked_up in (component, *component.owners))
        rests_on = rests_on.union(*(flaw_tags(outcomes[component]) for component in components))
        old = stored.get(key)
        watches_pending = bool(
            old and (old.untold or _without_titles(decode_package(old.body)) != _without_titles(new))
        )
        expires_at = next_expiry(finding for findings in new.findings for finding in findings)
        row = WatchedPackageRow(key, expires_at, int(watches_pending), canonical_json(new), tuple(sorted(rests_on)))
        if row != old:
            rows.append(row)
    store.put(WATCHED_PACKAGES, rows)


def _without_titles(package: WatchedPackage) -> list[list[WatchedFinding]]:
    """Returns the package's findings without their titles. A reworded title is not worth updating every product."""
    return [[replace(finding, title=None) for finding in findings] for findings in package.findings]
