"""Findings for software that is named by a CPE."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from concelier_pipeline.linking.scope import ScopedMember, scope
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.packages.cpe_query import CpeComponent, is_of_distribution
from concelier_pipeline.packages.cpe_verdicts import CpeJudgement, Surroundings, judge_cpe
from concelier_pipeline.packages.cpe_versions import in_cpe_order, joined
from concelier_pipeline.packages.cpes import ANY, Cpe, cpe_keys
from concelier_pipeline.packages.timeline import Says
from concelier_pipeline.packages.verdicts import Verdict
from concelier_pipeline.queries.match.candidates import Outline, outline_of
from concelier_pipeline.queries.match.findings import cve_status_of
from concelier_pipeline.queries.match.report import Finding, FindingVerdict, MatchClaim, Upgrade
from concelier_pipeline.queries.match.severity import band_of, severities_of
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations

_VERDICTS: dict[Says, Verdict] = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}
_LINKSETS_AT_ONCE = 200
# Each try judges every flaw of the product again.
_MOST_UPGRADES_TRIED = 20


class _Flaw(NamedTuple):
    outline: Outline
    # Those that blame the product, in order of precedence.
    members: list[ScopedMember]


class CpeAnswer(NamedTuple):
    findings: list[Finding]
    upgrade: Upgrade | None
    # Some record blames the product, at whichever version.
    is_named: bool


def surroundings_of(cpes: Sequence[Cpe]) -> Surroundings:
    by_key = defaultdict(list)
    for cpe in cpes:
        by_key[cpe.key].append(cpe)
    return by_key


def assess_cpes(catalog: Catalog, component: CpeComponent, surroundings: Surroundings) -> CpeAnswer:
    if any(map(is_of_distribution, component.cpes)):
        return CpeAnswer([], None, is_named=False)
    flaws = sorted(_flaws(catalog, {cpe.key for cpe in component.cpes}), key=lambda one: fold(one.outline.advisory_id))
    found = [finding for flaw in flaws if (finding := _finding(component, flaw, surroundings))]
    named = {finding.advisory_id for finding in found}
    # A bundle's own linkset gives a finding only where none of those that it covers does.
    repeated = {flaw.outline.advisory_id for flaw in flaws if not named.isdisjoint(flaw.outline.covers)}
    found = [finding for finding in found if finding.advisory_id not in repeated]
    accused = [finding for finding in found if finding.verdict != "unknown"]
    upgrade = Upgrade(component.label, _upgrade(component, flaws, accused, surroundings)) if accused else None
    return CpeAnswer(found, upgrade, is_named=bool(flaws))


def _flaws(catalog: Catalog, keys: set[str]) -> Iterator[_Flaw]:
    for rows in batched(catalog.about(list(map(tags.cpe, keys))), _LINKSETS_AT_ONCE):
        outlines = {row.key: outline_of(row) for row in rows}
        records = load_observations(catalog.store, {m.observation_id for one in outlines.values() for m in one.members})
        for key, outline in outlines.items():
            members = scope(key, ((m.observation_id, records[m.observation_id], m.bundle) for m in outline.members))
            by_record = {(one.observation.source, one.observation.advisory_id): one for one in members}
            in_order = (by_record[place.source, place.advisory_id] for place in outline.precedence)
            yield _Flaw(outline, [member for member in in_order if not keys.isdisjoint(cpe_keys(member.counted))])


def _judged(cpes: Sequence[Cpe], flaw: _Flaw, around: Surroundings) -> Iterator[tuple[ScopedMember, Cpe, CpeJudgement]]:
    for member in flaw.members:
        if found := [(cpe, one) for cpe in cpes if (one := judge_cpe(member.counted, cpe, around))]:
            yield member, *max(found, key=lambda pair: pair[1].state)


def _finding(component: CpeComponent, flaw: _Flaw, surroundings: Surroundings) -> Finding | None:
    judged, outline = list(_judged(component.cpes, flaw, surroundings)), flaw.outline
    says = {judgement.state.says for _, _, judgement in judged}
    if says <= {Says.UNAFFECTED}:
        return None
    verdict: FindingVerdict = "unknown"
    if Says.AFFECTED in says:
        verdict = "disputed" if Says.UNAFFECTED in says else "affected"
    severities = severities_of([], [outline])
    return Finding(
        purl=component.label,
        package=f"cpe:2.3:{max(judged, key=lambda one: one[2].state)[1].key}",
        advisory_id=outline.advisory_id,
        title=outline.title,
        verdict=verdict,
        claims=tuple(_claim(outline, *one) for one in judged),
        severities=tuple(severities),
        band=band_of(severities),
        known_exploited=outline.known_exploited,
        errata=(),
        conflicts=tuple(conflict.reason for conflict in outline.conflicts),
        cve_status=cve_status_of(outline) if is_cve(outline.advisory_id) else None,
        matched_by="cpe",
    )


def _claim(outline: Outline, member: ScopedMember, cpe: Cpe, judgement: CpeJudgement) -> MatchClaim:
    record, verdict = member.observation, _VERDICTS.get(judgement.state.says, "unknown")
    place = next(
        one for one in outline.precedence if (one.source, one.advisory_id) == (record.source, record.advisory_id)
    )
    fixes_above = in_cpe_order(judgement.fixed, joined(cpe).version)
    return MatchClaim(
        source=record.source,
        advisory_id=record.advisory_id,
        verdict=verdict,
        fixed=tuple(in_cpe_order(judgement.fixed)),
        next_fix=None if verdict == "unaffected" else next(iter(fixes_above), None),
        reason=judgement.state.reason or None,
        silent=False,
        limited_to=(),
        case_folded=False,
        decided_by=place.decided_by,
    )


def _upgrade(component: CpeComponent, flaws: list[_Flaw], accused: list[Finding], around: Surroundings) -> str | None:
    """The lowest fix that no source calls affected by any flaw."""
    needed = in_cpe_order(claim.next_fix for finding in accused for claim in finding.claims if claim.next_fix)
    fixes = {fix for flaw in flaws for *_, one in _judged(component.cpes, flaw, around) for fix in one.fixed}
    for version in [*needed[-1:], *in_cpe_order(fixes, needed[-1])][:_MOST_UPGRADES_TRIED] if needed else ():
        cpes = [cpe._replace(version=version.lower(), update=ANY) for cpe in component.cpes]
        if not any(one.state.says == Says.AFFECTED for flaw in flaws for *_, one in _judged(cpes, flaw, around)):
            return version
    return None
