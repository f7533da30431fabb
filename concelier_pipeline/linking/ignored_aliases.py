"""Decides which of a record's aliases are ignored because of a curator's unlinks."""

from collections.abc import Iterable

from msgspec.structs import replace

from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.model.ids import fold


def without_ignored_aliases(node: Node, edits: Iterable[EditedPair]) -> Node:
    """Returns the node as membership is to see it. `edits` must include those that name any of the node's ids.

    An unlink says that two ids are not of one flaw, whichever source says that they are. A record that has one of them
    as its own id loses the other. Any other record that lists both stays with the flaw, and loses the unlinked record's
    id. For example, after GHSA-a is unlinked from CVE-1, a PYSEC record that lists both keeps only CVE-1.
    """
    unlinks, own = [edit for edit in edits if edit.action == "unlink"], fold(node.advisory_id)
    names = {*node.cves, *node.ids}
    kept = names - {name for edit in unlinks if own in edit.ids for name in edit.ids if name != own}
    kept -= {edit.record for edit in unlinks if kept.issuperset(edit.ids)}
    if kept == names:
        return node
    cves = tuple(name for name in node.cves if name in kept)
    return replace(
        node,
        cves=cves,
        ids=tuple(name for name in node.ids if name in kept),
        # What the record says of an ignored CVE in particular is now about a flaw without a CVE, and must not be lost.
        other_flaws=node.other_flaws or (node.has_sections and cves != node.cves),
        ignored=tuple(sorted(names - kept)),
    )
