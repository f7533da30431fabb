"""Refuses input that would chain too many ids into one group, before any of it becomes current."""

from collections import defaultdict
from collections.abc import Collection

from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.snapshot.view import View, unpack_node
from concelier_pipeline.stages.observe.problems.lifecycle import reject_arrivals
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import Intake, load_state
from concelier_pipeline.store.tables import ARRIVALS, OBSERVATIONS, ArrivalRow

# Real groups have a few ids. The limit exists because any change to a group makes the whole group be linked again.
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
    too_large = f"would join it to a group of over {MOST_GROUP_IDS:,} ids"
    causes = {node.observation_id: f"the aliases of {node.advisory_id} {too_large}" for node in refused}
    reject_arrivals(
        store,
        intake,
        [(arrival, causes[observation_id]) for observation_id in causes for arrival in arrivals[observation_id]],
        report,
    )


def _graph_after(store: Store, arriving: list[Node]) -> Graph:
    """Returns the graph of ids as it would be if all the arriving nodes became current."""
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
