"""Lists the advisories that a run has just changed, the latest first."""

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
    revisions = [
        revision
        for revision in store.find(REVISIONS, order=["-cursor"], limit=MOST_LISTED)
        if revision.run_id == run_id
    ]
    events = get(store, EVENTS[OBSERVATION_UPDATED], [revision.cursor for revision in revisions])
    return [
        Changed(events[revision.cursor].advisory_id, f"{revision.change} in {events[revision.cursor].source}")
        for revision in revisions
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
