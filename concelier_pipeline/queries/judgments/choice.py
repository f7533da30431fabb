"""Finds the findings that a person means when they judge a flaw in a product, or in one of its packages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.model.accepted_risk import risk_of
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES
from concelier_pipeline.packages.identity.purl_query import Component, parse_query, without_epoch
from concelier_pipeline.packages.identity.purls import is_purl, split_purl
from concelier_pipeline.packages.identity.vex_names import Identity, query_of, stated_product, statement_matches
from concelier_pipeline.queries.match.assessment import Asked
from concelier_pipeline.queries.match.report import Finding, MatchReport
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline.snapshot.catalog import Catalog, resolve
from concelier_pipeline.store.packing import unpack_linkset

_MOST_NAMED, _MOST_ALIASES = 10, 20


class PlacedFinding(NamedTuple):
    """Holds a finding, and the component of the SBOM that has it."""

    finding: Finding
    asked: Asked
    identity: Identity
    entries: Sequence[SbomEntry]


def placed_findings(report: MatchReport, sbom: Sbom) -> list[PlacedFinding]:
    """Returns the open and the suppressed findings of a match of this one SBOM, each with its component."""
    components = SbomComponents(sbom, None)
    # Several components may have the same purl, for example if a distribution's package installed only one copy.
    by_label: dict[str, Asked] = {}
    entries: dict[str, list[SbomEntry]] = defaultdict(list)
    for product in sbom.by_cpe:
        by_label[product.label] = (1, product)
        entries[product.label] += sbom.entries.get(product, ())
    for listed_component in sbom.components:
        by_label[listed_component.purl] = listed_component
        entries[listed_component.purl] += sbom.entries.get(listed_component, ())
    placed = []
    for finding in (*report.findings, *report.suppressed):
        asked = by_label[finding.purl]
        [(_, identity), *_] = components.places_of(asked if isinstance(asked, Component) else asked[1])
        placed.append(PlacedFinding(finding, asked, identity, entries[finding.purl]))
    return placed


def of_flaw(catalog: Catalog, findings: Sequence[PlacedFinding], flaw: str) -> list[PlacedFinding]:
    """Returns the findings of a flaw, which may be given by any of its ids."""
    key = fold(flaw.strip())
    # A CVE that only errata name has findings, but no linkset.
    if not any(fold(placed.finding.advisory_id) == key for placed in findings):
        key = resolve(catalog, flaw)
    return [placed for placed in findings if fold(placed.finding.advisory_id) == key]


def chosen_findings(
    catalog: Catalog, findings: Sequence[PlacedFinding], flaw: str, package: str | None, with_binaries: bool, place: str
) -> list[PlacedFinding]:
    """Returns the flaw's findings in a package, or in all packages if `package` is None. Raises if there are none.

    `place` names the product in an error's message.
    """
    candidates = [
        placed
        for placed in findings
        if package is None or _is_named(placed, package) or (with_binaries and is_built_from_named(placed, package))
    ]
    if chosen := of_flaw(catalog, candidates, flaw):
        return chosen
    if package is not None and (elsewhere := of_flaw(catalog, findings, flaw)):
        others = listed((placed.finding.purl for placed in elsewhere), _MOST_NAMED)
        raise NotFoundError(
            f"{place} does not have {shortened(flaw)} in {shortened(package, 200)}; it has the flaw in: {others}"
        )
    others = listed((placed.finding.advisory_id for placed in candidates), _MOST_NAMED) or "none"
    subject = place if package is None or package == place else f"{shortened(package, 200)} in {place}"
    raise NotFoundError(f"{shortened(subject, 400)} has no finding of {shortened(flaw)}; its findings are: {others}")


def _is_named(placed: PlacedFinding, package: str) -> bool:
    """Tells whether a purl, a CPE or a plain name means the finding's component. A missing version means any."""
    label = placed.finding.purl
    if package == label or statement_matches(stated_product(package), None, placed.identity):
        return True
    if not is_purl(package) or not is_purl(label):
        return False
    # Without its qualifiers, a purl may name no package that we know, but it is still what a report shows.
    wanted, written = split_purl(package), split_purl(label)
    same_name = (wanted.type, wanted.path, wanted.version) == (written.type, written.path, written.version)
    return same_name and not wanted.qualifiers and wanted.subpath in ("", written.subpath)


def is_built_from_named(placed: PlacedFinding, package: str) -> bool:
    """Tells whether a purl or a plain name means the source package of the finding's component."""
    query = query_of(placed.identity.purl, placed.identity.hints)
    if not query or is_cpe(package) or query.package.key.partition(":")[0] not in DISTRIBUTION_TYPES:
        return False
    if is_purl(package):
        wanted = parse_query(package)
        is_same, version = wanted.package.key == query.source.key, wanted.version
    else:
        named: Software = stated_product(package)
        is_same, version = named.name == query.source.key.rpartition("/")[2], named.version
    return is_same and (not version or without_epoch(version) == without_epoch(query.source.version or ""))


def flaw_names(catalog: Catalog, advisory_id: str) -> tuple[str, ...]:
    """Returns a flaw's id, and the ids of the records that are about this flaw alone.

    Other scanners use the records' ids.
    """
    return tuple(dict.fromkeys((advisory_id, *_own_records(catalog, fold(advisory_id)))))[: _MOST_ALIASES + 1]


def _own_records(catalog: Catalog, key: str) -> Iterator[str]:
    for row in catalog.rows([key]).values():
        members = (member for member in unpack_linkset(row.body).members if not member.bundle)
        yield from sorted(member.advisory_id for member in members if not is_cve(member.advisory_id))


def views_by_purl(findings: Iterable[Finding]) -> dict[str, str]:
    """Returns fingerprints of what a person is shown of findings: each risk, and the reason of any judgment on it."""
    shown = defaultdict(list)
    for finding in findings:
        note = finding.vex
        reason = (note.why or note.justification) if note and note.clears else None
        shown[finding.purl].append(canonical_json([risk_of(finding), reason or ""]))
    return {purl: sha256_hex(b"".join(sorted(views)))[:12] for purl, views in shown.items()}
