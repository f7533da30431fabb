from functools import partial
from typing import Any

from msgspec import Raw
from starlette.responses import Response

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.store.documents import observation_document
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import OneOf, Store, get, get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import OBSERVATIONS, SIGNATURES, UPSTREAM, ObservationRow
from concelier_pipeline.web.operations import Call, Operation, Query, encoded_response, json_response
from concelier_pipeline.web.shapes import Envelope, ObservationWithRecord, Signatures


def _row(store: Store, asked: str) -> ObservationRow:
    if row := get_one(store, OBSERVATIONS, asked.lower()):
        return row
    require_restored(store, load_state(store))
    raise NotFoundError(f"no observation has the id {asked[:100]!r}; a linkset lists its own in `observations`")


async def get_observation(call: Call, query: Query) -> Response:
    asked = call.in_path("observationId")
    return json_response(await call.worker.stores.read(call.tenant, partial(_with_record, asked)))


def _with_record(asked: str, store: Store) -> dict[str, Any]:
    row = _row(store, asked)
    record = decompress(get(store, UPSTREAM, [row.id])[row.id].data)
    return observation_document(store.tenant, row, Present(store).policy) | {"upstream": Raw(record)}


async def list_envelopes(call: Call, query: Query) -> Response:
    def read(store: Store) -> list[dict[str, Any]]:
        of_observation = OneOf("observation_id", [_row(store, call.in_path("observationId")).id])
        rows = sorted(store.find(SIGNATURES, of_observation), key=lambda row: row.cursor)
        return [{"digest": row.digest, "cursor": row.cursor, "envelope": Raw(row.envelope)} for row in rows]

    return json_response({"items": await call.worker.stores.read(call.tenant, read)})


async def get_envelope(call: Call, query: Query) -> Response:
    digest = call.in_path("digest")
    row = await call.worker.stores.read(call.tenant, lambda store: get_one(store, SIGNATURES, digest))
    if not row:
        raise NotFoundError(f"no envelope has the digest {digest[:100]!r}; a signed event gives it in trace.dsse.id")
    return encoded_response(row.envelope)


OPERATIONS = (
    Operation(
        "GET",
        "/v1/lnm/observations/{observationId}",
        "One observation, current or not, with its upstream record.",
        get_observation,
        ObservationWithRecord,
    ),
    Operation(
        "GET",
        "/v1/lnm/observations/{observationId}/dsse",
        "An observation's DSSE envelopes. There are none without a signing key.",
        list_envelopes,
        Signatures,
    ),
    Operation("GET", "/v1/lnm/dsse/{digest}", "The DSSE envelope that an event names.", get_envelope, Envelope),
)
