"""Builds the `sbom.observation.updated` event, which holds only facts."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.bus.signing import DIGEST_ALGORITHM, signer_of
from concelier_pipeline.model.backfill import is_backfilled
from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event, with_event_id
from concelier_pipeline.model.observation import Affected, Observation, Range
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.checks.events import event_faults
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import unpack_observation
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import EVENTS, OBSERVATIONS, REVISIONS, SIGNATURES, RevisionRow, SignatureRow

# A longer `version_range` is replaced by a link, so that every event fits a broker's usual limit of 1 MiB.
MOST_RANGE_BYTES = 256 << 10


def _clause(entry: Affected, span: Range) -> str:
    name = entry.purl or entry.package or next(iter(entry.cpes), None) or span.repo or ""
    # Semicolons separate the clauses, so no name may contain a semicolon.
    owner = (f"{name} ({entry.release})" if entry.release else name).replace(";", ",")
    bounds = ", ".join([f"{word} {value}" for event in span.events for word, value in event.items()])
    return f"{owner} {span.type}: {bounds}".lstrip()


def version_range(observation: Observation) -> str:
    """Returns the ranges in the source's own words and versions, each after the name of its package or product."""
    clauses = [_clause(entry, span) for entry in observation.everything().affected for span in entry.ranges]
    return "; ".join(dict.fromkeys(clauses))


def _envelope(tenant: str, revision: RevisionRow, content_hash: str, observation: Observation) -> dict[str, Any]:
    trace = {
        "change": revision.change,
        "revision": revision.number,
        "supersedes": revision.supersedes,
        "content_hash": content_hash,
    }
    if is_backfilled(revision.run_id):
        trace["backfilled"] = True
    ranges = version_range(observation)
    if len(ranges.encode()) > MOST_RANGE_BYTES:
        ranges, trace["version_range_at"] = "", f"/v1/lnm/observations/{revision.observation_id}"
    return {
        "event_type": OBSERVATION_UPDATED,
        "tenant_id": tenant,
        "advisory_ids": list(dict.fromkeys((observation.advisory_id, *observation.aliases))),
        "observation_ids": [revision.observation_id],
        "source": observation.source,
        "version_range": ranges,
        "occurred_at": revision.at,
        "trace": trace,
    }


class ObservationEvents(NamedTuple):
    events: list[Event]
    signatures: list[SignatureRow]

    def shifted(self, by: int) -> "ObservationEvents":
        """Returns a copy with `by` added to each cursor.

        The cursor is not in the envelope, so workers can build events before their log positions are known.
        """
        return ObservationEvents(
            [replace(event, cursor=event.cursor + by) for event in self.events],
            [replace(signature, cursor=signature.cursor + by) for signature in self.signatures],
        )

    def record(self, store: Store) -> None:
        """Stores the events and their signatures. The emit stage releases the events later."""
        store.put(EVENTS[OBSERVATION_UPDATED], self.events)
        store.put(SIGNATURES, self.signatures)


def observation_events(store: Store, settings: Settings, revisions: list[RevisionRow]) -> ObservationEvents:
    made = ObservationEvents([], [])
    # An event is never rewritten, so it is signed here or not at all.
    sign = signer_of(settings) if revisions else None
    wanted = OneOf("id", {revision.observation_id for revision in revisions})
    stored = {row[0]: row[1:] for row in store.select(OBSERVATIONS, ("id", "content_hash", "derived"), wanted)}
    for revision in revisions:
        observation_id = revision.observation_id
        content_hash, derived = stored[observation_id]
        observation = unpack_observation(derived)
        envelope = _envelope(store.tenant, revision, content_hash, observation)
        if sign:
            dsse = sign(envelope)
            digest = sha256_hex(dsse)
            envelope["trace"]["dsse"] = {"alg": DIGEST_ALGORITHM, "id": digest}
            made.signatures.append(SignatureRow(digest, observation_id, revision.cursor, dsse))
        event_id, body = with_event_id(envelope, observation_id)
        made.events.append(
            Event(revision.cursor, event_id, observation_id, observation.source, observation.advisory_id, body)
        )
    return made


def mend_events(run: Run) -> None:
    """Rebuilds each lost or damaged observation event from its revision, which has all the event's facts."""
    store = run.store
    for cursors in cursor_spans(0, load_state(store).revisions):
        if faulty := event_faults(OBSERVATION_UPDATED, store, cursors):
            with store.transaction():
                observation_events(store, run.settings, store.find(REVISIONS, OneOf("cursor", faulty))).record(store)
