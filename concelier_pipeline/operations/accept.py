"""Writes an OpenVEX statement that clears one finding for a while."""

import uuid
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS
from concelier_pipeline.formats.vex import openvex, read_vex, vex_bytes
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.files import atomic_write, edit_lock, output_file, path_text
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.text import listed
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.judgments import checked_expiry, checked_why_and_author
from concelier_pipeline.operations.watch import ACCEPTED, put_watch
from concelier_pipeline.packages.identity.cpes import ANY, is_cpe, parse_cpe
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.packages.identity.vex_names import identity_of, stated_product, statement_matches
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import Finding, MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.watches.judgment_log import uploaded_documents
from concelier_pipeline.queries.watches.stored import match_watch
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of, resolve
from concelier_pipeline.store.protocol import Store

_JUSTIFICATIONS = (
    "component_not_present",
    "vulnerable_code_not_present",
    "vulnerable_code_not_in_execute_path",
    "vulnerable_code_cannot_be_controlled_by_adversary",
    "inline_mitigations_already_exist",
)


class Acceptance(NamedTuple):
    advisory_id: str
    # The component's purl or CPE.
    component: str
    why: str
    author: str
    expires_at: str
    justification: str | None = None
    # The product that the statement is limited to. If it is None, the statement holds wherever the component is used.
    product: str | None = None


def _statement(catalog: Catalog, asked: Acceptance, report: MatchReport) -> dict[str, Any]:
    (why, author), expires_at = (
        checked_why_and_author(asked.why, " ".join(asked.author.split())),
        checked_expiry(asked.expires_at),
    )
    if asked.justification not in (None, *_JUSTIFICATIONS):
        raise UsageError(f"the justification must be one of: {', '.join(_JUSTIFICATIONS)}")
    cpe = parse_cpe(asked.component) if is_cpe(asked.component) else None
    if (cpe.version == ANY) if cpe else not parse_query(asked.component).version:
        raise UsageError("give the package's version too, or the statement would clear every version")
    finding = _finding(catalog, asked, [*report.findings, *report.suppressed])
    component: dict[str, Any] = {"identifiers": {"cpe23": asked.component}} if cpe else {"@id": asked.component}
    return {
        "vulnerability": {"name": finding.advisory_id},
        # The component is also named as a subcomponent. As a product alone, it would stand for its dependencies too.
        "products": [({"@id": asked.product} if asked.product else component) | {"subcomponents": [component]}],
        "status": "not_affected",
        **({"justification": asked.justification} if asked.justification else {}),
        "impact_statement": why,
        "status_notes": openvex.status_notes(author, expires_at),
        "timestamp": now(),
    }


def _finding(catalog: Catalog, asked: Acceptance, findings: list[Finding]) -> Finding:
    meant = stated_product(asked.component)
    of_component = (
        finding
        for finding in findings
        if finding.purl == asked.component or statement_matches(meant, None, identity_of(stated_product(finding.purl)))
    )
    by_key = {fold(finding.advisory_id): finding for finding in of_component}
    name = fold(asked.advisory_id.strip())
    if finding := by_key.get(name) or by_key.get(resolve(catalog, name)):
        return finding
    others = listed((other.advisory_id for other in by_key.values()), 10) or "none"
    raise NotFoundError(
        f"{asked.component[:200]} has no finding of {asked.advisory_id[:100]}; its findings are: {others}"
    )


def _with_statement(earlier: bytes | None, name: str, statement: dict[str, Any], author: str) -> bytes:
    """Returns the earlier OpenVEX document, or else a new document, with the statement appended."""
    at = statement["timestamp"]
    document = {"@context": openvex.CONTEXT, "@id": uuid.uuid4().urn, "author": author, "timestamp": at, "version": 0}
    if earlier:
        read_vex(earlier, name)
        try:
            document = msgspec.json.decode(decode_text(earlier))
        except INPUT_FAULTS:
            # `read_vex` accepted the file above, so the file is gzipped or holds several attestations.
            document = {}
        if "statements" not in document or document.get("@context") != openvex.CONTEXT:
            raise UsageError(f"{name} is not plain OpenVEX 0.2, so nothing can be added to it. Name another file.")
    number = document.get("version")
    document |= {"version": number + 1 if isinstance(number, int) else 1, "last_updated": at}
    document["statements"] = [*(document.pop("statements", None) or ()), statement]
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _require_cleared(statement: dict[str, Any], report: MatchReport) -> None:
    if not any(finding.vex and finding.vex.at == statement["timestamp"] for finding in report.suppressed):
        raise UsageError("that statement would clear nothing, so it was not saved. Check --product against the SBOM.")


def accept_in_file(store: Store, settings: Settings, asked: Acceptance, path: Path) -> dict[str, Any]:
    """Adds the statement to an OpenVEX file, and returns the statement."""
    file = output_file(path)
    with edit_lock(file), store.snapshot():
        statement = _statement(catalog_of(store), asked, match(catalog_of(store), settings, [asked.component]))
        document = _with_statement(vex_bytes(file) if file.exists() else None, path_text(path), statement, asked.author)
        vex = Vex(read_vex(document, path_text(path)), asked.product)
        _require_cleared(statement, match(catalog_of(store), settings, [asked.component], vex=vex))
        with atomic_write(file) as out:
            out.write(document)
    return statement


def accept_in_watch(store: Store, settings: Settings, asked: Acceptance, watch: str) -> dict[str, Any]:
    """Adds the statement to a watch's VEX document of accepted findings, and returns the statement."""
    with store.snapshot():
        statement = _statement(catalog_of(store), asked, match_watch(store, settings, watch))
    with store.transaction():
        document = _with_statement(
            earlier.data if (earlier := uploaded_documents(store, watch).get(ACCEPTED)) else None,
            ACCEPTED,
            statement,
            asked.author,
        )
        put_watch(store, watch, None, {ACCEPTED: document}, asked.author)
        _require_cleared(statement, match_watch(store, settings, watch))
    return statement
