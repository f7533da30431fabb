"""Builds the findings of one package, one finding for each flaw."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec.structs import replace

from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.match_index import FlawOutline
from concelier_pipeline.model.severity import BANDS, highest_band
from concelier_pipeline.packages.identity.purl_query import GUESSED_GROUP, PackageQuery
from concelier_pipeline.packages.ranges.corrections import covers_release
from concelier_pipeline.packages.ranges.product_verdicts import ProductQuery
from concelier_pipeline.packages.versions.schemes import next_above, scheme_of
from concelier_pipeline.queries.match.candidates import Candidates
from concelier_pipeline.queries.match.corrected import with_corrections
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import Finding, FindingVerdict, MatchClaim, MatchSeverity, Upgrade
from concelier_pipeline.queries.match.upgrades import UpgradeSearch
from concelier_pipeline.queries.match.verdicts import (
    ByFlaw,
    Judge,
    Judged,
    Mention,
    is_corrected,
    sources_verdict,
    verdict_of,
)


def statements_by_flaw(query: PackageQuery, by_key: Mapping[str, Candidates], origins: Origins) -> ByFlaw:
    """Groups the statements about the package by flaw. An erratum's statement goes under each CVE that it fixes."""
    by_flaw: ByFlaw = defaultdict(list)
    for lookup in query.lookups:
        # If advisories name the package under the purl's own group, that group is right, and no guess is needed.
        if lookup.doubt == GUESSED_GROUP and by_key[query.package.key].is_named:
            continue
        for candidate in by_key[lookup.key].linksets:
            statements = [Mention(lookup.key, candidate, speaker) for speaker in candidate.speakers]
            for flaw in (candidate.behind and origins.cves_behind(candidate.behind)) or [candidate.key]:
                by_flaw[flaw] += statements
    if any(by_key[key].is_corrected for key in query.keys):
        by_flaw.update({flaw: with_corrections(by_flaw, flaw) for flaw in by_flaw})
    return by_flaw


def findings_of(
    purl: str, query: PackageQuery, by_flaw: ByFlaw, by_key: Mapping[str, Candidates], origins: Origins
) -> list[Finding]:
    """Returns the findings that `assess` gives, without the search for an upgrade."""
    judged, verdicts = _judged(query, by_flaw, by_key)
    found = _found(purl, query, by_flaw, judged, verdicts, origins)
    return _in_order(found, _cleared(purl, query, by_flaw, judged, by_key, origins))


def _in_order(found: Mapping[str, Finding], cleared: Mapping[str, Finding]) -> list[Finding]:
    return [finding for _, finding in sorted({**found, **cleared}.items())]


def _cleared(
    purl: str,
    query: PackageQuery,
    by_flaw: ByFlaw,
    judged: dict[str, list[Judged]],
    by_key: Mapping[str, Candidates],
    origins: Origins,
) -> dict[str, Finding]:
    """Returns the findings that the sources give, and that a correction clears."""
    if not any(by_key[key].is_corrected for key in query.keys):
        return {}
    verdicts = {flaw: verdict for flaw, of_flaw in judged.items() if (verdict := sources_verdict(of_flaw))}
    return {
        flaw: replace(_finding(purl, query, flaw, by_flaw, judged[flaw], verdict, origins), cleared_by_correction=True)
        for flaw, verdict in verdicts.items()
        if not verdict_of(judged[flaw])
        and not _is_bundle_redundant(flaw, _covered_by(flaw, judged[flaw], by_flaw), judged, verdicts)
    }


def _judged(
    query: PackageQuery, by_flaw: ByFlaw, by_key: Mapping[str, Candidates]
) -> tuple[dict[str, list[Judged]], dict[str, FindingVerdict]]:
    judge = Judge(query, by_key)
    judged = {flaw: judge.judged(statements) for flaw, statements in by_flaw.items()}
    return judged, {flaw: verdict for flaw, of_flaw in judged.items() if (verdict := verdict_of(of_flaw))}


def _found(
    purl: str,
    query: PackageQuery,
    by_flaw: ByFlaw,
    judged: dict[str, list[Judged]],
    verdicts: dict[str, FindingVerdict],
    origins: Origins,
) -> dict[str, Finding]:
    # Fetch, in a single read, the linksets of all the CVEs for which only errata name this package.
    origins.named(flaw for flaw in verdicts if all(said.candidate.key != flaw for said in judged[flaw]))
    found = {
        flaw: _finding(purl, query, flaw, by_flaw, judged[flaw], verdict, origins) for flaw, verdict in verdicts.items()
    }
    for flaw in sorted(verdicts):
        if covered := _covered_by(flaw, judged[flaw], by_flaw):
            _merge_bundle(found, flaw, covered, judged)
    return found


def assess(
    purl: str, query: PackageQuery, by_flaw: ByFlaw, by_key: Mapping[str, Candidates], origins: Origins
) -> tuple[list[Finding], Upgrade | None]:
    """Returns the findings, including those that a correction clears, and the upgrade for the others."""
    judged, verdicts = _judged(query, by_flaw, by_key)
    found = _found(purl, query, by_flaw, judged, verdicts, origins) if verdicts else {}
    findings = _in_order(found, _cleared(purl, query, by_flaw, judged, by_key, origins))
    if not (open_flaws := [flaw for flaw, verdict in verdicts.items() if verdict != "unknown"]):
        return findings, None
    search = UpgradeSearch(query, by_flaw, by_key, judged, open_flaws)
    if not (version := search.best_version()):
        return findings, Upgrade(purl, None, (), tuple(found[flaw].advisory_id for flaw in sorted(found)))
    remaining = flaws_found({flaw: search.judged_at(version, flaw) for flaw in by_flaw}, by_flaw)
    fixes = tuple(found[flaw].advisory_id for flaw in sorted(found) if flaw not in remaining)
    return findings, Upgrade(purl, version, fixes, tuple(remaining.values()))


def clearing_claims(
    query: PackageQuery, by_flaw: ByFlaw, by_key: Mapping[str, Candidates]
) -> dict[str, tuple[MatchClaim, ...]]:
    """Returns, by flaw, the records of the package's own database that say that this version does not have it."""
    judge, scheme, found = Judge(query, by_key), scheme_of(query.package.key), {}
    for flaw, statements in by_flaw.items():
        judged = judge.judged(statements)
        clearing = (said for said in judged if said.speaker.of_database and said.judgement.verdict == "unaffected")
        claims = tuple(_claim(scheme, said) for said in clearing if not said.judgement.limited_to)
        if claims and not verdict_of(judged):
            found[flaw] = claims
    return found


def flaws_found(judged: Mapping[str, list[Judged]], by_flaw: ByFlaw) -> dict[str, str]:
    """Returns the ids of the flaws that would be findings, by their keys, without building those findings."""
    found = {}
    for flaw in sorted(flaw for flaw, of_flaw in judged.items() if verdict_of(of_flaw)):
        own_linksets = (said.candidate.outline for said in judged[flaw] if said.candidate.key == flaw)
        found[flaw] = next((outline.advisory_id for outline in own_linksets), flaw)
    for flaw in list(found):
        if _is_bundle_redundant(flaw, _covered_by(flaw, judged[flaw], by_flaw), judged, found):
            del found[flaw]
    return found


def _finding(
    purl: str,
    query: PackageQuery,
    flaw: str,
    by_flaw: ByFlaw,
    judged: list[Judged],
    verdict: FindingVerdict,
    origins: Origins,
) -> Finding:
    linkset = next((said.candidate.outline for said in judged if said.candidate.key == flaw), None)
    linkset = linkset or next(iter(origins.named([flaw])), None)
    # An erratum's other flaws have findings of their own, so only the flaw's own linkset is followed upstream.
    outlines = [*origins.lineage([linkset] if linkset else []), *(said.candidate.outline for said in judged)]
    outlines = list({outline.advisory_id: outline for outline in outlines}.values())
    severities = severities_of(judged, outlines)
    errata = (
        said.speaker
        for said in judged
        if said.speaker.record.is_erratum and said.judgement.verdict != "unaffected" and not said.judgement.overruled
    )
    scheme, release = scheme_of(query.package.key), query.package.release
    # A standing correction that does not apply to this finding must not keep a decision from applying to it.
    corrections = (
        mention.correction
        for mention in by_flaw[flaw]
        if mention.correction
        and (mention.correction.state == "reopened" or any(said.speaker is mention.speaker for said in judged))
    )
    named_as = max(judged, key=lambda said: said.judgement.gravity) if isinstance(query, ProductQuery) else judged[0]
    return Finding(
        purl=purl,
        package=named_as.candidate.package,
        advisory_id=linkset.advisory_id if linkset else flaw,
        title=_title(linkset, judged),
        verdict=verdict,
        claims=tuple([_claim(scheme, said) for said in judged]),
        severities=tuple(severities),
        band=band_of(severities),
        known_exploited=any(outline.known_exploited for outline in outlines),
        errata=tuple(sorted({speaker.record.advisory_id for speaker in errata})),
        conflicts=linkset.conflicts if linkset else (),
        cve_status=linkset.cve_status if linkset else None,
        matched_by="cpe" if isinstance(query, ProductQuery) else "purl",
        corrections=tuple(dict.fromkeys(stated for stated in corrections if covers_release(stated.release, release))),
    )


def _title(linkset: FlawOutline | None, judged: list[Judged]) -> str | None:
    """Chooses the finding's title.

    An erratum's title, such as "curl security update", is the last choice, since it does not describe the flaw.
    """
    records = [said.speaker.record for said in judged]
    if linkset and linkset.title and not any(record.is_erratum for record in records):
        return linkset.title
    own = [
        said.candidate.outline.title if record.title == "" else record.title
        for said, record in zip(judged, records, strict=True)
    ]
    of_errata = {title for title, record in zip(own, records, strict=True) if record.is_erratum}
    titles = filter(None, [linkset.title if linkset else None, *own])
    return min(titles, key=lambda title: title in of_errata, default=None)


def _claim(scheme: str, judged: Judged) -> MatchClaim:
    record, judgement = judged.speaker.record, judged.judgement
    needs_fix = judgement.verdict != "unaffected" and not judgement.overruled
    return MatchClaim(
        source=record.source,
        advisory_id=record.advisory_id,
        verdict=judgement.verdict,
        fixed=judgement.fixed,
        next_fix=next_above(scheme, judgement.version, judgement.fixed) if needs_fix else None,
        reason=judgement.reason,
        silent=judgement.silent,
        limited_to=judgement.limited_to,
        case_folded=judgement.case_folded,
        decided_by=record.decided_by,
        overruled=judgement.overruled,
    )


def _covered_by(flaw: str, judged: list[Judged], by_flaw: ByFlaw) -> list[str]:
    """If `flaw` is a bundle's own linkset, returns the package's other flaws that the bundle covers."""
    candidate = judged[0].candidate
    return [fold(name) for name in candidate.outline.covers if fold(name) in by_flaw] if candidate.key == flaw else []


def _is_bundle_redundant(
    key: str, covered: list[str], judged: Mapping[str, list[Judged]], found: Container[str]
) -> bool:
    """Tells whether a bundle's own finding is dropped in favour of the flaws that the bundle covers.

    It is dropped if a covered flaw has a finding, if none of the bundle's records says anything of this version, or if
    every covered flaw is corrected. Correcting only some leaves open whether the bundle means one of the others.
    """
    return bool(covered) and (
        any(flaw in found for flaw in covered)
        or all(said.judgement.silent for said in judged[key])
        or all(is_corrected(judged.get(flaw, ())) for flaw in covered)
    )


def _merge_bundle(found: dict[str, Finding], key: str, covered: list[str], judged: Mapping[str, list[Judged]]) -> None:
    """Merges a bundle's claims, ratings and errata into the findings of the flaws that the bundle covers."""
    bundle = found[key]
    with_findings = [other for other in covered if other in found]
    if _is_bundle_redundant(key, covered, judged, found):
        del found[key]
    if bundle.verdict == "affected" and all(found[other].verdict == "unknown" for other in with_findings):
        for other in with_findings:
            finding = found[other]
            severities = tuple(dict.fromkeys([*finding.severities, *bundle.severities]))
            found[other] = replace(
                finding,
                bundles=(*finding.bundles, *bundle.claims),
                severities=severities,
                band=band_of(severities),
                known_exploited=finding.known_exploited or bundle.known_exploited,
            )
    for other in with_findings:
        found[other] = replace(found[other], errata=tuple(sorted({*found[other].errata, *bundle.errata})))


def severities_of(judged: Sequence[Judged], outlines: Iterable[FlawOutline]) -> list[MatchSeverity]:
    """Returns each record's rating: its rating of this package if it has one, or else its rating of the whole flaw."""
    bands: dict[tuple[str, str], str | None] = {}
    for outline in outlines:
        for source, advisory_id, whole in outline.ratings:
            bands.setdefault((source, advisory_id), whole)
    own_words = {}
    for candidate, speaker, judgement in judged:
        record = speaker.record.source, speaker.record.advisory_id
        if judgement.severities:
            bands[record] = highest_band(judgement.severities)
        if speaker.of_database and candidate.package.startswith(("pkg:deb/", "pkg:apk/", "pkg:rpm/")):
            words = [
                severity for severity in judgement.severities if severity.system == "label"
            ] or speaker.record.own_ratings
            if judgement.verdict != "unaffected" and (band := highest_band(words)):
                own_words[record] = band, speaker.record.is_erratum
    # An erratum is rated for the worst of its flaws, so the distribution's rating of this single flaw comes first.
    only_errata = all(erratum for _, erratum in own_words.values())
    deciding = {record: band for record, (band, erratum) in own_words.items() if only_errata or not erratum}
    return [MatchSeverity(*record, band, record in deciding) for record, band in (bands | deciding).items() if band]


def band_of(severities: Sequence[MatchSeverity]) -> str | None:
    deciding = [severity for severity in severities if severity.decides] or severities
    return max([severity.band for severity in deciding], key=BANDS.index, default=None)
