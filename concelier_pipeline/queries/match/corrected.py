"""Works out which corrections stand, and which of the sources' statements they overrule.

This happens when statements are read, and not when a linkset is built, because the statements on one flaw can be in
several linksets. For example, a distribution's erratum has a linkset of its own.
"""

from concelier_pipeline.linking.corrections import claim_hash, why_reopened
from concelier_pipeline.model.curation import BoundClaim, StatedCorrection
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.queries.match.verdicts import ByFlaw, Mention


def entries_about(mention: Mention, package_key: str, release: str) -> list[Affected]:
    """Returns a record's entries that a correction of this package and release overrules."""
    return [
        entry
        for line, entries in mention.speaker.claim.lines.items()
        if not release or line.base in ("", release)
        for entry in entries
        if entry.key == package_key
    ]


def sources_claims(
    by_flaw: ByFlaw, flaw: str, package_key: str, release: str, found_under: str
) -> dict[BoundClaim, Mention]:
    """Returns the claims that a correction of this flaw, package and release is bound to.

    Those include the claims of the bundles that cover the flaw, because a bundle's own finding is dropped once all its
    flaws are corrected. Only the mentions under the query's key `found_under` count.
    """
    of_bundles = (
        mention
        for key, mentions in by_flaw.items()
        for mention in mentions
        if mention.candidate.key == key and flaw in map(fold, mention.candidate.outline.covers)
    )
    found: dict[BoundClaim, Mention] = {}
    for mention in (*by_flaw.get(flaw, ()), *of_bundles):
        record = mention.speaker.record
        is_of_source = mention.key == found_under and not record.correction
        if is_of_source and (entries := entries_about(mention, package_key, release)):
            found.setdefault(BoundClaim(record.source, record.advisory_id, claim_hash(entries)), mention)
    return found


def with_corrections(by_flaw: ByFlaw, flaw: str) -> list[Mention]:
    """Returns one flaw's mentions, with the state of each correction, and with what the standing ones overrule."""
    marked = list(by_flaw[flaw])
    for position, own in enumerate(by_flaw[flaw]):
        if not (correction := own.speaker.record.correction):
            continue
        package_key = own.speaker.claim.entries[0].key or ""
        claims = sources_claims(by_flaw, flaw, package_key, correction.release, own.key)
        cause = why_reopened(correction, {claim: mention.speaker.record.converted for claim, mention in claims.items()})
        marked[position] = own._replace(
            correction=StatedCorrection.of(correction, own.candidate.outline.advisory_id, cause)
        )
        for at, other in enumerate(marked) if not cause else ():
            # Under a key such as "this artifact in any group", a statement may also be about other packages.
            is_of_package = all(entry.key == package_key for entry in other.speaker.claim.entries)
            if other.key == own.key and is_of_package and not other.speaker.record.correction:
                marked[at] = other._replace(overruled_in=(*other.overruled_in, correction.release))
    return marked
