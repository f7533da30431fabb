"""Defines the routes that return an observation, and the DSSE envelopes of its events."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from msgspec import Raw

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.snapshot.stored_records import current_copy, upstream_records
from concelier_pipeline.store.documents import observation_json
from concelier_pipeline.store.protocol import OneOf, Store, get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import OBSERVATIONS, SIGNATURES, ObservationRow
from concelier_pipeline.web.access.route_guards import CurrentTenant
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, returns
from concelier_pipeline.web.api.responses import bytes_response, json_response, pieces_response
from concelier_pipeline.web.api.shapes import DsseEnvelope, ObservationWithRecord, Signatures

ObservationId = Annotated[str, Path(alias="observationId")]

router = APIRouter(responses=TENANT_ERRORS)


@router.get("/v1/lnm/observations/{observationId}", responses=returns(ObservationWithRecord))
async def get_observation(tenant: CurrentTenant, observation_id: ObservationId) -> Response:
    """One observation, current or not, with its upstream record."""

    def read(store: Store) -> Response:
        row = _find_observation(store, observation_id)
        record = upstream_records(store, [row.id])[row.id]
        added = {"upstream": Raw(record), "currentId": current.id if (current := current_copy(store, row)) else None}
        return pieces_response(observation_json(store.tenant, row, Present(store).policy, added))

    return await tenant.read(read)


@router.get("/v1/lnm/observations/{observationId}/dsse", responses=returns(Signatures))
async def list_envelopes(tenant: CurrentTenant, observation_id: ObservationId) -> Response:
    """An observation's DSSE envelopes. There are none without a signing key."""

    def read(store: Store) -> list[dict[str, Any]]:
        of_observation = OneOf("observation_id", [_find_observation(store, observation_id).id])
        rows = sorted(store.find(SIGNATURES, of_observation), key=lambda row: row.cursor)
        return [{"digest": row.digest, "cursor": row.cursor, "envelope": Raw(row.envelope)} for row in rows]

    return json_response({"items": await tenant.read(read)})


@router.get("/v1/lnm/dsse/{digest}", responses=returns(DsseEnvelope))
async def get_envelope(tenant: CurrentTenant, digest: str) -> Response:
    """The DSSE envelope that an event names."""
    row = await tenant.read(lambda store: get_one(store, SIGNATURES, digest))
    if not row:
        raise NotFoundError(
            f"no envelope has the digest {shortened(digest)!r}; a signed event gives it in trace.dsse.id"
        )
    return bytes_response(row.envelope)


def _find_observation(store: Store, observation_id: str) -> ObservationRow:
    if row := get_one(store, OBSERVATIONS, observation_id.lower()):
        return row
    require_restored(store, load_state(store))
    raise NotFoundError(
        f"no observation has the id {shortened(observation_id)!r}; a linkset lists its own in `observations`"
    )
