"""What a linkset is counted, sorted and found by."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.voices import banding_of, rating_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Severity
from concelier_pipeline.model.severity import LOWEST_SCORE
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import search_keys

# Pairs grow with the square. No real flaw is rated by nearly this many scorers.
_MOST_PAIRED_SCORERS = 30


def tags_of(built: Built) -> tuple[str, ...]:
    linkset = built.linkset
    key = fold(linkset.advisory_id)
    found = {tags.reason(conflict.reason) for conflict in linkset.conflicts}
    found.update([tags.linkset_kind(linkset.kind), *(tags.cwe(one.cwe) for one in linkset.weaknesses)])
    if linkset.known_exploited:
        found.add(tags.KNOWN_EXPLOITED)
    for linked, member in zip(built.observations, built.members, strict=True):
        observation = member.observation
        found.add(tags.source(observation.source))
        if (member_id := fold(observation.advisory_id)) != key:
            found.add(tags.member_id(member_id))
        if member.bundle:
            # Each CVE of a bundle has a linkset of its own, which a look-up finds first.
            found.update(tags.bundle_alias(name) for name in linked.ids if name not in (key, member_id))
        elif observation.aliases:
            found.update(tags.alias(name) for name in map(fold, observation.aliases) if name != key)
        found.update(map(tags.package, search_keys(member.counted.affected)))
        found.update(map(tags.cpe, cpe_keys(member.counted)))
    return tuple(sorted(found))


def severity_of(linkset: Linkset) -> float | None:
    """What searches filter and sort by: the highest score, where a band that is only stated counts as its lowest."""
    stated = (LOWEST_SCORE[member.bands[-1]] for member in linkset.members if member.bands)
    return max((*(score.score for score in linkset.normalized.severities), *stated), default=None)


def priority_of(linkset: Linkset) -> float | None:
    return linkset.consequences[0].priority if linkset.consequences else None


def facets_of(built: Built) -> Iterator[str]:
    """The labels of the tenant's tally that this linkset counts under."""
    linkset = built.linkset
    yield "linksets"
    if is_cve(linkset.advisory_id):
        yield "under-cve"
    if linkset.covers:
        yield "bundles"
    if linkset.conflicts:
        yield "conflicted"
    yield from (f"reason {conflict.reason}" for conflict in linkset.conflicts)
    yield from (f"source {source}" for source in sorted({member.source for member in linkset.members}))

    by_party = _ratings_by_party(built)
    for one, other in combinations(sorted(by_party)[:_MOST_PAIRED_SCORERS], 2):
        if outcomes := {differ for pair in product(by_party[one], by_party[other]) for differ in _comparisons(*pair)}:
            yield f"both-rate {one} {other}"
            if True in outcomes:
                yield f"rate-apart {one} {other}"


def _ratings_by_party(built: Built) -> dict[str, set[tuple[Severity, ...]]]:
    """Each scorer's ratings, voice by voice. A mirror's copy counts only where the original is not there."""
    voiced = defaultdict(list)
    for number, voice in enumerate(built.scene.voices):
        for severity in voice.severities:
            voiced[built.scene.parties.of(voice.member, severity), number].append(severity)
    by_party = defaultdict(set)
    for (party, _), severities in voiced.items():
        by_party[party].add(tuple(severities))
    return {party: {one for one in rated if not one[0].relays} or rated for party, rated in by_party.items()}


def _comparisons(one: Sequence[Severity], other: Sequence[Severity]) -> Iterator[bool]:
    """For each way in which the two can be compared, whether they differ."""
    yield from (differ for _, differ in banding_of(one).comparisons(banding_of(other)))
    for system in {severity.system for severity in one}:
        if (ours := rating_of(one, system)) and (theirs := rating_of(other, system)):
            yield ours.contradicts(theirs)
