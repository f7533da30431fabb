"""Follows the clues of records without a CVE through a view, to find the linksets that the records may duplicate."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from concelier_pipeline.linking.clues import COMMIT
from concelier_pipeline.linking.duplicates import DuplicateCandidate, duplicates
from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Relationship
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.view import View

# A clue that leads to more records than this identifies nothing, and following it would take quadratic time.
_MOST_RECORDS_OF_CLUE = 50

# Maps a linkset's key to its id, and to the members for which it is the primary linkset.
Flaws = dict[str, tuple[str, list[Node]]]


def _primary_linkset_id(node: Node, linkset_ids: tuple[str, ...]) -> str:
    """Returns the id of the node's only linkset or, for a bundle, of the linkset under the bundle's own id."""
    return linkset_ids[0] if len(linkset_ids) == 1 else node.advisory_id


def _flaws(view: View, keys: Collection[str]) -> Flaws:
    members, linkset_ids = view.graph.members(keys)
    flaws = {}
    for key, all_nodes in members.items():
        nodes = [node for node in all_nodes if not node.about]
        primary_ids = {node.record: _primary_linkset_id(node, linkset_ids[node.observation_id]) for node in nodes}
        if own := sorted(
            (node for node in nodes if fold(primary_ids[node.record]) == key), key=lambda node: node.record
        ):
            flaws[key] = primary_ids[own[0].record], own
    return flaws


def _clues_leading_to(node: Node) -> list[str]:
    """Returns the clues that lead to this node."""
    if len(node.cves) > 1:
        return [fold(node.advisory_id)]
    return [*node.cves, *node.ids, *(COMMIT + commit for commit in node.commits)]


def _keys_by_node(view: View, nodes: Collection[Node]) -> dict[str, str]:
    linkset_ids = view.graph.linkset_ids(nodes)
    return {node.observation_id: fold(_primary_linkset_id(node, linkset_ids[node.observation_id])) for node in nodes}


def _suspects(view: View, flaws: Flaws) -> Flaws:
    """Returns the given linksets that have clues, and any other linkset whose clues may lead to a given linkset."""
    leading_clues = {clue for _, nodes in flaws.values() for node in nodes for clue in _clues_leading_to(node)}
    pointing = [
        node for node in view.tagged(list(map(tags.target, leading_clues))) if not leading_clues.isdisjoint(node.clues)
    ]
    others = _flaws(
        view, {key for key in _keys_by_node(view, pointing).values() if key not in flaws and not is_cve(key)}
    )
    return {key: flaw for key, flaw in (flaws | others).items() if not is_cve(key) and any(n.clues for n in flaw[1])}


def _candidates(view: View, suspects: Flaws, most: float) -> dict[str, set[str]]:
    """Returns, for each suspect, the keys of the linksets that the suspect's clues lead to."""
    clues = {key: {clue for node in nodes for clue in node.clues} for key, (_, nodes) in suspects.items()}
    wanted = set().union(*clues.values())
    reached = view.tagged(
        [tags.commit(clue.removeprefix(COMMIT)) if clue.startswith(COMMIT) else tags.name(clue) for clue in wanted]
    )
    key_of = _keys_by_node(view, reached)
    led_to = defaultdict(list)
    for node in reached:
        for clue in wanted.intersection(_clues_leading_to(node)):
            led_to[clue].append(key_of[node.observation_id])
    return {
        key: {other for clue in own if len(led_to[clue]) <= most for other in led_to[clue]} - {key}
        for key, own in clues.items()
    }


def duplicates_of(view: View, keys: Collection[str]) -> dict[str, list[Relationship]]:
    """Returns, by linkset key, the `duplicate` relationships that have that linkset at either end."""
    suspects = _suspects(view, _flaws(view, keys))
    candidates = {key: others for key, others in _candidates(view, suspects, _MOST_RECORDS_OF_CLUE).items() if others}
    flaws = _flaws(view, set(candidates).union(*candidates.values()))
    records = load_observations(view.store, {node.observation_id for _, nodes in flaws.values() for node in nodes})
    sides = {
        key: DuplicateCandidate(name, nodes, [records[n.observation_id] for n in nodes])
        for key, (name, nodes) in flaws.items()
    }
    found = defaultdict(list)
    for key, others in candidates.items():
        for other, relationship in duplicates(sides[key], [sides[other] for other in sorted(others)]):
            if _are_kept_apart(view, sides[key].names, sides[other].names if other in others else {other}):
                continue
            found[key].append(relationship)
            if other in others:
                found[other].append(relationship)
    return found


def _are_kept_apart(view: View, ours: set[str], theirs: set[str]) -> bool:
    """Tells whether a curator has refused these two flaws as duplicates, or has unlinked them."""
    pairs = (edit.ids for edit in view.edits_naming(ours) if edit.action != "link")
    return any((first in ours and second in theirs) or (first in theirs and second in ours) for first, second in pairs)


def near_duplicates(view: View, keys: Collection[str]) -> Iterable[str]:
    """Returns the keys of the linksets whose `duplicate` relationships can change when the given linksets change."""
    suspects = _suspects(view, _flaws(view, keys))
    return set(suspects).union(*_candidates(view, suspects, float("inf")).values())
