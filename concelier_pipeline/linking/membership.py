"""Which observations are about one flaw.

Following ids transitively fuses distinct flaws, so the CVE is the anchor:

1. An observation is a member of the linkset of each CVE that it names.
2. Observations that name no CVE are grouped by shared ids. A group joins each one-CVE observation with which it
   shares an id. Failing that it stands alone, with any several-CVE observation that shares an id with it.
   If one source gives such a lone group's records different titles, each title is a flaw with a linkset of its own.
3. A member of several linksets is a bundle, and also has a linkset under its own id.

So membership is local. Nothing here looks further than a group and its direct neighbours.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from concelier_pipeline.linking.clues import clues_of, commits_of
from concelier_pipeline.model.ids import fold, is_cve, record_key
from concelier_pipeline.model.observation import NO_CVE, Observation

# If a group's members times its CVEs pass this, it gets a linkset of its own: such widely shared ids identify nothing.
MOST_MEMBERSHIPS = 100_000
# GitHub imports other databases' advisories, and so often has one flaw twice, under two titles.
_REPEATS_OTHERS = "GHSA-"


class Node(Struct, frozen=True, array_like=True, gc=False):
    """All that membership needs of an observation. `cves` and `ids` are folded; `ids` holds no CVE."""

    observation_id: str
    record: str
    advisory_id: str
    cves: tuple[str, ...]
    ids: tuple[str, ...]
    # (`upstream` or `related`, the id as written)
    edges: tuple[tuple[str, str], ...]
    # Besides any CVEs, it has products affected by a flaw that has none. Only its own linkset can hold those.
    other_flaws: bool
    # For an active record with no CVE, a hash of its title.
    title: int | None = None
    # For finding duplicates: the commits that it links to, and what leads from it to the flaw that it may repeat.
    commits: tuple[str, ...] = ()
    clues: tuple[str, ...] = ()


def node_of(observation_id: str, observation: Observation) -> Node:
    record_id = fold(observation.advisory_id)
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
    )


class _Group(Struct, gc=False):
    members: list[Node]
    bundles: list[Node]
    linkset_ids: tuple[str, ...]
    alone: bool
    id_count: int
    # Where it is several flaws: the linkset of each record that is one of them, and those that each id leads to.
    flaw_of: dict[str, str] = {}
    flaws_by_id: dict[str, set[str]] = {}

    def linksets_of(self, node: Node) -> tuple[str, ...]:
        if not self.flaw_of:
            return self.linkset_ids
        if node.observation_id in self.flaw_of:
            return (self.flaw_of[node.observation_id],)
        return tuple(sorted({flaw for name in node.ids for flaw in self.flaws_by_id.get(name, ())}))

    def split(self) -> None:
        """One source's records of several flaws may share an alias: another's advisory about all of them."""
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
    """The current observations, fetched as they are needed. `naming` gives those that have any of some ids."""

    def __init__(self, naming: Callable[[Collection[str]], Iterable[Node]]) -> None:
        self._naming = naming
        self._by_name: dict[str, list[Node]] = {}
        # By each id of each member.
        self._groups: dict[str, _Group] = {}

    def named(self, names: Collection[str]) -> list[Node]:
        self._fetch(names)
        return _distinct(node for name in names for node in self._by_name[name])

    def near(self, ids: Collection[str]) -> list[Node]:
        """The observations whose membership can depend on who has these ids."""
        self._form_groups(ids)
        groups = {id(group): group for name in ids if (group := self._groups.get(name))}
        return _distinct(node for group in groups.values() for node in (*group.members, *group.bundles))

    def in_groups_over(self, most_ids: int, nodes: Collection[Node]) -> list[Node]:
        """Those of these observations, none of which names a CVE, whose group has more ids than that."""
        self._form_groups({name for node in nodes for name in node.ids})
        return [node for node in nodes if self._groups[node.ids[0]].id_count > most_ids]

    def linkset_ids(self, nodes: Collection[Node]) -> dict[str, tuple[str, ...]]:
        """By observation id, the ids of its linksets. One that has several is a bundle."""
        self._form_groups({name for node in nodes if len(node.cves) != 1 for name in node.ids})
        return {node.observation_id: self._linkset_ids_of(node) for node in nodes}

    def keys_of(self, nodes: Collection[Node]) -> set[str]:
        """Of all the linksets that these are members of."""
        return {fold(name) for linkset_ids in self.linkset_ids(nodes).values() for name in linkset_ids}

    def members(self, keys: Collection[str]) -> tuple[dict[str, list[Node]], dict[str, tuple[str, ...]]]:
        """The members of each of these linksets that exists, and each member's linkset ids."""
        seeds = self.named(keys)
        candidates = _distinct([*seeds, *self.near({name for node in seeds for name in node.ids})])
        linkset_ids = self.linkset_ids(candidates)
        wanted = set(keys)
        members = defaultdict(list)
        for node in candidates:
            for key in wanted.intersection(map(fold, linkset_ids[node.observation_id])):
                members[key].append(node)
        return members, linkset_ids

    def _linkset_ids_of(self, node: Node) -> tuple[str, ...]:
        if len(node.cves) == 1:
            return (*node.cves, node.advisory_id) if node.other_flaws else node.cves
        if node.cves:
            groups = (self._groups.get(name) for name in node.ids)
            alone = (name for group in groups if group and group.alone for name in group.linksets_of(node))
            linkset_ids = (*node.cves, *alone)
        else:
            linkset_ids = self._groups[node.ids[0]].linksets_of(node) or (node.advisory_id,)
        return linkset_ids if len(linkset_ids) == 1 else tuple(sorted({*linkset_ids, node.advisory_id}))

    def _fetch(self, names: Iterable[str]) -> None:
        missing: dict[str, list[Node]] = {name: [] for name in names if name not in self._by_name}
        for node in self._naming(missing) if missing else ():
            for name in node.cves + node.ids:
                if name in missing:
                    missing[name].append(node)
        self._by_name.update(missing)

    def _form_groups(self, ids: Collection[str]) -> None:
        # One fetch for each step outward, for all the groups at once.
        reached = {name for name in ids if name not in self._groups}
        edge = set(reached)
        visited: set[str] = set()
        while edge:
            self._fetch(edge)
            fresh = _distinct(
                node
                for name in edge
                for node in self._by_name[name]
                if not node.cves and node.observation_id not in visited
            )
            visited.update(node.observation_id for node in fresh)
            edge = {name for node in fresh for name in node.ids} - reached
            reached |= edge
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
    """The keys of the linksets that can differ, now that the `old` observations have given way to the `new`."""
    changed = [*old, *new]
    ids = {name for node in changed for name in node.ids}
    targets = {fold(target) for node in changed for _, target in node.edges}
    keys = {target for target in targets if is_cve(target)}
    for graph, nodes in ((before, [*old]), (after, [*new, *after.named(targets - keys)])):
        keys |= graph.keys_of([*nodes, *graph.near(ids)])
    return keys
