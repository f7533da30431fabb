"""Works out which corrections stand, and which of the sources' statements they overrule.

This happens when statements are read, and not when a linkset is built, because the statements on one flaw can be in
several linksets. For example, a distribution's erratum has a linkset of its own.
"""

from collections.abc import Iterator, Sequence

from concelier_pipeline.linking.corrections import claim_hash, why_reopened
from concelier_pipeline.model.curation import BoundClaim, StatedCorrection
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.queries.match.verdicts import Mention


def entries_about(mention: Mention, package_key: str, release: str) -> list[Affected]:
    """Returns a record's entries that a correction of this package and release overrules."""
    return [
        entry
        for line, entries in mention.speaker.claim.lines.items()
        if not release or line.base in ("", release)
        for entry in entries
        if entry.key == package_key
    ]


def sources_claims(mentions: Sequence[Mention], package_key: str, release: str) -> Iterator[tuple[Mention, BoundClaim]]:
    for mention in mentions:
        record = mention.speaker.record
        if not record.correction and (entries := entries_about(mention, package_key, release)):
            yield mention, BoundClaim(record.source, record.advisory_id, claim_hash(entries))


def with_corrections(mentions: Sequence[Mention]) -> list[Mention]:
    """Returns one flaw's mentions, with the state of each correction, and with what the standing ones overrule."""
    marked = list(mentions)
    for position, own in enumerate(mentions):
        if not (correction := own.speaker.record.correction):
            continue
        package_key = own.speaker.claim.entries[0].key or ""
        beside = [mention for mention in mentions if mention.key == own.key]
        claims = sources_claims(beside, package_key, correction.release)
        cause = why_reopened(correction, {claim: mention.speaker.record.converted for mention, claim in claims})
        marked[position] = own._replace(
            correction=StatedCorrection.of(correction, own.candidate.outline.advisory_id, cause)
        )
        for at, other in enumerate(marked) if not cause else ():
            # Under a key such as "this artifact in any group", a statement may also be about other packages.
            is_of_package = all(entry.key == package_key for entry in other.speaker.claim.entries)
            if other.key == own.key and is_of_package and not other.speaker.record.correction:
                marked[at] = other._replace(overruled_in=(*other.overruled_in, correction.release))
    return marked
