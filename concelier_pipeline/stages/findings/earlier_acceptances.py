"""Migrates the acceptances that release 0.2 stored in a watch.

That release wrote each as `not_affected`, in one VEX document. Each becomes a judgment with its true status. The
migration needs the risk that each author saw, so it runs only once the tenant's linksets are published again.
"""

from contextlib import suppress
from typing import Any

import msgspec

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.formats.vex.terms import Terms, terms_in
from concelier_pipeline.formats.vex.writing import document_bytes, openvex_document
from concelier_pipeline.model.accepted_risk import Risk, risk_of
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.packages.identity.vex_names import statement_matches
from concelier_pipeline.queries.judgments.choice import of_flaw, placed_findings
from concelier_pipeline.queries.match.matching import match, typed_list
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline.queries.watches.judgment_log import EARLIER_ACCEPTANCES, uploaded_documents
from concelier_pipeline.queries.watches.stored import damage_of, read_watch, watch_row
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.judgment_log import NewEntry, append, judgment_entry, next_number
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import JUDGMENT_LOG

_WHY = "The upgrade turned its statements into judgments."


def migrate_earlier_acceptances(run: Run) -> None:
    store = run.store
    entries = store.select(JUDGMENT_LOG, ["watch"], OneOf("name", [EARLIER_ACCEPTANCES]))
    for name in sorted({name for (name,) in entries}):
        with store.snapshot():
            logged = uploaded_documents(store, name).get(EARLIER_ACCEPTANCES)
            if not logged or damage_of(store, row := watch_row(store, name)):
                continue
            document = _plain_openvex(logged.data)
            earlier = [statement for statement in document.get("statements") or () if _was_accepted(statement)]
            sbom = read_watch(store, row).sbom
            migrated = [_with_true_status(run, sbom, statement) for statement in earlier]
        if not migrated:
            continue
        others = [statement for statement in document["statements"] if not _was_accepted(statement)]
        with store.transaction():
            for statement in migrated:
                author = terms_in(statement["status_notes"]).author or logged.row.author
                data = document_bytes(openvex_document([statement], author, statement["timestamp"]))
                append(store, [judgment_entry(name, next_number(store), data)], author)
            rest = document_bytes(document | {"statements": others}) if others else b""
            append(store, [NewEntry(name, EARLIER_ACCEPTANCES, rest)], logged.row.author, _WHY)


def _plain_openvex(data: bytes) -> dict[str, Any]:
    """Returns the document. A user may have replaced it with a gzipped or signed file, which `accept` never wrote."""
    with suppress(ValueError):
        return dict(msgspec.json.decode(decode_text(data)))
    return {}


def _was_accepted(statement: dict[str, Any]) -> bool:
    terms = terms_in(statement.get("status_notes") or "")
    has_terms = bool(terms.author and terms.expires_at and statement.get("timestamp") and statement.get("products"))
    return statement["status"] == "not_affected" and has_terms


def _with_true_status(run: Run, sbom: Sbom, statement: dict[str, Any]) -> dict[str, Any]:
    """Turns a statement into an accepted risk, unless its author gave one of VEX's reasons for "not affected"."""
    if statement.get("justification"):
        return statement
    stated = terms_in(statement["status_notes"])
    terms = Terms(stated.author, stated.expires_at, accepted=_risk_at_the_time(run, sbom, statement), with_patches=True)
    kept = {key: value for key, value in statement.items() if key != "impact_statement"}
    why = statement.get("impact_statement") or "No reason was given."
    return kept | {"status": "affected", "action_statement": why, "status_notes": terms.text}


def _risk_at_the_time(run: Run, sbom: Sbom, statement: dict[str, Any]) -> Risk:
    """Returns the finding's risk when it was accepted. If that is unknown, any risk above the smallest reopens it."""
    [read] = read_vex(document_bytes({"statements": [statement]}), EARLIER_ACCEPTANCES)
    software, listed = read.targets[0].software, SbomComponents(sbom, None)

    def is_named(component: Any) -> bool:
        return any(statement_matches(software, None, identity) for _, identity in listed.places_of(component))

    named = sbom._replace(
        components=tuple(filter(is_named, sbom.components)), by_cpe=tuple(filter(is_named, sbom.by_cpe))
    )
    with suppress(ConcelierError):
        # The SBOM may say more of the package than its purl does, but the package may have left the SBOM since.
        named = named if named.components or named.by_cpe else typed_list([str(software)])
        catalog = catalog_of(run.store, read.note.at)
        findings = placed_findings(match(catalog, run.settings, sboms=[named]), named)
        return next((risk_of(placed.finding) for placed in of_flaw(catalog, findings, read.flaws[0])), Risk())
    return Risk()
