"""Defines the JSON documents that users see, under the contract's field names.

Most fields come from the model's own shapes.
"""

from collections.abc import Collection
from typing import Annotated

from msgspec import UNSET, Struct, UnsetType, defstruct, field

from concelier_pipeline.model.linkset import Linkset, Relationship
from concelier_pipeline.model.observation import Exploitation, Link, Observation, Severity, StatedAffected, Weakness
from concelier_pipeline.model.shapes import RequiredTime, WritesEveryKey, shown, shown_fields

# The fields of a linkset that the contract puts in its cache entry, besides those of the entry's key.
CACHED_FIELDS = ("observations", "normalized", "conflicts", "provenance")

_TenantId = Annotated[str, shown("The tenant, which is also the partition.")]


class ObservedSeverity(Severity, frozen=True):
    # Set if the rating is about one of the record's several CVEs. The classes below use `cve` in the same way.
    cve: str | UnsetType = UNSET


class ObservedAffected(StatedAffected, frozen=True):
    cve: str | UnsetType = UNSET


class ObservedLink(Link, frozen=True):
    cve: str | UnsetType = UNSET


class ObservedWeakness(Weakness, frozen=True):
    cve: str | UnsetType = UNSET


class ObservedExploitation(Exploitation, frozen=True):
    cve: str | UnsetType = UNSET


class ObservedFlaw(WritesEveryKey, frozen=True):
    cve: str | None
    title: str | None
    description: str | None


class ObservationProvenance(Struct, frozen=True, rename={"source_artifact_sha": "sourceArtifactSha"}):
    source: str
    fetch_time: str
    collector: str
    source_artifact_sha: str


class ObservationExtras(WritesEveryKey, frozen=True):
    """Holds the fields that an observation's document has besides the shown fields of `Observation`."""

    id: Annotated[str, shown("Hashed from tenant, source, advisory id and content.")] = field(name="_id")
    tenant_id: _TenantId
    ingested_at: Annotated[RequiredTime, shown("When this content first arrived.")]
    confidence: Annotated[float, shown("From 0 to 1: the record's hint, else its source's setting.")]
    severities: Annotated[list[ObservedSeverity], shown("Scores, vectors and severity words, each with its scorer.")]
    affected: Annotated[list[ObservedAffected], shown("Packages and version ranges, as the source wrote them.")]
    references: Annotated[list[str], shown("The addresses that it cites.")]
    links: Annotated[list[ObservedLink], shown("The same, with their types and authors.")]
    weaknesses: Annotated[list[ObservedWeakness], shown("The CWEs that it names.")]
    exploitation: Annotated[list[ObservedExploitation], shown("Its SSVC decisions and KEV entries.")]
    flaws: Annotated[list[ObservedFlaw], shown("For a CSAF document, each flaw's title and description.")]
    relationships: Annotated[list[Relationship], shown("Upstream and related advisories, which are other flaws.")]
    provenance: Annotated[ObservationProvenance, shown("Source, collector, fetch time and content hash.")]
    warnings: Annotated[tuple[str, ...], shown("The fields that could not be read.")]


class Stamps(WritesEveryKey, frozen=True):
    """Holds the fields that a linkset's document and its cache entry have besides the fields of `Linkset`."""

    tenant_id: _TenantId
    built_by_job_id: Annotated[str, shown("The run that published the linkset.")]
    created_at: Annotated[RequiredTime, shown("When the linkset last changed, or when the cache entry was filled.")]


def combined(
    name: str, *shapes: type[Struct], without: Collection[str] = (), optional: Collection[str] = ()
) -> type[Struct]:
    """Returns a new Struct type that has the shown fields of all the given shapes."""
    kept = [shown_field for shape in shapes for shown_field in shown_fields(shape) if shown_field.name not in without]
    return defstruct(
        name,
        [
            (shown_field.name, shown_field.type | UnsetType, UNSET)
            if shown_field.name in optional
            else (shown_field.name, shown_field.type)
            for shown_field in kept
        ],
        rename={shown_field.name: shown_field.json_name for shown_field in kept},
        kw_only=True,
        forbid_unknown_fields=True,
    )


NOT_CACHED = frozenset(Linkset.__struct_fields__) - {"advisory_id", "source", *CACHED_FIELDS}

ObservationDocument = combined("ObservationDocument", Observation, ObservationExtras)
LinksetDocument = combined("LinksetDocument", Linkset, Stamps)
CacheDocument = combined("CacheDocument", Linkset, Stamps, without=NOT_CACHED)
