"""Applies a curator's links to the linksets that aliases give.

A link joins two whole linksets, so the record's mirrors and the records that share an id with it come along. Linksets
without a CVE that are joined by links form a cluster:

1. If the cluster's links lead to one CVE, the cluster joins that CVE's linkset.
2. If they lead to no CVE, the cluster takes the id of a linkset that was linked to, and was not linked to any other.
3. If they lead to several CVEs, none of them has an effect, because two CVEs never share a linkset. This happens only
   if the sources change after the links were made.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.model.ids import fold, is_cve

# Takes some folded ids, and returns the standing edits that name any of them.
EditsNaming = Callable[[Collection[str]], Iterable[EditedPair]]


class _Join(NamedTuple):
    """Holds the ids of the two linksets that one link joins."""

    of_record: str
    of_flaw: str


class _Cluster(NamedTuple):
    # The keys of the cluster's linksets, and of the CVEs that its links lead to.
    keys: frozenset[str]
    # The id of the linkset that they all become, or None if they stay as they are.
    destination: str | None


class LinkedGraph:
    """Answers the questions that `Graph` answers, with the links applied.

    `edits_naming` is None for a tenant that has no edits. Every answer is then that of `by_aliases`.
    """

    def __init__(self, by_aliases: Graph, edits_naming: EditsNaming | None) -> None:
        self.by_aliases = by_aliases
        self._edits_naming = edits_naming
        self._joins: dict[str, set[_Join]] = {}
        self._clusters: dict[str, _Cluster] = {}

    def named(self, names: Collection[str]) -> list[Node]:
        return self.by_aliases.named(names)

    def records_with_id(self, name: str) -> list[Node]:
        """Returns the nodes whose own id this is or, if there is none, those that have it as an alias."""
        nodes = self.named([name])
        return [node for node in nodes if fold(node.advisory_id) == name] or nodes

    def keys_of_id(self, name: str) -> set[str]:
        """Returns the keys of the linksets that hold the records with this folded id.

        For a CVE, the key is the CVE itself.
        """
        return {name} if is_cve(name) else self.keys_of(self.records_with_id(name))

    def linkset_ids(self, nodes: Collection[Node]) -> dict[str, tuple[str, ...]]:
        """Returns the ids of each node's linksets, by observation id. A membership edit is in no linkset."""
        if not self._edits_naming:
            return self.by_aliases.linkset_ids(nodes)
        by_aliases = self.by_aliases.linkset_ids([node for node in nodes if not node.edit])
        self._find_joins({fold(name) for names in by_aliases.values() for name in names if not is_cve(name)})
        return {node.observation_id: self._moved(node, by_aliases.get(node.observation_id, ())) for node in nodes}

    def keys_of(self, nodes: Collection[Node]) -> set[str]:
        return {fold(name) for linkset_ids in self.linkset_ids(nodes).values() for name in linkset_ids}

    def members(self, keys: Collection[str]) -> tuple[dict[str, list[Node]], dict[str, tuple[str, ...]]]:
        """Returns the members of each of these linksets that exists, and each member's linkset ids."""
        if not self._edits_naming:
            return self.by_aliases.members(keys)
        wanted = set(keys)
        found, _ = self.by_aliases.members(wanted | self.keys_linked_with(wanted))
        candidates = list({node.observation_id: node for nodes in found.values() for node in nodes}.values())
        linkset_ids, members = self.linkset_ids(candidates), defaultdict(list)
        for node in candidates:
            for key in wanted.intersection(map(fold, linkset_ids[node.observation_id])):
                members[key].append(node)
        return members, linkset_ids

    def held_by_links(self, members: dict[str, list[Node]]) -> dict[str, frozenset[str]]:
        """Returns, by key, the observation ids of the members that would not be there without a link."""
        found = {}
        for key, nodes in members.items() if self._edits_naming else ():
            by_aliases = self.by_aliases.linkset_ids(nodes)
            found[key] = frozenset(member for member, names in by_aliases.items() if key not in map(fold, names))
        return found

    def keys_linked_with(self, keys: Collection[str]) -> set[str]:
        """Returns the keys in the clusters that links connect to these linksets, whether or not they are merged."""
        self._find_joins(keys)
        ends = {fold(name) for key in keys for join in self._joins.get(key, ()) for name in join}
        return {key for end in ends if not is_cve(end) for key in self._cluster(end).keys}

    def _moved(self, node: Node, linkset_ids: tuple[str, ...]) -> tuple[str, ...]:
        moved = {name if is_cve(name) else self._cluster(fold(name)).destination or name for name in linkset_ids}
        if moved == set(linkset_ids):
            return linkset_ids
        # A bundle keeps the linkset under its own id.
        return tuple(sorted(moved if len(linkset_ids) == 1 else {*moved, node.advisory_id}))

    def _linkset_of(self, name: str) -> str | None:
        """Returns the id of the one linkset that aliases put an id's records in. A bundle has no such linkset."""
        if is_cve(name):
            return name
        found = {name for names in self.by_aliases.linkset_ids(self.records_with_id(name)).values() for name in names}
        return found.pop() if len(found) == 1 else None

    def _find_joins(self, keys: Collection[str]) -> None:
        """Finds the links at these linksets and in their clusters. Each step outward is one batch of reads."""
        fresh = {key for key in keys if key not in self._joins}
        while fresh and self._edits_naming:
            members, _ = self.by_aliases.members(fresh)
            names = fresh.union(*(node.ids for nodes in members.values() for node in nodes))
            links = [edit for edit in self._edits_naming(names) if edit.action == "link"]
            self.by_aliases.linkset_ids(self.named({name for link in links for name in link.ids}))
            self._joins.update({key: set() for key in fresh})
            for link in links:
                of_record, of_flaw = map(self._linkset_of, link.ids)
                if of_record and of_flaw and fold(of_record) != fold(of_flaw):
                    for key in fresh.intersection(map(fold, (of_record, of_flaw))):
                        self._joins[key].add(_Join(of_record, of_flaw))
            reached = {fold(name) for key in fresh for join in self._joins[key] for name in join}
            fresh = {key for key in reached if key not in self._joins and not is_cve(key)}

    def _cluster(self, start: str) -> _Cluster:
        """Returns the cluster of a linkset without a CVE. Call `_find_joins` for the linkset first."""
        if start not in self._clusters:
            inside, seen, joins = [start], {start}, set[_Join]()
            for key in inside:
                joins |= self._joins[key]
                fresh = {fold(name) for join in self._joins[key] for name in join} - seen
                seen |= fresh
                inside += (other for other in fresh if not is_cve(other))
            self._clusters.update(dict.fromkeys(inside, _Cluster(frozenset(seen), _destination(joins))))
        return self._clusters[start]


def _destination(joins: Collection[_Join]) -> str | None:
    names = {name for join in joins for name in join}
    if cves := set(filter(is_cve, names)):
        return cves.pop() if len(cves) == 1 else None
    return min(names - {join.of_record for join in joins} or names, default=None)
