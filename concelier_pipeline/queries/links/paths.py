"""Tells through which ids a record is joined to a flaw, and so whether a membership edit has had its effect."""

from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model.curation import MembershipEdit
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.text import listed
from concelier_pipeline.snapshot.view import View

_MOST_NAMED = 5


def copies_of(view: View, record: str) -> list[Node]:
    """Returns the nodes that have this folded id as their own. Several sources may publish one advisory."""
    return [node for node in view.graph.named([record]) if fold(node.advisory_id) == record]


def is_in_flaw(view: View, record: str, flaw: str) -> bool:
    """Tells whether the record is in the flaw's linkset. Both ids must be folded."""
    return not view.graph.keys_of_id(record).isdisjoint(view.graph.keys_of_id(flaw))


def joining_ids(view: View, record: str, flaw: str) -> list[str]:
    """Returns the ids by which aliases join the record to the flaw. Unlinking it from all of them takes it out.

    The joining ids are the record's aliases that lead to the flaw without the record's help, and the ids of the flaw's
    records that list the record as an alias.
    """
    without_record = Graph(lambda names: [node for node in view.graph.named(names) if fold(node.advisory_id) != record])
    named = [node for node in view.graph.records_with_id(flaw) if fold(node.advisory_id) != record]
    members, _ = without_record.members({flaw} if is_cve(flaw) else without_record.keys_of(named))
    # A bundle's ids draw no record into the linksets of the bundle's CVEs.
    others = [
        node
        for nodes in members.values()
        for node in nodes
        if not node.about and (len(node.cves) < 2 or not is_cve(flaw))
    ]
    theirs = {flaw, *(name for node in others for name in node.ids)}
    listed_by_record = {name for node in copies_of(view, record) for name in (*node.cves, *node.ids)} & theirs
    listing_record = {fold(node.advisory_id) for node in others if record in node.ids}
    return sorted((listed_by_record | listing_record) - {record})


def why_ineffective(view: View, edit: MembershipEdit) -> str | None:
    """Returns why a standing edit does not give what its author asked for, or None if it does."""
    record, flaw = edit.pair.ids
    if is_in_flaw(view, record, flaw):
        return None if edit.action == "link" else _why_joined(view, edit)
    if edit.action != "link":
        return None
    for name in (edit.record, edit.flaw):
        if not view.graph.keys_of_id(fold(name)):
            return f"the tenant no longer has a record of {name}"
        if len(view.graph.keys_of_id(fold(name))) > 1:
            return f"{name} is in several linksets, and a link joins only single flaws"
    keys = view.graph.keys_of_id(record) | view.graph.keys_of_id(flaw)
    cves = sorted(filter(is_cve, keys | view.graph.keys_linked_with([key for key in keys if not is_cve(key)])))
    return f"the link would join {listed(cves, _MOST_NAMED, ' and ')}, and two CVEs are never merged into one flaw"


def _why_joined(view: View, edit: MembershipEdit) -> str:
    record, flaw = edit.pair.ids
    others = joining_ids(view, record, flaw)
    if edit.action == "refusal":
        return f"{edit.record} and {edit.flaw} are in one flaw all the same"
    if not others:
        return f"{edit.record} stays in {edit.flaw}, because a link joins them"
    return (
        f"{edit.record} stays in {edit.flaw}, because aliases also join it to {listed(others, _MOST_NAMED)}. "
        f"To take it out, unlink it from {'each of those' if others[1:] else others[0]} as well"
    )
