"""The envelope of `sbom.observation.updated`: facts only."""

from functools import cached_property
from typing import Any

from concelier_pipeline.bus.signing import DIGEST_ALGORITHM, Sign, signer_of
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event, sealed
from concelier_pipeline.model.observation import Observation, Range
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import unpack_observation
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import EVENTS, OBSERVATIONS, SIGNATURES, RevisionRow, SignatureRow

# So that every event fits a broker's usual limit of 1 MiB.
MOST_RANGE_BYTES = 256 << 10


def _clause(span: Range) -> str:
    return f"{span.type}: " + ", ".join(f"{word} {value}" for event in span.events for word, value in event.items())


def version_range(observation: Observation) -> str:
    """The ranges in the source's own words and versions. Packages stay out, so a repeated range stands once."""
    clauses = (_clause(span) for entry in observation.everything().affected for span in entry.ranges)
    return "; ".join(dict.fromkeys(clauses))


def _envelope(tenant: str, revision: RevisionRow, content_hash: str, said: Observation) -> dict[str, Any]:
    trace = {
        "change": revision.change,
        "revision": revision.number,
        "supersedes": revision.supersedes,
        "content_hash": content_hash,
    }
    ranges = version_range(said)
    if len(ranges.encode()) > MOST_RANGE_BYTES:
        ranges, trace["version_range_at"] = "", f"/v1/lnm/observations/{revision.observation_id}"
    return {
        "event_type": OBSERVATION_UPDATED,
        "tenant_id": tenant,
        "advisory_ids": list(dict.fromkeys((said.advisory_id, *said.aliases))),
        "observation_ids": [revision.observation_id],
        "source": said.source,
        "version_range": ranges,
        "occurred_at": revision.at,
        "trace": trace,
    }


class Announcer:
    def __init__(self, run: Run) -> None:
        self._store = run.store
        self._settings = run.settings

    @cached_property
    def _sign(self) -> Sign | None:
        # An event is never rewritten, so it is signed here or not at all.
        return signer_of(self._settings)

    def record(self, revisions: list[RevisionRow]) -> None:
        """Adds each revision's event to the log, where it waits to be released."""
        store = self._store
        wanted = OneOf("id", {revision.observation_id for revision in revisions})
        stored = {row[0]: row[1:] for row in store.select(OBSERVATIONS, ("id", "content_hash", "derived"), wanted)}
        events, signatures = [], []
        for revision in revisions:
            content_hash, derived = stored[revision.observation_id]
            said = unpack_observation(derived)
            envelope = _envelope(store.tenant, revision, content_hash, said)
            if self._sign:
                dsse = self._sign(envelope)
                digest = sha256_hex(dsse)
                envelope["trace"]["dsse"] = {"alg": DIGEST_ALGORITHM, "id": digest}
                signatures.append(SignatureRow(digest, revision.observation_id, revision.cursor, dsse))
            event_id, body = sealed(envelope, revision.observation_id)
            events.append(
                Event(revision.cursor, event_id, revision.observation_id, said.source, said.advisory_id, body)
            )
        store.put(EVENTS[OBSERVATION_UPDATED], events)
        if signatures:
            store.put(SIGNATURES, signatures)
