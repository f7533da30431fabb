"""Refuses input that would chain too many ids into one group, before any of it becomes current."""

from collections import defaultdict
from collections.abc import Collection

from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.queries.view import View, unpack_node
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, OneOf, Store, get, pages, starting_with
from concelier_pipeline.store.state import Intake, load_state
from concelier_pipeline.store.tables import ARRIVALS, OBSERVATIONS, REJECTIONS, UPSTREAM, ArrivalRow, RejectionRow

# Real groups have a few ids. Any change to a group is linked with all of it.
MOST_GROUP_IDS = 25_000


def refuse_oversized_groups(store: Store, intake: Intake, report: Observed) -> None:
    arrivals: dict[str, list[ArrivalRow]] = defaultdict(list)
    arriving: list[Node] = []
    for page in pages(store, ARRIVALS, *starting_with("key", f"{intake.id}\t"), Compare("chains", ">", 0)):
        for arrival in page:
            arrivals[arrival.observation_id].append(arrival)
        ids = OneOf("id", [arrival.observation_id for arrival in page])
        arriving += [unpack_node(node) for (node,) in store.select(OBSERVATIONS, ["node"], ids)]
    refused = _graph_after(store, arriving).in_groups_over(MOST_GROUP_IDS, arriving)
    for ids_of_batch in batched(dict.fromkeys(node.observation_id for node in refused), PAGE_SIZE):
        _reject(store, intake, [arrival for own_id in ids_of_batch for arrival in arrivals[own_id]], report)


def _graph_after(store: Store, arriving: list[Node]) -> Graph:
    """As it would be, were all of these to become current."""
    view = View(store, load_state(store).revisions)
    replaced = {node.record for node in arriving}
    by_name = defaultdict(list)
    for node in arriving:
        for name in node.ids:
            by_name[name].append(node)

    def naming(names: Collection[str]) -> Collection[Node]:
        stored = (node for batch in batched(map(tags.name, names), PAGE_SIZE) for node in view.tagged(batch))
        staying = (node for node in stored if node.record not in replaced)
        return {
            node.observation_id: node for node in (*staying, *(n for name in names for n in by_name[name]))
        }.values()

    return Graph(naming)


def _reject(store: Store, intake: Intake, arrivals: list[ArrivalRow], report: Observed) -> None:
    ids = [arrival.observation_id for arrival in arrivals]
    rows, upstream = get(store, OBSERVATIONS, ids), get(store, UPSTREAM, ids)
    rejections = []
    for arrival in arrivals:
        row = rows[arrival.observation_id]
        cause = f"the aliases of {row.advisory_id} would join it to a group of over {MOST_GROUP_IDS:,} ids"
        rejections.append(
            RejectionRow(
                id=row.id,
                file=row.origin,
                name=row.origin,
                cause=cause,
                source=row.source,
                feed=arrival.feed,
                source_override=row.source,
                at=intake.began_at,
                intake=intake.id,
                open=1,
                data=upstream[row.id].data,
            )
        )
        if snapshot := intake.snapshots.get(arrival.feed):
            snapshot.unreadable += 1
    with store.transaction():
        store.put(REJECTIONS, rejections)
        store.delete(ARRIVALS, OneOf("key", [arrival.key for arrival in arrivals]))
    report.read -= len(arrivals)
    report.rejected += len(arrivals)
    keep_examples(report.rejections, [f"{rejection.name}: {rejection.cause}" for rejection in rejections])
