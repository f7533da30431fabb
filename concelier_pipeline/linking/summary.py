"""What a linkset is counted, sorted and found by."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.conflicts import Voice, rating_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.severity import BANDS, LOWEST_SCORE, bands_of
from concelier_pipeline.packages.identity import variant_keys

# Pairs grow with the square. No real flaw is rated by nearly this many sources.
_MOST_PAIRED_SOURCES = 30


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
        for entry in member.counted.affected:
            if entry.key:
                found.update(map(tags.package, (entry.key, *variant_keys(entry))))
            found.update(tag for cpe in entry.cpes if (tag := tags.cpe(cpe)))
    return tuple(sorted(found))


def severity_of(linkset: Linkset) -> float | None:
    """What searches filter and sort by: the highest score, where a band that is only stated counts as its lowest."""
    stated = (LOWEST_SCORE[member.bands[-1]] for member in linkset.members if member.bands)
    return max((*(score.score for score in linkset.normalized.severities), *stated), default=None)


def spread_of(built: Built) -> float | None:
    """Known-exploited flaws first, then by the bands spanned, the gap in scores and the number of conflicts."""
    linkset = built.linkset
    if not linkset.conflicts:
        return None
    bands = [BANDS.index(v) for c in linkset.conflicts if c.reason == "severity-disagree" for v in c.values] or [0]
    scores = [cvss.score for claim in linkset.claims if (cvss := claim.cvss)] or [0]
    gap = max(scores) - min(scores)
    return round(
        1000 * linkset.known_exploited + 100 * (max(bands) - min(bands)) + gap + len(linkset.conflicts) / 100, 2
    )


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

    if len(built.members) == 1:
        return
    by_source = defaultdict(list)
    for voice in built.voices:
        by_source[voice.member.observation.source].append(voice)
    for one, other in combinations(sorted(by_source)[:_MOST_PAIRED_SOURCES], 2):
        yield f"both-rate {one} {other}"
        if linkset.conflicts and any(
            _differ(*pair) for pair in product(*map(_unlike, (by_source[one], by_source[other])))
        ):
            yield f"rate-apart {one} {other}"


def _unlike(voices: list[Voice]) -> list[Voice]:
    return list({tuple(voice.severities): voice for voice in voices}.values())


def _differ(one: Voice, other: Voice) -> bool:
    ours, theirs = bands_of(one.severities), bands_of(other.severities)
    ratings = ((rating_of(one, system), rating_of(other, system)) for system in {s.system for s in one.severities})
    return bool(ours and theirs and ours.isdisjoint(theirs)) or any(a and b and a.contradicts(b) for a, b in ratings)
