"""Builds a linkset from its input, and turns it into the row that stores it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.build import LinksetInput, build
from concelier_pipeline.linking.match_index import match_index_of
from concelier_pipeline.linking.summary import facets_of, priority_of, severity_of, tags_of
from concelier_pipeline.linking.words import words_of
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.store.checksums import is_intact
from concelier_pipeline.store.packing import compress, expanded, pack_match_index
from concelier_pipeline.store.tables import LinksetRow


class Stamp(NamedTuple):
    at: str
    run_id: str


# A linkset is stamped when it is published.
_UNSTAMPED = Stamp("", "")


def build_row(linkset_input: LinksetInput, policy: Policy, stamp: Stamp = _UNSTAMPED) -> LinksetRow:
    return build_rows([linkset_input], policy, stamp)[0]


def build_rows(inputs: Sequence[LinksetInput], policy: Policy, stamp: Stamp = _UNSTAMPED) -> list[LinksetRow]:
    """Takes each step for all of the linksets before the next step, which suits the processor's caches."""
    builds = [build(linkset_input, policy) for linkset_input in inputs]
    bodies = [canonical_json(built.linkset) for built in builds]
    compressed = list(map(compress, bodies))
    words = list(map(words_of, builds))
    match_indexes = [pack_match_index(match_index_of(built)) for built in builds]
    return [
        LinksetRow(
            key=inputs[number].key,
            advisory_id=(linkset := built.linkset).advisory_id,
            source=linkset.source,
            content_hash=sha256_hex(bodies[number]),
            created_at=stamp.at,
            built_by=stamp.run_id,
            published_at=min((member.published_at for member in linkset.members if member.published_at), default=None),
            modified_at=max((member.modified_at for member in linkset.members if member.modified_at), default=None),
            severity=severity_of(linkset),
            spread=priority_of(linkset),
            facets="\n".join(facets_of(built)),
            body=compressed[number],
            size=len(bodies[number]),
            words=words[number],
            match_index=match_indexes[number],
            tags=tags_of(built),
        )
        for number, built in enumerate(builds)
    ]


def same_rows(stored: LinksetRow | None, built: LinksetRow | None) -> bool:
    """Tells whether two rows hold the same linkset, ignoring when and by which run each was published.

    Bodies are compared by hash, since different zstd releases may compress them differently.
    """
    if stored is None or built is None:
        return stored is built
    # A large match index is compressed too, so the indexes are compared after they are expanded.
    same_index = expanded(built.match_index or b"") == expanded(stored.match_index or b"")
    restamped = replace(
        built,
        created_at=stored.created_at,
        built_by=stored.built_by,
        body=stored.body,
        size=stored.size,
        match_index=stored.match_index if same_index else built.match_index,
    )
    return restamped == stored and (built.body == stored.body or is_intact(stored))
