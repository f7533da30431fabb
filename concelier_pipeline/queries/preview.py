"""Previews a new ranking of sources: tells which linksets would get another first member. Nothing is written."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec

from concelier_pipeline.linking.precedence import precedence
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.linkset import Linkset, Place, Rule
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.settings import Settings, read_toml
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset

_LINKSETS_AT_ONCE = 200


class First(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str


class Reranking(WritesEveryKey, frozen=True):
    advisory_id: str
    before: First
    after: First
    # The rule that would put the new first member ahead of the old first member.
    decided_by: Rule


def read_policy(path: Path, tenant: str) -> Policy:
    """Reads a policy from a file with `ranks` and `confidence`, or from a whole concelier.toml."""
    values = read_toml(path)
    try:
        if "tenants" in values or (values and set(values) <= set(Settings.__struct_fields__)):
            whole = msgspec.convert(
                values | {"home": path}, Settings, strict=False, dec_hook=lambda _, text: Path(text)
            )
            policy = whole.policy(tenant)
        else:
            policy = msgspec.convert(values, Policy, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}") from None
    for source in [*policy.ranks, *policy.confidence]:
        checked_slug(source, "source")
    return policy


def preview(catalog: Catalog, policy: Policy) -> Iterator[Reranking]:
    """Yields each linkset whose first member would change under `policy`, in the order of the linksets' keys."""
    for linksets in batched(_linksets_that_may_change(catalog, policy), _LINKSETS_AT_ONCE):
        observations = load_observations(
            catalog.store, {member_id for linkset in linksets for member_id in linkset.observations}
        )
        for linkset in linksets:
            places = precedence(scoped_members(linkset, observations), policy)
            old = _named(linkset.precedence[0])
            ahead = places[: [*map(_named, places)].index(old)]
            # Several members may lie between the new first and the old. The strongest rule of any step is reported.
            if rules := [place.decided_by for place in ahead if place.decided_by]:
                yield Reranking(linkset.advisory_id, old, _named(places[0]), min(rules, key=get_args(Rule).index))


def _named(place: Place) -> First:
    return First(place.source, place.advisory_id)


def _linksets_that_may_change(catalog: Catalog, new: Policy) -> Iterator[Linkset]:
    old = catalog.policy
    moved = {
        source
        for source in {*old.ranks, *old.confidence, *new.ranks, *new.confidence}
        if (old.rank_of(source), old.confidence_of(source, None))
        != (new.rank_of(source), new.confidence_of(source, None))
    }
    wanted = {tags.source(source) for source in moved}
    for page in catalog.pages() if moved else ():
        linksets = (unpack_linkset(row.body) for row in page if not wanted.isdisjoint(row.tags))
        yield from (linkset for linkset in linksets if len(linkset.members) > 1)
