"""Finds where a linkset's members disagree. Each rule yields the sides of its conflict, or nothing if there is none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from concelier_pipeline.linking.named_packages import disputed_packages
from concelier_pipeline.linking.ranges.narrowness import without_spelled_out_versions
from concelier_pipeline.linking.ranges.package_disputes import find_disputes
from concelier_pipeline.linking.ranges.pairing import Paired
from concelier_pipeline.linking.ranges.product_disputes import disputed_fixes
from concelier_pipeline.linking.ranges.products import Product
from concelier_pipeline.linking.references import normalized_reference, own_reference
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.linking.scorers import Parties
from concelier_pipeline.linking.voices import WORD, Voice, banding_of, disputed_bases, rating_of
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.claim_values import CvssValue, DisputedVersion
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Claim, Conflict, Reason
from concelier_pipeline.model.observation import Affected, Severity
from concelier_pipeline.packages.distros.errata import is_erratum
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.statements import by_package
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of


class StatedValue(NamedTuple):
    """One side of a conflict, as a rule finds it."""

    member: ScopedMember
    value: str | CvssValue | DisputedVersion
    scorer: str = ""
    verdict: str | None = None
    basis: str | None = None
    # The rating that the value comes from.
    severity: Severity | None = None
    product: str | None = None
    ranges: object = None


class ConflictInput(NamedTuple):
    """Holds the input of the conflict rules for one linkset."""

    members: Sequence[ScopedMember]
    voices: list[Voice]
    parties: Parties
    pairs: list[Paired]


def _severity(scene: ConflictInput) -> Iterator[StatedValue]:
    """Finds voices whose severity bands conflict.

    There is a conflict if two voices can be compared and share no band, or if a voice's severity word fits none of its
    own scores: for example, the word "low" beside a score of 9.8.
    """
    banded = [(voice, banding_of(voice.severities)) for voice in scene.voices]
    disputed = disputed_bases({banding for _, banding in banded})
    for voice, banding in banded:
        # An erratum's word and score each cover several flaws, so they need not agree.
        is_at_odds = banding.contradicts_itself and not is_erratum(voice.member.observation)
        for band, basis in banding.bands:
            if basis in disputed or (WORD in disputed and band in banding.stated) or is_at_odds:
                rating = next(
                    severity
                    for severity in voice.severities
                    if severity.system == basis or (basis == WORD and severity.label)
                )
                yield StatedValue(voice.member, band, voice.scorer, basis=basis, severity=rating)


def _cvss(scene: ConflictInput) -> Iterator[StatedValue]:
    """Finds voices whose CVSS ratings conflict.

    Two voices conflict if they share no base vector within one major CVSS version. If either voice has no vector, their
    scores are compared instead.
    """
    voices = scene.voices
    for system in {severity.system for voice in voices for severity in voice.severities} - {"label"}:
        ratings = {rating for voice in voices if (rating := rating_of(voice.severities, system))}
        if not any(a.contradicts(b) for a, b in combinations(ratings, 2)):
            continue
        scored = [(v, s) for v in voices for s in v.severities if s.system == system and s.score is not None]
        # Equal base vectors count as one value, even if their voices state different minor versions or scores.
        by_text = sorted((severity for _, severity in scored), key=lambda severity: str(_cvss_value(severity)))
        spelling = {severity.base_vector: _cvss_value(severity) for severity in by_text}
        for voice, severity in scored:
            value = spelling[severity.base_vector] if severity.base_vector else _cvss_value(severity)
            yield StatedValue(voice.member, value, voice.scorer, severity=severity)


def _cvss_value(severity: Severity) -> CvssValue:
    score, major = severity.score or 0, severity.system[-1]
    if not severity.base_vector:
        return CvssValue(score, major)
    minor = "1" if severity.system == "cvssv3" and "CVSS:3.0" not in (severity.vector or "") else "0"
    return CvssValue(score, f"{major}.{minor}", tuple(severity.base_vector.split("/")))


def _references(scene: ConflictInput) -> Iterator[StatedValue]:
    """Finds each active member that shares no reference with the others. At least two members must have references.

    A record needs a curator's link because it shares so little with the flaw. So a linked record is never a side, and
    does not count as one of the two.
    """
    citing = [member for member in scene.members if member.active and member.specific.references]
    if len(citing) < 2:
        return
    cited = [
        (m, {address: url for url in m.specific.references if (address := normalized_reference(url))}) for m in citing
    ]
    cited = [(member, urls) for member, urls in cited if urls]
    # A link to another member's own page counts as a reference shared with that member.
    reached = [{*urls, own_reference(member.observation.advisory_id)} - {None} for member, urls in cited]
    citations = Counter(address for addresses in reached for address in addresses)
    has_sides = sum(not member.is_linked for member, _ in cited) > 1
    for (member, urls), addresses in zip(cited, reached, strict=True):
        if has_sides and not member.is_linked and all(citations[address] == 1 for address in addresses):
            yield from (StatedValue(member, url) for url in urls.values())


def _status(scene: ConflictInput) -> Iterator[StatedValue]:
    """Finds a source whose members are all withdrawn or rejected, while another source has an active member."""
    members = scene.members
    active = {member.observation.source for member in members if member.active}
    retracted = [
        m for m in members if not m.active and not m.observation.converted and m.observation.source not in active
    ]
    if active and retracted:
        yield from (StatedValue(m, m.observation.status) for m in (*retracted, *(m for m in members if m.active)))


def _packages(scene: ConflictInput) -> Iterator[StatedValue]:
    return (StatedValue(package.member, package.purl) for package in disputed_packages(scene.members))


def _ranges(scene: ConflictInput) -> Iterator[StatedValue]:
    yield from _of_packages(scene.members)
    for pair in scene.pairs:
        yield from _of_pair(pair)


def _of_pair(pair: Paired) -> Iterator[StatedValue]:
    """Finds versions that one side of a product-package pair calls the fix, and the other side calls affected."""
    for version, is_fixed_in_product in disputed_fixes(
        pair.package_key, pair.product, pair.entries, pair.foreign_fixes
    ):
        value, verdicts = DisputedVersion(pair.purl, version), ("affected", "unaffected")
        yield StatedValue(
            pair.member,
            value,
            pair.product.author,
            verdicts[is_fixed_in_product],
            product=pair.product.name,
            ranges=_bounds_of(pair.product),
        )
        for member, entries in pair.speakers:
            says = AffectedVersions(scheme_of(pair.package_key), entries).says(version).says
            if says == (Says.AFFECTED if is_fixed_in_product else Says.UNAFFECTED):
                yield StatedValue(member, value, verdict=verdicts[not is_fixed_in_product], ranges=_ranges_of(entries))


def _of_packages(members: Sequence[ScopedMember]) -> Iterator[StatedValue]:
    """Finds versions of one package and release on which two sources give opposite verdicts.

    Only versions that some member names are considered.
    """
    by_source = defaultdict(list)
    for member in members:
        if member.active and member.specific.affected:
            by_source[member.observation.source].append(member)
    if len(by_source) < 2:
        return
    disputes = find_disputes({name: [m.specific.affected for m in of_source] for name, of_source in by_source.items()})
    naming = defaultdict(list)
    for source, of_source in by_source.items() if disputes else ():
        for member in of_source:
            for package, entries in by_package(member.specific.affected).items():
                naming[source, *package].append((member, entries))
    for dispute in disputes:
        version = DisputedVersion(dispute.package, dispute.version, dispute.release)
        for verdict, sources in (("affected", dispute.affected), ("unaffected", dispute.unaffected)):
            for member, entries in (
                member_entries for source in sources for member_entries in naming[source, dispute.key, dispute.release]
            ):
                if dispute.verdict_of(entries) == verdict:
                    yield StatedValue(member, version, verdict=verdict, ranges=_ranges_of(entries))


def _bounds_of(product: Product) -> object:
    """Returns what a claim's `ranges_hash` is made from. Stored decisions hold that hash, so its shape must stay."""
    bounds = ((part.start, part.end, part.includes_start, part.includes_end) for part in product.intervals)
    return tuple(dict.fromkeys(bounds))


def _ranges_of(entries: list[Affected]) -> object:
    """Returns what a claim's `ranges_hash` is made from, for a package's entries.

    Listed versions that only spell out a range are left out, because those lists grow with each release.
    """
    plain = map(without_spelled_out_versions, entries)
    return [
        (entry.ranges, entry.versions, entry.status, entry.default_status, entry.last_known_affected) for entry in plain
    ]


_RULES: dict[Reason, Callable[[ConflictInput], Iterator[StatedValue]]] = {
    "cvss-disagree": _cvss,
    "package-disagree": _packages,
    "range-disagree": _ranges,
    "reference-disagree": _references,
    "severity-disagree": _severity,
    "status-disagree": _status,
}


def find_conflicts(scene: ConflictInput) -> tuple[tuple[Conflict, ...], tuple[Claim, ...]]:
    conflicts: list[Conflict] = []
    claims: list[Claim] = []
    if len(scene.members) > 1 or scene.voices:
        for reason, rule in _RULES.items():
            if found := {_claim(reason, stated, scene.parties) for stated in rule(scene)}:
                conflicts.append(Conflict(FIELD_OF_REASON[reason], reason, tuple(sorted({c.value for c in found}))))
                claims += sorted(found, key=_order)
    return tuple(conflicts), tuple(claims)


def _order(claim: Claim) -> tuple[str, ...]:
    others = claim.verdict, claim.basis, claim.scored_by, claim.product, claim.ranges_hash
    texts = (text or "" for text in others)
    return claim.value, claim.source, claim.advisory_id, claim.scorer, *texts, str(claim.relayed)


def _claim(reason: Reason, stated: StatedValue, parties: Parties) -> Claim:
    rating = stated.severity
    return Claim(
        reason=reason,
        value=str(stated.value),
        observation_id=stated.member.observation_id,
        source=stated.member.observation.source,
        advisory_id=stated.member.observation.advisory_id,
        scorer=stated.scorer,
        verdict=stated.verdict,
        basis=stated.basis,
        scored_by=parties.of(stated.member, rating) if rating else None,
        relayed=bool(rating and rating.relays),
        product=stated.product,
        ranges_hash=sha256_hex(canonical_json(stated.ranges))[:12] if stated.ranges else None,
    )
