"""The answers' shapes, for the OpenAPI document. The answers themselves are cut from stored bytes."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType, field

from concelier_pipeline.model.linkset import Claim, Conflict, Member, Normalized, Place, Provenance, Relationship
from concelier_pipeline.model.observation import Affected, Format, Severity, Status


class Shape(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _Linkset(Shape, kw_only=True):
    tenant_id: str
    advisory_id: str
    source: str
    observations: list[str]
    normalized: Normalized
    provenance: Provenance
    built_by_job_id: str
    created_at: str
    conflicts: list[Conflict] | UnsetType = UNSET
    members: list[Member] | UnsetType = UNSET
    claims: list[Claim] | UnsetType = UNSET
    precedence: list[Place] | UnsetType = UNSET
    relationships: list[Relationship] | UnsetType = UNSET
    covers: list[str] | UnsetType = UNSET


class CachedLinkset(_Linkset, kw_only=True):
    """The fields that are not required come with `includeObservations`, but for `conflicts`."""

    cached: bool
    title: str | UnsetType | None = UNSET
    aliases: list[str] | UnsetType = UNSET
    known_exploited: bool | UnsetType = UNSET


class ListedLinkset(_Linkset, kw_only=True):
    title: str | None
    aliases: list[str]
    known_exploited: bool
    published_at: str | None
    modified_at: str | None
    severity: float | None


class PagedLinksets(Shape):
    items: list[ListedLinkset]
    page: int
    page_size: int
    total: int
    # Given while a run has published some of its changes, and not yet all.
    publishing: bool | UnsetType = UNSET


class ObservedSeverity(Severity, frozen=True):
    cve: str | UnsetType = UNSET


class ObservedAffected(Affected, frozen=True):
    cve: str | UnsetType = UNSET


class Arrival(Shape, rename={"source_artifact_sha": "sourceArtifactSha"}):
    source: str
    fetch_time: str
    collector: str
    source_artifact_sha: str


class ObservationWithRecord(Shape, kw_only=True):
    id: str = field(name="_id")
    tenant_id: str
    source: str
    advisory_id: str
    format: Format
    status: Status
    title: str | None
    aliases: list[str]
    cve_tags: list[str]
    published_at: str | None
    modified_at: str | None
    withdrawn_at: str | None
    ingested_at: str
    confidence: float
    severities: list[ObservedSeverity]
    affected: list[ObservedAffected]
    references: list[str]
    relationships: list[Relationship]
    provenance: Arrival
    warnings: list[str]
    upstream: dict[str, Any]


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
