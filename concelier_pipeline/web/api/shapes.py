"""Describes the responses' shapes for OpenAPI. Routes do not use them, but build the responses from stored JSON."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType
from pydantic.alias_generators import to_snake

from concelier_pipeline.model.curation import StatedCorrection
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.documents import NOT_CACHED, LinksetDocument, ObservationDocument, combined
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.model.shapes import Time, shown
from concelier_pipeline.queries.flaw import Joined
from concelier_pipeline.queries.search.results import MEMBER_FIELDS


class ResponseShape(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _FromCache(ResponseShape):
    cached: Annotated[bool, shown("False if the entry had to be built for this request.")]


class _Listed(ResponseShape):
    published_at: Annotated[Time, shown("The earliest of the members' dates.")]
    modified_at: Annotated[Time, shown("The latest of the members' dates.")]
    severity: Annotated[float | None, shown("To sort by: the highest score, or the lowest of a stated band.")]
    epss: Annotated[Epss | None, shown("The CVE's EPSS score, where the tenant has one.")]
    decisions: Annotated[list[Decision], shown("The tenant's decisions on its conflicts, oldest first.")]
    corrections: Annotated[list[StatedCorrection], shown("The tenant's corrections of its packages, oldest first.")]
    watched_by: Annotated[list[str], shown("For a token: the watched products, if any, that it is a finding of.")]


class _Upstream(ResponseShape):
    upstream: Annotated[dict[str, Any], shown("The record as its source published it.")]
    current_id: Annotated[str | None, shown("The id of the record's current copy. Null if the record was removed.")]


CachedLinkset = combined(
    "CachedLinkset", LinksetDocument, _FromCache, Joined, optional={*NOT_CACHED, *Joined.__struct_fields__, "conflicts"}
)
ListedLinkset = combined(
    "ListedLinkset", LinksetDocument, _Listed, optional={*map(to_snake, MEMBER_FIELDS), "conflicts", "watched_by"}
)
ObservationWithRecord = combined("ObservationWithRecord", ObservationDocument, _Upstream)


class PagedLinksets(ResponseShape):
    items: list[ListedLinkset]  # type: ignore[valid-type]
    page: int
    page_size: int
    total: int
    # Present while a run has published only some of its changes.
    publishing: bool | UnsetType = UNSET


class DsseEnvelope(ResponseShape):
    payload: str
    payload_type: str
    signatures: list[dict[str, str]]


class Signature(ResponseShape):
    """`cursor` is the position of the signed event in the event log."""

    digest: str
    cursor: int
    envelope: DsseEnvelope


class Signatures(ResponseShape):
    items: list[Signature]


class LoggedEvent(ResponseShape):
    cursor: int
    event: Annotated[dict[str, Any], Meta(extra_json_schema={"oneOf": [schema_of(name) for name in EVENT_TYPES]})]


class EventPage(ResponseShape):
    """Pass `next` as `after` to get the next page."""

    items: list[LoggedEvent]
    next: int
