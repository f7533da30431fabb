"""Matches purls, CPEs and SBOMs against a tenant's advisories."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.identity.cpe_query import cpe_argument
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.purl_query import Component
from concelier_pipeline.queries.match.assessment import Assessment, ComponentResult
from concelier_pipeline.queries.match.report import CheckedSbom, Finding, MatchReport, Unchecked
from concelier_pipeline.queries.match.triage import ranked_upgrades
from concelier_pipeline.queries.match.vex import NO_VEX, Vex, VexJudge
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, Present
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.snapshot.readiness import require_first_run_finished
from concelier_pipeline.store.state import load_state

_MOST_NAMED, _LONGEST_NAME = 3, 300


def typed_list(purls: Sequence[str] = ()) -> Sbom:
    components = tuple(Component(text) for text in purls if not is_cpe(text))
    return Sbom(components, (), 0, tuple(map(cpe_argument, filter(is_cpe, purls))))


def require_advisories(catalog: Catalog) -> None:
    state, tenant = load_state(catalog.store), catalog.store.tenant
    require_first_run_finished(catalog.store, state)
    if not (state.tally.get("linksets") if isinstance(catalog, Present) else catalog.revision):
        raise NotFoundError(
            f"tenant {tenant!r} has published no advisories to check against; "
            f"`concelier run --tenant {tenant} --feed osv:PyPI` adds some"
        )


def match(
    catalog: Catalog,
    settings: Settings,
    purls: Sequence[str] = (),
    sboms: Sequence[Sbom] = (),
    most_bytes: int | None = None,
    vex: Vex = NO_VEX,
) -> MatchReport:
    """Returns the report for the purls, CPEs and SBOMs.

    Raises UsageError for text that is no purl or CPE, NotFoundError if the tenant has nothing to check against, and
    TooLargeError as soon as the findings take more than `most_bytes` as JSON.
    """
    typed = typed_list(purls)
    with catalog.store.snapshot():
        require_advisories(catalog)
        assessment, judge = Assessment(catalog, typed, sboms, most_bytes), VexJudge(catalog, vex, [typed, *sboms])
        outcomes = [judge.judged(asked, outcome) for asked, outcome in assessment.outcomes.items()]
        scores = epss_of(
            catalog,
            (finding.advisory_id for outcome in outcomes for finding in (*outcome.findings, *outcome.suppressed)),
        )
        unchecked, checked = unchecked_and_checked(outcomes, sboms)
        # Two components may have the same purl, so duplicates are dropped.
        findings = tuple(
            dict.fromkeys(finding for outcome in outcomes for finding in _by_threat(outcome.findings, scores))
        )
        upgrades = tuple(dict.fromkeys(outcome.upgrade for outcome in outcomes if outcome.upgrade))
        return MatchReport(
            findings=findings,
            unchecked=unchecked,
            checked=checked,
            not_packages=sum(sbom.not_packages for sbom in sboms),
            coverage=assessment.gaps.coverage,
            upgrades=upgrades,
            stale_feeds=assessment.gaps.stale_feeds(settings),
            notices=(
                *notices_about(catalog, load_state(catalog.store)),
                *assessment.gaps.notices,
                *["The signature on the SBOM was not checked."] * any(sbom.is_signed for sbom in sboms),
                *judge.notices,
            ),
            suppressed=tuple(
                dict.fromkeys(finding for outcome in outcomes for finding in _by_threat(outcome.suppressed, scores))
            ),
            unused_vex=judge.unused(),
            fix_first=ranked_upgrades(findings, upgrades),
            sboms=tuple(filter(None, map(_checked_sbom, sboms))),
        )


def _checked_sbom(sbom: Sbom) -> CheckedSbom | None:
    """Returns what identifies an SBOM to a person, or None if nothing does."""
    names = (" ".join(filter(None, (entry.full_name, entry.known_version))) for entry in sbom.structure.subjects)
    known = list(filter(None, names)) or filter(None, [sbom.structure.title])
    describes = listed((shortened(name, _LONGEST_NAME) for name in known), _MOST_NAMED) or None
    try:
        created_at = parse_time(sbom.structure.created or "")
    except ValueError:
        created_at = None
    return CheckedSbom(sbom.file, describes, created_at) if sbom.file or describes or created_at else None


def unchecked_and_checked(
    outcomes: Collection[ComponentResult], sboms: Sequence[Sbom]
) -> tuple[tuple[Unchecked, ...], int]:
    """Returns the components that could not be checked, and the number of distinct purls that were checked."""
    missed = {outcome.label: outcome.unchecked for outcome in outcomes if outcome.unchecked}
    unusable = (Unchecked(*component) for sbom in sboms for component in sbom.unusable)
    return (*missed.values(), *unusable), len({outcome.label for outcome in outcomes}) - len(missed)


def _by_threat(findings: list[Finding], scores: dict[str, Epss]) -> list[Finding]:
    if not scores:
        return findings
    scored = (replace(finding, epss=scores.get(finding.advisory_id)) for finding in findings)
    return sorted(scored, key=lambda finding: finding.threat, reverse=True)
