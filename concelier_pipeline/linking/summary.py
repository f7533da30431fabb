"""Derives the tags, sort values and facets by which a linkset is found, sorted and counted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.duplicates import DUPLICATE
from concelier_pipeline.linking.voices import banding_of, rating_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Severity
from concelier_pipeline.model.severity import LOWEST_SCORE
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import search_keys

# The number of pairs grows with the square of the number of scorers. No real flaw has nearly this many scorers.
_MOST_PAIRED_SCORERS = 30


def tags_of(built: Built) -> tuple[str, ...]:
    linkset = built.linkset
    key = fold(linkset.advisory_id)
    found = {tags.reason(conflict.reason) for conflict in linkset.conflicts}
    found.update([tags.linkset_kind(linkset.kind), *(tags.cwe(weakness.cwe) for weakness in linkset.weaknesses)])
    if linkset.known_exploited:
        found.add(tags.KNOWN_EXPLOITED)
    if any(edge.type == DUPLICATE and edge.source == linkset.advisory_id for edge in linkset.relationships):
        found.add(tags.SUGGESTED_DUPLICATE)
    for linked, member in zip(built.observations, built.members, strict=True):
        observation = member.observation
        found.add(tags.source(observation.source))
        if (member_id := fold(observation.advisory_id)) != key:
            found.add(tags.member_id(member_id))
        if member.bundle:
            # Each CVE of a bundle has a linkset of its own, which a look-up finds first.
            found.update(tags.bundle_alias(name) for name in linked.ids if name not in (key, member_id))
        elif observation.aliases and not member.is_curated:
            found.update(tags.alias(name) for name in map(fold, observation.aliases) if name != key)
        found.update(map(tags.package, search_keys(member.counted.affected)))
        found.update(map(tags.cpe, cpe_keys(member.counted)))
    return tuple(sorted(found))


def severity_of(linkset: Linkset) -> float | None:
    """Returns the severity that searches filter and sort by, which is the linkset's highest score.

    A band that is stated without a score counts as the lowest score of that band: for example, "high" counts as 7.0.
    """
    stated = (LOWEST_SCORE[member.bands[-1]] for member in linkset.members if member.bands)
    return max((*(score.score for score in linkset.normalized.severities), *stated), default=None)


def priority_of(linkset: Linkset) -> float | None:
    return linkset.consequences[0].priority if linkset.consequences else None


def facets_of(built: Built) -> Iterator[str]:
    """Yields the labels that this linkset is counted under in the tenant's tally."""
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
    for party, other_party in combinations(sorted(by_party)[:_MOST_PAIRED_SCORERS], 2):
        if outcomes := {
            differ for pair in product(by_party[party], by_party[other_party]) for differ in _comparisons(*pair)
        }:
            yield f"both-rate {party} {other_party}"
            if True in outcomes:
                yield f"rate-apart {party} {other_party}"


def _ratings_by_party(built: Built) -> dict[str, set[tuple[Severity, ...]]]:
    """Returns each party's ratings, as one tuple for each voice.

    A mirror's copy of a rating counts only if the linkset has no original rating from that party.
    """
    voiced = defaultdict(list)
    for number, voice in enumerate(built.scene.voices):
        for severity in voice.severities:
            voiced[built.scene.parties.of(voice.member, severity), number].append(severity)
    by_party = defaultdict(set)
    for (party, _), severities in voiced.items():
        by_party[party].add(tuple(severities))
    return {
        party: {ratings for ratings in rated if not ratings[0].relays} or rated for party, rated in by_party.items()
    }


def _comparisons(first: Sequence[Severity], second: Sequence[Severity]) -> Iterator[bool]:
    """Yields, for each way in which two voices' ratings can be compared, whether they differ."""
    yield from (differ for _, differ in banding_of(first).comparisons(banding_of(second)))
    for system in {severity.system for severity in first}:
        if (ours := rating_of(first, system)) and (theirs := rating_of(second, system)):
            yield ours.contradicts(theirs)
