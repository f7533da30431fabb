"""Tells what the tenant knows of the other advisories that a linkset names."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Consequence, Linkset
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.packages.distros.errata import flaws_behind
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack


class DisputedFlaw(WritesEveryKey, frozen=True):
    """A flaw with conflicts. They are in the flaw's own linkset, and not in that of an advisory about the flaw."""

    advisory_id: str
    consequences: tuple[Consequence, ...]


_decode_disputed_flaw = msgspec.json.Decoder(DisputedFlaw).decode


def disputed_flaws_behind(catalog: Catalog, linkset: Linkset, members: Sequence[ScopedMember]) -> list[DisputedFlaw]:
    """Returns the disputed flaws that a bundle, an erratum or a downstream advisory is about.

    The flaw whose conflicts have the highest priority is first.
    """
    if is_cve(linkset.advisory_id):
        return []
    own = (member.observation for member in members if not member.in_other_linkset)
    names = {*linkset.covers, *(name for record in own for name in flaws_behind(record))}
    keys = {fold(outline.advisory_id) for outline in Origins(catalog).named(names) if outline.conflicts}
    batches = key_batches(catalog.store, [sorted(keys - {fold(linkset.advisory_id)})])
    found = [unpack(_decode_disputed_flaw, row.body) for batch in batches for row in catalog.rows(batch).values()]
    return sorted(found, key=lambda flaw: (-flaw.consequences[0].priority, flaw.advisory_id))


def absent_ids(catalog: Catalog, linkset: Linkset) -> list[str]:
    """Returns the targets of the linkset's relationships that no record has as its id or as an alias."""
    targets = {edge.target for edge in linkset.relationships}
    nodes = View(catalog.store, catalog.revision).graph.named(set(map(fold, targets))) if targets else []
    known = {name for node in nodes for name in (*node.cves, *node.ids)}
    return sorted(target for target in targets if fold(target) not in known)


def related_ids(linkset: Linkset) -> dict[str, list[str]]:
    """Returns the ids of the related advisories, grouped by a label that says how they are related."""
    own = set(map(fold, (linkset.advisory_id, *linkset.aliases)))
    related = defaultdict(list)
    for edge in linkset.relationships:
        is_ours = fold(edge.source) in own
        label = "Related" if edge.type == "related" else "It comes from" if is_ours else "Passed on in"
        if not edge.evidence and fold(other := edge.target if is_ours else edge.source) not in own:
            related[label].append(other)
    return {label: sorted(set(names)) for label, names in related.items()}
