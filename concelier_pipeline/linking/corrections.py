"""Tells whether a correction still stands, and which conflicts it settles."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from concelier_pipeline.linking.decisions import changed_claims
from concelier_pipeline.linking.ranges.narrowness import without_spelled_out_versions
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.curation import BoundClaim, Correction
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.text import listed
from concelier_pipeline.packages.identity.package import identify, key_type
from concelier_pipeline.packages.ranges.corrections import covers_release

_MOST_NAMED = 5


def claim_hash(entries: Iterable[Affected]) -> str:
    """Returns a hash of what one record says of one package. Stored corrections hold it, so its shape must stay.

    The order of the entries, the format's own words, commits, and listed versions that only spell out a range are left
    out. Sources change those without changing their claim.
    """
    stated = set()
    for entry in map(without_spelled_out_versions, entries):
        intervals = [
            (
                part.start,
                part.includes_start,
                part.end,
                part.includes_end,
                part.status,
                bool(part.fix),
                bool(part.doubt),
            )
            for part in entry.intervals
            if part.order != "commit"
        ]
        defaults = entry.status, entry.default_status, entry.partly_read
        stated.add(canonical_json([entry.release, entry.streams, intervals, sorted(entry.versions), *defaults]))
    return sha256_hex(b"\n".join(sorted(stated)))[:16]


def why_reopened(correction: Correction, current: Mapping[BoundClaim, bool]) -> str | None:
    """Returns how the sources' claims have changed since the correction, or None if the correction stands.

    `current` has each present claim, and whether its record is converted from another publisher's. Such a record is a
    mirror, and may repeat any known claim. A record that has the same id as a known record may repeat only the known
    record's claim.
    """
    values = {claim.ranges_hash for claim in correction.claims}
    by_id = {(claim.advisory_id, claim.ranges_hash) for claim in correction.claims}
    repeats = {
        claim: claim.ranges_hash in values if is_converted else (claim.advisory_id, claim.ranges_hash) in by_id
        for claim, is_converted in current.items()
    }
    gone, new = (
        {f"{claim.source} {claim.advisory_id}" for claim in claims}
        for claims in changed_claims(correction.claims, repeats)
    )
    changes = {"changed its claim": gone & new, "dropped its claim": gone - new, "made a new claim": new - gone}
    causes = [f"{name} {change}" for change, names in changes.items() for name in sorted(names)]
    return listed(causes, _MOST_NAMED, "; ") or None


def product_claims_on(package: str, claims: Iterable[Claim]) -> tuple[BoundClaim, ...]:
    """Returns the claims of the products that dispute the range of this package."""
    found = {
        _as_bound(claim)
        for claim in claims
        if claim.product and (about := claim.disputed_version) and _key(about.package) == _key(package)
    }
    return tuple(sorted(found))


def _as_bound(claim: Claim) -> BoundClaim:
    return BoundClaim(claim.source, claim.advisory_id, claim.ranges_hash or "")


def _key(purl: str) -> str:
    return package.key if (package := identify(None, None, purl)) else purl


def _is_covered(package: str, release: str, standing: Iterable[Correction]) -> bool:
    """Tells whether a correction covers a package in a conflict. `release` may name a variant, as in `9:eus`."""
    return any(
        _key(correction.package) == _key(package) and covers_release(correction.release, release.partition(":")[0])
        for correction in standing
    )


def _is_settled(claim: Claim, standing: Collection[Correction]) -> bool:
    """Tells whether a correction overrules one side of a conflict about ranges.

    A match never compares a product with a package, so a product's new claim reopens no correction. But the correction
    does not settle a claim that its author was not shown.
    """
    about = claim.disputed_version
    seen = [correction for correction in standing if not claim.product or _as_bound(claim) in correction.product_claims]
    return about is not None and _is_covered(about.package, about.release, seen)


def corrected_spans(
    claims: Sequence[Claim], spans: Iterable[DisputedSpan], standing: Collection[Correction]
) -> set[str]:
    """Returns the ids of the disputed spans that these standing corrections settle."""
    unsettled = (claim.disputed_version for claim in claims if claim.product and not _is_settled(claim, standing))
    with_unseen_products = {_key(about.package) for about in unsettled if about}
    return {
        span.id
        for span in spans
        if _is_covered(span.package, span.release, standing)
        and not (span.is_with_product and span.package_key in with_unseen_products)
    }


def settled_reasons(claims: Sequence[Claim], standing: Collection[Correction]) -> set[str]:
    """Returns the reasons of the conflicts that the given standing corrections settle completely.

    A conflict about ranges is settled once each disputed package is corrected. A conflict about packages is settled
    once the sources that still name an uncorrected package share one. For example, if PyPA names A and GitHub names B,
    then correcting either A or B settles it.
    """
    settled = set()
    if (of_ranges := [claim for claim in claims if claim.reason == "range-disagree"]) and all(
        _is_settled(claim, standing) for claim in of_ranges
    ):
        settled.add("range-disagree")
    of_packages = [claim for claim in claims if claim.reason == "package-disagree"]
    left: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for claim in of_packages:
        if not _is_covered(claim.value, "", standing):
            left[key_type(_key(claim.value))][claim.source].add(_key(claim.value))
    agree = all(set.intersection(*by_source.values()) for by_source in left.values())
    if agree and any(_is_covered(claim.value, "", standing) for claim in of_packages):
        settled.add("package-disagree")
    return settled


def concerned_reasons(claims: Iterable[Claim], correction: Correction) -> set[str]:
    """Returns the reasons of the conflicts that the correction would help to settle if it were standing."""
    reasons = set()
    for claim in (claim for claim in claims if claim.reason in ("range-disagree", "package-disagree")):
        about = claim.disputed_version
        if _is_covered(about.package if about else claim.value, about.release if about else "", [correction]):
            reasons.add(claim.reason)
    return reasons
