"""The shapes of the answers. They only describe: routes build the answers from stored JSON."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from concelier_pipeline.model.documents import NOT_CACHED, LinksetDocument, ObservationDocument, combined
from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.model.shapes import Time, shown


class ResponseShape(Struct, rename="camel", forbid_unknown_fields=True):
    pass


# A request has to ask for these with `includeObservations`.
MEMBER_FIELDS = ("members", "claims", "precedence", "relationships", "covers")


class _FromCache(ResponseShape):
    cached: Annotated[bool, shown("False if the entry had to be built for this request.")]


class _SortKeys(ResponseShape):
    published_at: Annotated[Time, shown("The earliest of the members' dates.")]
    modified_at: Annotated[Time, shown("The latest of the members' dates.")]
    severity: Annotated[float | None, shown("The highest score.")]


class _Upstream(ResponseShape):
    upstream: Annotated[dict[str, Any], shown("The record as its source published it.")]


CachedLinkset = combined("CachedLinkset", LinksetDocument, _FromCache, optional={*NOT_CACHED, "conflicts"})
ListedLinkset = combined("ListedLinkset", LinksetDocument, _SortKeys, optional={*MEMBER_FIELDS, "conflicts"})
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
