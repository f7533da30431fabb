"""The answers' shapes, for the OpenAPI document. The answers themselves are cut from stored bytes."""

from typing import Annotated, Any

from msgspec import UNSET, Struct, UnsetType

from concelier_pipeline.model.documents import NOT_CACHED, LinksetDocument, ObservationDocument, combined
from concelier_pipeline.model.shapes import Time, shown


class Shape(Struct, rename="camel", forbid_unknown_fields=True):
    pass


# A request has to ask for these with `includeObservations`.
MEMBER_FIELDS = ("members", "claims", "precedence", "relationships", "covers")


class _FromCache(Shape):
    cached: Annotated[bool, shown("False if the entry had to be built for this request.")]


class _SortKeys(Shape):
    published_at: Annotated[Time, shown("The earliest of the members' dates.")]
    modified_at: Annotated[Time, shown("The latest of the members' dates.")]
    severity: Annotated[float | None, shown("The highest score.")]


class _Upstream(Shape):
    upstream: Annotated[dict[str, Any], shown("The record as its source published it.")]


CachedLinkset = combined("CachedLinkset", LinksetDocument, _FromCache, optional={*NOT_CACHED, "conflicts"})
ListedLinkset = combined("ListedLinkset", LinksetDocument, _SortKeys, optional={*MEMBER_FIELDS, "conflicts"})
ObservationWithRecord = combined("ObservationWithRecord", ObservationDocument, _Upstream)


class PagedLinksets(Shape):
    items: list[ListedLinkset]  # type: ignore[valid-type]
    page: int
    page_size: int
    total: int
    # Given while a run has published some of its changes, and not yet all.
    publishing: bool | UnsetType = UNSET


class Envelope(Shape):
    payload: str
    payload_type: str
    signatures: list[dict[str, str]]


class Signature(Shape):
    """`cursor` is that of the event that names it."""

    digest: str
    cursor: int
    envelope: Envelope


class Signatures(Shape):
    items: list[Signature]


class LoggedEvent(Shape):
    cursor: int
    event: dict[str, Any]


class EventPage(Shape):
    """Pass `next` as `after` to go on."""

    items: list[LoggedEvent]
    next: int
