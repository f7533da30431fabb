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
from concelier_pipeline.model.vex import CLEARING, EXPIRED, Software, VexNote
from concelier_pipeline.packages.identity.portable_names import product_names
from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.packages.identity.vex_names import Identity
from concelier_pipeline.queries.judgments.choice import PlacedFinding, flaw_names, placed_findings
from concelier_pipeline.queries.judgments.reach import names_apart
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline.queries.watches.judgment_log import EARLIER_ACCEPTANCES
from concelier_pipeline.queries.watches.stored import watch_at
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.judgment_log import tenant_mark

VexFormat = Literal["openvex", "cyclonedx"]
_LEFT_OUT = "Statements that are left out, because the package has no version or has a copy that they are not true of"


class _NamedFinding(NamedTuple):
    placed: PlacedFinding
    names: list[Software]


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
    by_statement, left_out = _by_statement(catalog, placed_findings(report, watch.sbom), watch.row.at)
    if not by_statement:
        if left_out:
            raise NotFoundError(f"no statement of {name} can be exported. {_LEFT_OUT}: {left_out:,}.")
        raise NotFoundError(f"no finding of {name} has a statement yet; `concelier accept` and `rule-out` make them")
    statements = sorted(
        by_statement.items(), key=lambda pair: (pair[0].flaws, pair[0].at, pair[1][0].placed.finding.purl)
    )
    subject = SbomComponents(watch.sbom, product or watch.vex.product).product or Identity()
    at, author = max(watch.row.at, *(statement.at for statement in by_statement)), author or catalog.store.tenant
    notices = []
    if not (products := product_names(subject)):
        notices.append(
            "The SBOM names no product, so the statements are about the packages wherever they are used. "
            "Name the product with --product PURL."
        )
    elif not any(_names_one_build(software) for software in products):
        notices.append(
            f"The product has no version, so the statements are about every version of {products[0]}. "
            "Name one version with --product PURL@VERSION."
        )
    if without := sum(not finding.vex for finding in report.findings):
        notices.append(f"Open findings that have no statement, and so are not in the document: {without:,}.")
    if left_out:
        notices.append(f"{_LEFT_OUT}: {left_out:,}.")
    if form == "cyclonedx":
        with_entries = [
            (statement, [entry for named in findings for entry in named.placed.entries])
            for statement, findings in statements
        ]
        entry = _product_entry(watch.sbom, subject, is_named=bool(product or watch.vex.product))
        return ExportedVex(cyclonedx_document(with_entries, watch.sbom.structure, entry, author, at), notices)
    written = [
        openvex_statement(statement, [name for named in findings for name in named.names], products)
        for statement, findings in statements
    ]
    return ExportedVex(openvex_document(written, author, at), notices)


def _by_statement(
    catalog: Catalog, findings: list[PlacedFinding], fallback_time: str
) -> tuple[dict[NewStatement, list[_NamedFinding]], int]:
    """Returns the findings of each statement, and the number of findings whose statement has to be left out."""
    by_flaw, by_statement, left_out = defaultdict(list), defaultdict(list), 0
    mark = tenant_mark(catalog.store)
    for placed in findings:
        by_flaw[placed.finding.advisory_id].append(placed)
    for flaw, same_flaw in by_flaw.items():
        if not any(placed.finding.vex for placed in same_flaw):
            continue
        flaws = flaw_names(catalog, flaw)
        stated = [
            (placed, _statement(flaws, note, fallback_time, mark) if (note := placed.finding.vex) else None)
            for placed in same_flaw
        ]
        open_findings = [placed for placed, statement in stated if not (statement and _suppresses(statement))]
        not_cleared = [placed for placed, statement in stated if not (statement and statement.status in CLEARING)]
        for placed, statement in stated:
            if not statement:
                continue
            # "Not affected" must not name a finding that is open or accepted, and an acceptance must not name a finding
            # that is open.
            spared = not_cleared if statement.status in CLEARING else open_findings if _suppresses(statement) else []
            if names := names_apart(placed, spared):
                by_statement[statement].append(_NamedFinding(placed, names))
            else:
                left_out += 1
    return by_statement, left_out


def _suppresses(statement: NewStatement) -> bool:
    return statement.status in CLEARING or statement.terms.accepted is not None


def _names_one_build(product: Software) -> bool:
    parts = split_purl(product.purl) if product.purl else None
    return not parts or bool(parts.version) or parts.qualifiers.get("tag", "latest") != "latest"


def _statement(flaws: tuple[str, ...], note: VexNote, fallback_time: str, mark: str) -> NewStatement:
    """Returns what can truly be said now. No other scanner would notice that a statement has expired or reopened."""
    at = note.at or fallback_time
    if note.document == EARLIER_ACCEPTANCES and note.expires_at and not note.justification:
        return NewStatement(flaws, "affected", note.why, None, Terms(note.author), at)
    if note.clears:
        terms = Terms(note.author, note.expires_at, accepted=note.accepted, tenant_mark=mark)
        return NewStatement(flaws, note.status, note.why, note.justification, terms, at)
    if note.accepted:
        why = f"The risk was accepted, but the acceptance has ended because {note.reopened_because}."
        return NewStatement(flaws, "affected", why, None, Terms(note.author), at)
    if note.suppresses:
        cause = note.reopened_because or "its expiry cannot be read"
        why = f"An earlier statement no longer applies, because {cause}. The flaw has not been assessed again."
        since = note.expires_at if note.expires_at and cause.startswith(EXPIRED) else at
        return NewStatement(flaws, "under_investigation", why, None, Terms(note.author), since)
    return NewStatement(flaws, note.status, note.why, None, Terms(note.author), at)


def _product_entry(sbom: Sbom, subject: Identity, is_named: bool) -> SbomEntry | None:
    if not is_named and len(sbom.structure.subjects) == 1:
        return sbom.structure.subjects[0]
    names = product_names(subject)
    if not names:
        return None
    return SbomEntry(subject.name, subject.version, [names[0].purl], "application", {}, [names[0].cpe])
