"""Answers one request to check software: matches it, with a watch's judgments if one is named, and applies the gate."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.queries.gate.baseline import Baseline, flaw_in_package
from concelier_pipeline.queries.gate.exploitation import exploitation_gaps
from concelier_pipeline.queries.gate.result import GateRule
from concelier_pipeline.queries.gate.rule import apply_gate
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.typed import tidied
from concelier_pipeline.queries.match.vex import NO_VEX, Vex
from concelier_pipeline.queries.watches.findings import decode_finding, rows_of, stored_findings
from concelier_pipeline.queries.watches.stored import match_watch, watch_row, watch_row_at, watch_sbom, watch_vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import MATCHED_WATCHES


class CheckRequest(NamedTuple):
    purls: Sequence[str] = ()
    sboms: Sequence[Sbom] = ()
    vex: Vex = NO_VEX
    # The watch whose judgments and product apply. With no purls and no SBOMs, the watch's own SBOM is checked.
    watch: str | None = None
    rule: GateRule | None = None


def check(catalog: Catalog, settings: Settings, request: CheckRequest, most_bytes: int | None = None) -> MatchReport:
    """Returns the report, with its gate if the request has a rule. Call it inside `store.snapshot()`."""
    rule, watch = request.rule, request.watch
    if rule and rule.only_new and watch is None:
        raise UsageError("--only-new compares with the findings of a watch; add --watch NAME")
    sboms, vex = (request.sboms, request.vex) if watch is None else _with_watch(catalog, watch, request)
    report = match(catalog, settings, tidied(request.purls), sboms, most_bytes, vex)
    report = replace(report, watch=watch, advisories_at=catalog.last_publication().at)
    if not rule:
        return report
    why_new = None
    if rule.only_new and watch:
        if (stored := _stored_findings(catalog, settings, watch)) is None:
            notice = f"No run has matched the watch {watch} yet, so every finding counts as new."
            report = replace(report, notices=(*report.notices, notice))
        why_new = Baseline(stored or (), report).why_new
    gaps = list(exploitation_gaps(catalog)) if rule.on_exploited else []
    return replace(report, gate=apply_gate(rule, report, why_new, gaps))


def _with_watch(catalog: Catalog, name: str, request: CheckRequest) -> tuple[Sequence[Sbom], Vex]:
    """Returns the SBOMs to check, and the watch's judgments together with the request's own VEX."""
    row = watch_row_at(catalog, name)
    judgments = watch_vex(catalog.store, row, catalog.moment.at if catalog.moment else None)
    vex = judgments._replace(
        statements=[*judgments.statements, *request.vex.statements], product=request.vex.product or judgments.product
    )
    return request.sboms if request.purls or request.sboms else [watch_sbom(row)], vex


def _stored_findings(catalog: Catalog, settings: Settings, name: str) -> list[WatchedFinding] | None:
    """Returns the findings that runs have stored for a watch, or None if no run has matched the watch."""
    store = catalog.store
    if catalog.moment:
        return [finding for watch, _, _, finding in stored_findings(catalog) if watch == name]
    if not (matched := store.select(MATCHED_WATCHES, ["version"], OneOf("name", [name]))):
        return None
    stored = [decode_finding(row.body) for row in rows_of(store, name)]
    if matched[0][0] == watch_row(store, name).version:
        return stored
    # The watch has changed since that run. A flaw that its new SBOM is rid of would be new if it came back.
    still_open = set(map(flaw_in_package, match_watch(store, settings, name).findings))
    return [finding for finding in stored if finding.suppressed_by or flaw_in_package(finding) in still_open]
