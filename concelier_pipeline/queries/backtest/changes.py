"""Finds the publications at which a match for some packages can change, and rebuilds the linksets that changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.queries.history.steps import Publications
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.touched import touched_between
from concelier_pipeline.snapshot.view import View, revisions_of, unpack_node
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, RevisionRow


class Change(NamedTuple):
    catalog: Past
    revisions: list[RevisionRow]
    # By key, each linkset that may have changed. None means that the linkset does not exist at this publication.
    linksets: dict[str, Built | None]


def changes_about(store: Store, publications: Publications, package_tags: Collection[str]) -> Iterator[Change]:
    """Yields the changes to every linkset that has ever named one of the packages, oldest first."""
    names, records = _ever_linked(store, package_tags)
    by_publication = defaultdict(list)
    for revision in revisions_of(store, records):
        if publication := publications.of_revision(revision.cursor):
            by_publication[publication.number].append(revision)
    before = View(store, 0)
    for number, revisions in by_publication.items():
        catalog = Past(store, publications.numbered(number))
        after, changed = View(store, catalog.revision), {revision.record for revision in revisions}
        keys = names & touched_between(before, after, changed)
        built = {fold(built.linkset.advisory_id): built for built in catalog.built_for_match(after, keys)}
        yield Change(catalog, revisions, {key: built.get(key) for key in sorted(keys)})
        before = after


def _ever_linked(store: Store, package_tags: Collection[str]) -> tuple[set[str], set[str]]:
    """Returns the ids that a linkset about the packages can ever have had, and the records that have had such an id.

    The search does not follow the other CVEs of a bundle that names none of the packages. Those CVEs cannot change
    which records belong to a linkset, and errata would lead the search through a whole distribution.
    """
    seeds = _ever_tagged(store, package_tags)
    # An erratum may name another advisory as `upstream` in place of a CVE. The erratum then fixes that advisory's CVEs,
    # so the search starts from the advisory's id too.
    fresh = {name for node in seeds for name in (*node.cves, *node.ids, *_advisories_behind(node))}
    names, records = set(fresh), set[str]()
    while fresh:
        nodes = _ever_tagged(store, list(map(tags.name, fresh)))
        records.update(node.record for node in nodes)
        fresh = {name for node in nodes for name in (*node.ids, *node.cves * (len(node.cves) == 1))} - names
        fresh |= {name for node in nodes if node.edit for name in node.edit.ids} - names
        names |= fresh
    return names, records


def _advisories_behind(node: Node) -> list[str]:
    upstream = (fold(target) for kind, target in node.edges if kind == "upstream")
    return [name for name in upstream if not is_cve(name)]


def _ever_tagged(store: Store, any_of: Collection[str]) -> list[Node]:
    return [unpack_node(node) for (node,) in store.select(OBSERVATIONS, ["node"], OneOf("tags", any_of))]
