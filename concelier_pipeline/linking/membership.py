"""Decides which observations are about the same flaw.

Following ids transitively would merge distinct flaws, so membership is based on the CVE:

1. An observation is a member of the linkset of each CVE that it names.
2. Observations that name no CVE are grouped by shared ids. If the group shares an id with an observation that names
   exactly one CVE, the group joins that CVE's linkset. Otherwise the group has a linkset of its own, which also holds
   each observation that names several CVEs and shares an id with the group.
   If one source gives the records of such a lone group different titles, each title is a flaw with its own linkset.
3. A member of several linksets is a bundle, and also has a linkset under its own id.
4. A curator's record is a member of the linkset of the flaw that it is about. It joins no other records together.

So membership is local. Nothing here looks further than a group and its direct neighbours.
A curator's unlinks are applied before these rules (`ignored_aliases.py`), and links after them (`linked_graph.py`).
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from concelier_pipeline.linking.clues import clues_of, commits_of
from concelier_pipeline.model.curation import MembershipEdit
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.model.ids import fold, is_cve, record_key
from concelier_pipeline.model.observation import NO_CVE, Observation

# If a group's members times its CVEs exceed this number, the group gets a linkset of its own instead of joining the
# CVEs. Ids that are shared so widely identify nothing.
MOST_MEMBERSHIPS = 100_000
# GitHub imports other databases' advisories, and so often has one flaw twice, under two titles.
_REPEATS_OTHERS = "GHSA-"


class Node(Struct, frozen=True, array_like=True, gc=False):
    """Holds the parts of an observation that membership needs. `cves` and `ids` are folded; `ids` holds no CVE."""

    observation_id: str
    record: str
    advisory_id: str
    cves: tuple[str, ...]
    ids: tuple[str, ...]
    # The record's relationships, each as its kind (`upstream` or `related`) and the target id as written.
    edges: tuple[tuple[str, str], ...]
    # True if, besides any CVEs, the record has products affected by a flaw without a CVE. Only the record's own linkset
    # can hold those products.
    other_flaws: bool
    # For an active record with no CVE, a hash of its title.
    title: int | None = None
    # These two fields serve to find duplicates: the commits that the record links to, and the clues that may lead to
    # the flaw that it duplicates.
    commits: tuple[str, ...] = ()
    clues: tuple[str, ...] = ()
    # For a curator's record, the id of its flaw as written. Such a node has no CVE, and no id but its own.
    about: str = ""
    # For a link, an unlink or a refusal, the ids that it is about. Such a node has no ids, and so is in no linkset.
    edit: EditedPair | None = None
    # True if the record says something of single CVEs in particular, as a CSAF document does.
    has_sections: bool = False
    # The aliases that unlinks have taken out of `cves` and `ids`. A stored node has none.
    ignored: tuple[str, ...] = ()


def node_of(observation_id: str, observation: Observation) -> Node:
    record_id = fold(observation.advisory_id)
    if observation.curated:
        record, flaw = record_key(observation.source, observation.advisory_id), observation.curated.flaw
        if isinstance(observation.curated, MembershipEdit):
            return Node(
                observation_id, record, observation.advisory_id, (), (), (), False, edit=observation.curated.pair
            )
        return Node(observation_id, record, observation.advisory_id, (), (record_id,), (), False, about=flaw)
    names = sorted({record_id, *map(fold, observation.aliases)})
    cves = [name for name in names if is_cve(name)]
    is_titled = not cves and observation.status == "active" and not record_id.startswith(_REPEATS_OTHERS)
    commits = commits_of(observation) if len(cves) < 2 else ()
    return Node(
        observation_id,
        record_key(observation.source, observation.advisory_id),
        observation.advisory_id,
        (record_id,) if record_id in cves else tuple(cves),
        tuple(name for name in names if not is_cve(name)),
        (
            *(("upstream", target) for target in observation.upstream),
            *(("related", target) for target in observation.related),
        ),
        record_id not in cves and NO_CVE in observation.by_cve and bool(observation.by_cve[NO_CVE].affected),
        zlib.crc32(observation.title.lower().encode()) if is_titled and observation.title else None,
        commits,
        () if cves else clues_of(observation, commits),
        has_sections=bool(observation.by_cve),
    )


class _Group(Struct, gc=False):
    members: list[Node]
    bundles: list[Node]
    linkset_ids: tuple[str, ...]
    alone: bool
    id_count: int
    # These two fields are filled only if the group is split into several flaws. `flaw_of` has, by observation id, the
    # linkset of each record that describes one of the flaws. `flaws_by_id` has the linksets that each id leads to.
    flaw_of: dict[str, str] = {}
    flaws_by_id: dict[str, set[str]] = {}

    def linksets_of(self, node: Node) -> tuple[str, ...]:
        if not self.flaw_of:
            return self.linkset_ids
        if node.observation_id in self.flaw_of:
            return (self.flaw_of[node.observation_id],)
        return tuple(sorted({flaw for name in node.ids for flaw in self.flaws_by_id.get(name, ())}))

    def split(self) -> None:
        """Splits the group into one flaw for each title, if one source gives its records different titles.

        One source's records of several flaws may share an alias, which is another source's advisory about all of them.
        """
        by_source: dict[str, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for node in self.members:
            if node.title is not None:
                by_source[node.record.partition(":")[0]][node.title].append(node)
        flaws = max((by_source[source] for source in sorted(by_source)), key=len, default={})
        if len(flaws) > 1 and len(flaws) * len(self.members) <= MOST_MEMBERSHIPS:
            for nodes in flaws.values():
                flaw = min(node.advisory_id for node in nodes)
                for node in nodes:
                    self.flaw_of[node.observation_id] = flaw
                    for name in node.ids:
                        self.flaws_by_id.setdefault(name, set()).add(flaw)


class Graph:
    """Answers membership questions about the current observations, which it fetches as they are needed.

    `naming` takes some ids, and returns the nodes that have any of those ids.
    """

    def __init__(self, naming: Callable[[Collection[str]], Iterable[Node]]) -> None:
        self._naming = naming
        self._by_name: dict[str, list[Node]] = {}
        # The curators' records, by the folded id of their flaw. They are in no group.
        self._about: dict[str, list[Node]] = {}
        # Each group is stored under every id of its members.
        self._groups: dict[str, _Group] = {}

    def named(self, names: Collection[str]) -> list[Node]:
        self._fetch(names)
        return _distinct(node for name in names for node in self._by_name[name])

    def near(self, ids: Collection[str]) -> list[Node]:
        """Returns the nodes whose membership can depend on which observations have these ids."""
        self._form_groups(ids)
        groups = {id(group): group for name in ids if (group := self._groups.get(name))}
        nodes = [node for group in groups.values() for node in (*group.members, *group.bundles)]
        return _distinct([*nodes, *self._curated_about(ids)])

    def in_groups_over(self, most_ids: int, nodes: Collection[Node]) -> list[Node]:
        """Returns the nodes whose group has more than `most_ids` ids. None of the given nodes may name a CVE."""
        self._form_groups({name for node in nodes for name in node.ids})
        return [node for node in nodes if self._groups[node.ids[0]].id_count > most_ids]

    def linkset_ids(self, nodes: Collection[Node]) -> dict[str, tuple[str, ...]]:
        """Returns the ids of each node's linksets, by observation id. A node with several linksets is a bundle."""
        self._form_groups({name for node in nodes if len(node.cves) != 1 for name in node.ids})
        return {node.observation_id: self._linkset_ids_of(node) for node in nodes}

    def keys_of(self, nodes: Collection[Node]) -> set[str]:
        """Returns the key of every linkset that contains one of these nodes."""
        return {fold(name) for linkset_ids in self.linkset_ids(nodes).values() for name in linkset_ids}

    def members(self, keys: Collection[str]) -> tuple[dict[str, list[Node]], dict[str, tuple[str, ...]]]:
        """Returns the members of each of these linksets that exists, and each member's linkset ids."""
        seeds = self.named(keys)
        candidates = _distinct([*seeds, *self.near({name for node in seeds for name in node.ids})])
        if self._about:
            candidates = _distinct(
                [*candidates, *self._curated_about({*keys, *(i for n in candidates for i in n.ids)})]
            )
        linkset_ids = self.linkset_ids(candidates)
        wanted = set(keys)
        members = defaultdict(list)
        for node in candidates:
            for key in wanted.intersection(map(fold, linkset_ids[node.observation_id])):
                members[key].append(node)
        return members, linkset_ids

    def _linkset_ids_of(self, node: Node) -> tuple[str, ...]:
        if node.about:
            return (self._linkset_id_of_flaw(node.about),)
        if len(node.cves) == 1:
            return (*node.cves, node.advisory_id) if node.other_flaws else node.cves
        if node.cves:
            groups = (self._groups.get(name) for name in node.ids)
            alone = (name for group in groups if group and group.alone for name in group.linksets_of(node))
            linkset_ids = (*node.cves, *alone)
        else:
            linkset_ids = self._groups[node.ids[0]].linksets_of(node) or (node.advisory_id,)
        return linkset_ids if len(linkset_ids) == 1 else tuple(sorted({*linkset_ids, node.advisory_id}))

    def _curated_about(self, names: Iterable[str]) -> list[Node]:
        """Returns the curators' records about the flaws with these ids, which must have been fetched."""
        return [node for name in names for node in self._about.get(name, ())] if self._about else []

    def _linkset_id_of_flaw(self, flaw: str) -> str:
        """Returns the id of the linkset that a flaw's id leads to now. The flaw may have been given a CVE since.

        The result is the linkset of the record with that id or, if that record is gone, of a record with that alias. If
        no such record is left, the curators' records have a linkset of their own.
        """
        name = fold(flaw)
        if is_cve(name):
            return name
        if not (nodes := self.named([name])):
            return flaw
        guide = min(nodes, key=lambda node: (fold(node.advisory_id) != name, len(node.cves) > 1, node.record))
        linkset_ids = self.linkset_ids([guide])[guide.observation_id]
        return linkset_ids[0] if len(linkset_ids) == 1 else guide.advisory_id

    def _fetch(self, names: Iterable[str]) -> None:
        missing: dict[str, list[Node]] = {name: [] for name in names if name not in self._by_name}
        for node in self._naming(missing) if missing else ():
            if node.about:
                if fold(node.about) in missing:
                    self._about.setdefault(fold(node.about), []).append(node)
                continue
            for name in node.cves + node.ids:
                if name in missing:
                    missing[name].append(node)
        self._by_name.update(missing)

    def _form_groups(self, ids: Collection[str]) -> None:
        # The search is breadth-first over all the groups at once, so that each step outward needs only one fetch.
        reached = {name for name in ids if name not in self._groups}
        frontier = set(reached)
        visited: set[str] = set()
        while frontier:
            self._fetch(frontier)
            fresh = _distinct(
                node
                for name in frontier
                for node in self._by_name[name]
                if not node.cves and node.observation_id not in visited
            )
            visited.update(node.observation_id for node in fresh)
            frontier = {name for node in fresh for name in node.ids} - reached
            reached |= frontier
        for name in reached:
            if name not in self._groups and any(not node.cves for node in self._by_name[name]):
                self._form_group(name)

    def _form_group(self, start: str) -> None:
        names, seen, reached = [start], {start}, {}
        for name in names:
            for node in self._by_name[name]:
                if node.observation_id not in reached:
                    reached[node.observation_id] = node
                    if not node.cves:
                        names += [other for other in node.ids if other not in seen]
                        seen.update(node.ids)
        members = [node for node in reached.values() if not node.cves]
        bundles = [node for node in reached.values() if len(node.cves) > 1]
        cves = tuple(sorted({node.cves[0] for node in reached.values() if len(node.cves) == 1}))
        if len(cves) > 1 and len(members) * len(cves) > MOST_MEMBERSHIPS:
            cves = ()
        group = _Group(members, bundles, cves or (min(node.advisory_id for node in members),), not cves, len(names))
        if group.alone and len(members) > 1:
            group.split()
        self._groups.update(dict.fromkeys(names, group))


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({node.observation_id: node for node in nodes}.values())


def touched(before: Graph, after: Graph, old: Collection[Node], new: Collection[Node]) -> set[str]:
    """Returns the keys of the linksets that can change when the `new` observations replace the `old` ones."""
    changed = [*old, *new]
    ids = {name for node in changed for name in node.ids}
    targets = {fold(target) for node in changed for _, target in node.edges}
    keys = {target for target in targets if is_cve(target)}
    for graph, nodes in ((before, [*old]), (after, [*new, *after.named(targets - keys)])):
        keys |= graph.keys_of([*nodes, *graph.near(ids)])
    return keys
