"""Answers one request to check software: matches it, with a watch's judgments if one is named, and applies the gate."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.gate.exploitation import exploitation_gaps
from concelier_pipeline.queries.gate.result import GateRule
from concelier_pipeline.queries.gate.rule import apply_gate
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.typed import tidied
from concelier_pipeline.queries.match.vex import NO_VEX, Vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog


class CheckRequest(NamedTuple):
    purls: Sequence[str] = ()
    sboms: Sequence[Sbom] = ()
    vex: Vex = NO_VEX
    # The watch whose judgments and product apply. With no purls and no SBOMs, the watch's own SBOM is checked.
    watch: str | None = None
    rule: GateRule | None = None


def check(catalog: Catalog, settings: Settings, request: CheckRequest, most_bytes: int | None = None) -> MatchReport:
    """Returns the report, with its gate if the request has a rule. Call it inside `store.snapshot()`."""
    purls, sboms, vex, name, rule = request
    if rule and rule.only_new and name is None:
        raise UsageError("--only-new compares with the findings of a watch; add --watch NAME")
    watch = None
    if name is not None:
        # A match without a watch should not have to wait for these modules to load.
        from concelier_pipeline.queries.gate.baseline import Baseline
        from concelier_pipeline.queries.gate.watched import CheckedWatch

        watch = CheckedWatch(catalog, name)
        sboms, vex = sboms if purls or sboms else [watch.sbom()], watch.judgments_with(vex)
    report = match(catalog, settings, tidied(purls), sboms, most_bytes, vex)
    report = replace(report, watch=name, advisories_at=catalog.last_publication().at)
    if not rule:
        return report
    why_new = None
    if watch and rule.only_new:
        if (stored := watch.stored_findings(settings)) is None:
            notice = f"No run has matched the watch {name} yet, so every finding counts as new."
            report = replace(report, notices=(*report.notices, notice))
        why_new = Baseline(stored or (), report).why_new
    gaps = list(exploitation_gaps(catalog)) if rule.on_exploited else []
    return replace(report, gate=apply_gate(rule, report, why_new, gaps))
