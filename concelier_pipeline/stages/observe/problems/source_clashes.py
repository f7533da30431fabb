"""Refuses a record that `--source` would file under the name of another publisher's record.

A source and an id name one record. With `--source mirror`, the CVE list's CVE-2024-1 and OSV's CVE-2024-1 would be
mistaken for two copies of one record, and only the later would be kept.
"""

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.observe.problems.lifecycle import reject_arrivals
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import Compare, Store, get, pages, starting_with
from concelier_pipeline.store.state import Intake, load_state
from concelier_pipeline.store.tables import ARRIVALS, UPSTREAM, ArrivalRow


def refuse_source_clashes(store: Store, intake: Intake, report: Observed) -> None:
    revision = load_state(store).revisions
    # Maps each record to the publisher that owns its name: the publisher of its current copy, or of its first arrival.
    holders: dict[str, str] = {}
    for page in pages(store, ARRIVALS, *starting_with("key", f"{intake.id}\t"), Compare("own_source", ">", "")):
        # A record's arrivals are adjacent, so only the last record of a page can continue on the next page.
        holders = _holders(store, revision, page) | dict(list(holders.items())[-1:])
        refused = []
        for arrival in page:
            holder = holders[arrival.record] = holders.pop(arrival.record, arrival.own_source)
            if arrival.own_source != holder:
                refused.append((arrival, _cause(arrival, holder)))
        reject_arrivals(store, intake, refused, report)


def _holders(store: Store, revision: int, arrivals: list[ArrivalRow]) -> dict[str, str]:
    current = View(store, revision).current({arrival.record for arrival in arrivals})
    own_sources = {arrival.observation_id: arrival.own_source for arrival in arrivals}
    others = {observation_id: record for record, observation_id in current.items() if observation_id not in own_sources}
    for observation_id, row in get(store, UPSTREAM, others).items():
        try:
            own_sources[observation_id] = derive(decompress(row.data), None).source
        except ValueError:
            own_sources[observation_id] = others[observation_id].partition(":")[0]
    return {record: own_sources[observation_id] for record, observation_id in current.items()}


def _cause(arrival: ArrivalRow, holder: str) -> str:
    source, _, advisory_id = arrival.record.partition(":")
    return (
        f"under --source {source}, this record of {arrival.own_source} and one of {holder} would both be "
        f"{advisory_id}, and one would replace the other. Read them without --source, or with one for each"
    )
