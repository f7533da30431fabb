"""Finds the linksets that can differ between two views, given the records that differ."""

from collections.abc import Collection

from concelier_pipeline.linking.membership import Node, touched
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.snapshot.view import View


def touched_between(before: View, after: View, records: Collection[str]) -> set[str]:
    """Returns the keys of the linksets that can change, apart from their `duplicate` relationships."""
    views, old, new = (before, after), before.nodes_of(records), after.nodes_of(records)
    if not (before.has_edits or after.has_edits):
        return touched(before.graph.by_aliases, after.graph.by_aliases, old, new)
    edits = {node.edit for node in (*old, *new) if node.edit}
    realiased = _with_other_aliases(before, after, [*old, *new])
    old = [node for node in (*old, *before.nodes_of(realiased)) if not node.edit]
    new = [node for node in (*new, *after.nodes_of(realiased)) if not node.edit]
    keys = touched(before.graph.by_aliases, after.graph.by_aliases, old, new)
    # A record that arrives or leaves can change which linkset the id in a standing edit leads to.
    changed_ids = {name for node in (*old, *new) for name in node.ids}
    edits.update(edit for view in views for edit in view.edits_naming(changed_ids))
    ends = {name for edit in edits for name in edit.ids}
    cves = set(filter(is_cve, ends))
    keys = keys.union(cves, *(view.graph.by_aliases.keys_of(view.graph.named(ends - cves)) for view in views))
    return keys.union(*(_reached_by_links(view, keys) for view in views))


def _with_other_aliases(before: View, after: View, changed: Collection[Node]) -> set[str]:
    """Returns the records in which other aliases are ignored, because these records or edits have changed."""
    views = before, after
    unlinked = {name for node in changed if node.edit and node.edit.action == "unlink" for name in node.edit.ids}
    listing = [node for view in views for node in view.tagged(list(map(tags.name, unlinked)))]
    # Which ids an unlinked record loses also depends on the records of the flaw that it was unlinked from.
    names = {name for node in (*changed, *listing) for name in (*node.cves, *node.ids, *node.ignored)}
    standing = {edit.record for view in views for edit in view.edits_naming(names) if edit.action == "unlink"}
    records = {node.record for node in (*listing, *before.graph.named(standing), *after.graph.named(standing))}
    return {node.record for node in set(before.nodes_of(records)).symmetric_difference(after.nodes_of(records))}


def _reached_by_links(view: View, keys: Collection[str]) -> set[str]:
    """Returns the linksets that curators' links connect to the given linksets.

    The linksets of their bundles are included, because a bundle's `covers` may change.
    """
    linked = view.graph.keys_linked_with(keys)
    members, _ = view.graph.by_aliases.members([key for key in linked if not is_cve(key)])
    return linked | view.graph.keys_of([node for nodes in members.values() for node in nodes])
