"""Decides which of a record's aliases are ignored because of a curator's unlinks."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.model.ids import fold


def without_ignored_aliases(node: Node, edits: Iterable[EditedPair]) -> Node:
    """Returns the node without the aliases that unlinks name. `edits` must include those that name any of its ids.

    An unlink says that two ids are not of one flaw, whichever source says that they are. A record that has one of the
    two as its own id loses the other id from its aliases. Any other record that lists both stays with the flaw, and
    loses the unlinked record's id. For example, after GHSA-a is unlinked from CVE-1, a PYSEC record that lists both
    keeps only CVE-1.
    """
    unlinks, own = [edit for edit in edits if edit.action == "unlink"], fold(node.advisory_id)
    names = {*node.cves, *node.ids}
    kept = names - {name for edit in unlinks if own in edit.ids for name in edit.ids if name != own}
    kept -= {edit.record for edit in unlinks if kept.issuperset(edit.ids)}
    return _keeping(node, kept)


def without_ids_of_flaw(node: Node, edits: Iterable[EditedPair], listing: Callable[[str], Iterable[Node]]) -> Node:
    """Returns an unlinked record's node without the other ids of the flaw that it was unlinked from.

    OSV.dev gives each record all the aliases of its flaw, so one wrong alias brings many. For example, GHSA-a lists
    CVE-1 and BIT-1, and the record BIT-1 lists CVE-1. Unlinking GHSA-a from CVE-1 then takes BIT-1 from it as well.

    `listing` returns the nodes that still have an id once `without_ignored_aliases` has been applied to them.
    """
    own = fold(node.advisory_id)
    flaws = (edit.flaw for edit in edits if edit.action == "unlink" and edit.record == own)
    # A bundle's ids are about several flaws, so they are not ids of this one.
    theirs = {name for flaw in flaws for other in listing(flaw) if len(other.cves) < 2 for name in other.ids}
    return _keeping(node, {*node.cves, *node.ids} - (theirs - {own}))


def _keeping(node: Node, kept: set[str]) -> Node:
    if kept == (names := {*node.cves, *node.ids}):
        return node
    cves = tuple(name for name in node.cves if name in kept)
    return replace(
        node,
        cves=cves,
        ids=tuple(name for name in node.ids if name in kept),
        # A record may have a section about one CVE. If an unlink ignores that CVE, the section is kept as a statement
        # about a flaw that has no CVE.
        other_flaws=node.other_flaws or (node.has_sections and cves != node.cves),
        ignored=tuple(sorted({*node.ignored, *(names - kept)})),
    )
