"""The advisories that a run has just changed, the last first."""

from typing import NamedTuple

import msgspec

from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.store.protocol import Store, get
from concelier_pipeline.store.tables import EVENTS, REVISIONS

MOST_LISTED = 200


class Changed(NamedTuple):
    advisory_id: str
    how: str


def changed_records(store: Store, run_id: str) -> list[Changed]:
    revisions = [one for one in store.find(REVISIONS, order=["-cursor"], limit=MOST_LISTED) if one.run_id == run_id]
    events = get(store, EVENTS[OBSERVATION_UPDATED], [one.cursor for one in revisions])
    return [
        Changed(events[one.cursor].advisory_id, f"{one.change} in {events[one.cursor].source}") for one in revisions
    ]


def changed_linksets(store: Store, run_id: str) -> list[Changed]:
    events = store.find(EVENTS[LINKSET_UPDATED], order=["-cursor"], limit=MOST_LISTED)
    changes = []
    for envelope in (msgspec.json.decode(event.body) for event in events):
        if envelope["trace"]["run_id"] == run_id:
            conflicts = (f"{reason} {how}" for how in ("opened", "closed") for reason in envelope[f"conflicts_{how}"])
            changes.append(Changed(envelope["advisory_id"], ", ".join([envelope["change"], *conflicts])))
    return changes


def changed_findings(store: Store, run_id: str) -> list[Changed]:
    events = store.find(EVENTS[FINDING_UPDATED], order=["-cursor"], limit=MOST_LISTED)
    envelopes = ((event, msgspec.json.decode(event.body)) for event in events)
    return [
        Changed(event.advisory_id, "{change} in {watch} by {why}: {finding[purl]}".format_map(envelope))
        for event, envelope in envelopes
        if envelope["trace"]["run_id"] == run_id
    ]
