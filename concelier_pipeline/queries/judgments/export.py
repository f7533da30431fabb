"""Writes what a product's owner has stated about its findings as one VEX document, for customers and other scanners."""

from collections import defaultdict
from typing import Any, Literal, NamedTuple, get_args

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.formats.vex.terms import Terms
from concelier_pipeline.formats.vex.writing import (
    NewStatement,
    cyclonedx_document,
    openvex_document,
    openvex_statement,
)
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.vex import Software, VexNote
from concelier_pipeline.packages.identity.portable_names import component_names, product_names
from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.packages.identity.vex_names import Identity
from concelier_pipeline.queries.judgments.choice import PlacedFinding, flaw_names, placed_findings
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline.queries.watches.stored import watch_at
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog

VexFormat = Literal["openvex", "cyclonedx"]


class ExportedVex(NamedTuple):
    document: dict[str, Any]
    notices: list[str]


def export_vex(
    catalog: Catalog,
    settings: Settings,
    name: str,
    form: VexFormat = "openvex",
    product: str | None = None,
    author: str | None = None,
) -> ExportedVex:
    """Returns the statement that counts for each of a watch's findings. `product` replaces the product's own name.

    Each statement names the exact packages that the product has now, since other scanners know nothing of patch
    releases, source packages, or statements that overrule one another.
    """
    if form not in get_args(VexFormat):
        raise UsageError(f"the format of VEX is one of: {', '.join(get_args(VexFormat))}")
    watch = watch_at(catalog, name)
    report = match(catalog, settings, sboms=[watch.sbom], vex=watch.vex)
    by_statement: dict[NewStatement, list[PlacedFinding]] = defaultdict(list)
    for placed in placed_findings(report, watch.sbom):
        if (note := placed.finding.vex) and component_names(placed.identity):
            by_statement[_statement(flaw_names(catalog, placed.finding.advisory_id), note, watch.row.at)].append(placed)
    if not by_statement:
        raise NotFoundError(f"no finding of {name} has a statement yet; `concelier accept` and `rule-out` make them")
    statements = sorted(by_statement.items(), key=lambda pair: (pair[0].flaws, pair[0].at, pair[1][0].finding.purl))
    subject = SbomComponents(watch.sbom, product or watch.vex.product).product or Identity()
    at, author = max(watch.row.at, *(statement.at for statement in by_statement)), author or catalog.store.tenant
    notices = []
    if not (products := product_names(subject)):
        notices.append("The SBOM names no product, so the statements are about the packages wherever they are used.")
    elif not any(_names_one_build(software) for software in products):
        notices.append(f"The product has no version, so the statements are about every version of {products[0]}.")
    if without := sum(not finding.vex for finding in report.findings):
        notices.append(f"Open findings that have no statement, and so are not in the document: {without:,}.")
    if form == "cyclonedx":
        with_entries = [
            (statement, [entry for placed in findings for entry in placed.entries])
            for statement, findings in statements
        ]
        entry = _product_entry(watch.sbom, subject, is_named=bool(product or watch.vex.product))
        return ExportedVex(cyclonedx_document(with_entries, watch.sbom.structure, entry, author, at), notices)
    written = [
        openvex_statement(
            statement, [name for placed in findings for name in component_names(placed.identity)], products
        )
        for statement, findings in statements
    ]
    return ExportedVex(openvex_document(written, author, at), notices)


def _names_one_build(product: Software) -> bool:
    parts = split_purl(product.purl) if product.purl else None
    return not parts or bool(parts.version) or parts.qualifiers.get("tag", "latest") != "latest"


def _statement(flaws: tuple[str, ...], note: VexNote, fallback_time: str) -> NewStatement:
    """Returns what can truly be said now. No other scanner would notice that a statement has run out."""
    at = note.at or fallback_time
    if note.clears:
        terms = Terms(note.author, note.expires_at, accepted=note.accepted)
        return NewStatement(flaws, note.status, note.why, note.justification, terms, at)
    if note.accepted:
        why = f"The risk was accepted, but the acceptance has ended because {note.reopened_because}."
        return NewStatement(flaws, "affected", why, None, Terms(note.author), at)
    if note.suppresses:
        why = "An earlier statement has expired, and the flaw has not been assessed again."
        return NewStatement(flaws, "under_investigation", why, None, Terms(note.author), note.expires_at or at)
    return NewStatement(flaws, note.status, note.why, None, Terms(note.author), at)


def _product_entry(sbom: Sbom, subject: Identity, is_named: bool) -> SbomEntry | None:
    if not is_named and len(sbom.structure.subjects) == 1:
        return sbom.structure.subjects[0]
    names = product_names(subject)
    if not names:
        return None
    return SbomEntry(subject.name, subject.version, [names[0].purl], "application", {}, [names[0].cpe])
