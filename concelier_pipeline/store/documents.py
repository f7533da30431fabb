"""Rows as the JSON documents that users see. `model/documents.py` has their shapes."""

from typing import Any

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import asdict, fields

from concelier_pipeline.model.documents import (
    ObservationDocument,
    ObservationExtras,
    ObservationProvenance,
    ObservedAffected,
    ObservedExploitation,
    ObservedFlaw,
    ObservedLink,
    ObservedSeverity,
    ObservedWeakness,
    Stamps,
)
from concelier_pipeline.model.linkset import Linkset, Relationship
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.shapes import shown_fields
from concelier_pipeline.store.packing import decompress, unpack_observation
from concelier_pipeline.store.tables import LinksetRow, ObservationRow

_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode
_UNSTORED_DEFAULTS = {field.encode_name: field.default for field in fields(Linkset) if not field.required}


def linkset_document(tenant: str, row: LinksetRow) -> dict[str, Any]:
    """The linkset with its stamps. Its own values stay encoded, ready for `canonical_json`."""
    stamps = Stamps(tenant_id=tenant, built_by_job_id=row.built_by, created_at=row.created_at)
    return {**_UNSTORED_DEFAULTS, **_split_keys(decompress(row.body)), **msgspec.to_builtins(stamps)}


def observation_document(
    tenant: str, row: ObservationRow, policy: Policy, most_affected: int | None = None
) -> dict[str, Any]:
    """If it would list more than `most_affected` products, all flaws together, it has no `affected`."""
    observation = unpack_observation(row.derived)
    parts = [(UNSET, observation.general), *((cve or UNSET, part) for cve, part in sorted(observation.by_cve.items()))]
    fits = most_affected is None or sum(len(part.affected) for _, part in parts) <= most_affected
    extras = ObservationExtras(
        id=row.id,
        tenant_id=tenant,
        ingested_at=row.ingested_at,
        confidence=policy.confidence_of(row.source, observation.confidence),
        severities=[ObservedSeverity(**asdict(one), cve=cve) for cve, part in parts for one in part.severities],
        affected=[ObservedAffected(**asdict(one), cve=cve) for cve, part in parts if fits for one in part.affected],
        references=list(dict.fromkeys(url for _, part in parts for url in part.references)),
        links=[ObservedLink(**asdict(one), cve=cve) for cve, part in parts for one in part.all_links()],
        weaknesses=[ObservedWeakness(**asdict(one), cve=cve) for cve, part in parts for one in part.weaknesses],
        exploitation=[ObservedExploitation(**asdict(one), cve=cve) for cve, part in parts for one in part.exploitation],
        flaws=[ObservedFlaw(cve or None, part.title, part.description) for cve, part in parts[1:]],
        relationships=[
            Relationship(kind, row.advisory_id, target)
            for kind, targets in (("upstream", observation.upstream), ("related", observation.related))
            for target in targets
        ],
        provenance=ObservationProvenance(
            source=row.source,
            fetch_time=observation.fetch_time or row.ingested_at,
            collector=observation.collector or row.feed,
            source_artifact_sha=row.content_hash,
        ),
        warnings=observation.warnings,
    )
    values = {field.name: getattr(observation, field.name) for field in shown_fields(Observation)}
    document = dict(msgspec.to_builtins(ObservationDocument(**values, **asdict(extras))))
    if not fits:
        del document["affected"]
    return document
