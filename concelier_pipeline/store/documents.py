"""Turns rows into the JSON documents that users see. `model/documents.py` has the documents' shapes."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType
from msgspec.structs import asdict, astuple, fields

from concelier_pipeline.model.canonical import canonical_json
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
from concelier_pipeline.model.observation import Observation, StatedAffected, Statements
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.shapes import shown_fields
from concelier_pipeline.store.packing import decompress, unpack_observation
from concelier_pipeline.store.tables import LinksetRow, ObservationRow

_PIECE_BYTES = 1 << 20
# An entry's later fields are the reader's interpretation, which documents leave out.
_STATED = StatedAffected.__struct_fields__
_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode
_UNSTORED_DEFAULTS = {field.encode_name: field.default for field in fields(Linkset) if not field.required}


def linkset_document(tenant: str, row: LinksetRow) -> dict[str, Any]:
    """Returns the linkset with its stamps. The linkset's own values stay encoded, ready for `canonical_json`."""
    stamps = Stamps(tenant_id=tenant, built_by_job_id=row.built_by, created_at=row.created_at)
    return {**_UNSTORED_DEFAULTS, **_split_keys(decompress(row.body)), **msgspec.to_builtins(stamps)}


def observation_json(
    tenant: str, row: ObservationRow, policy: Policy, added: Mapping[str, Any] | None = None
) -> Iterator[bytes]:
    """Yields the observation's JSON in pieces, since an erratum repeats its thousands of products for each flaw."""
    observation = unpack_observation(row.derived)
    document = canonical_json({**_without_products(tenant, row, observation, policy), **(added or {})})
    # Only string values come before this key, and a quote in a string is escaped, so the first match is the key.
    before, _, after = document.partition(b'"affected":[]')
    piece, comma = before + b'"affected":[', b""
    for cve, part in _parts(observation):
        if part.affected:
            listed = canonical_json(_products(cve, part))
            piece, comma = piece + comma + listed[1:-1], b","
        if len(piece) > _PIECE_BYTES:
            yield piece
            piece = b""
    yield piece + b"]" + after


def observation_fields(tenant: str, row: ObservationRow, policy: Policy, most_affected: int) -> dict[str, Any]:
    """Returns the observation's fields. `affected` is left out if all flaws together have over `most_affected`."""
    observation = unpack_observation(row.derived)
    document, parts = _without_products(tenant, row, observation, policy), _parts(observation)
    del document["affected"]
    if sum(len(part.affected) for _, part in parts) <= most_affected:
        document["affected"] = [entry for cve, part in parts for entry in _products(cve, part)]
    return document


def _parts(observation: Observation) -> list[tuple[str | UnsetType, Statements]]:
    return [(UNSET, observation.general), *((cve or UNSET, part) for cve, part in sorted(observation.by_cve.items()))]


def _products(cve: str | UnsetType, part: Statements) -> list[ObservedAffected]:
    return [ObservedAffected(**dict(zip(_STATED, astuple(entry), strict=False)), cve=cve) for entry in part.affected]


def _without_products(tenant: str, row: ObservationRow, observation: Observation, policy: Policy) -> dict[str, Any]:
    parts = _parts(observation)
    extras = ObservationExtras(
        id=row.id,
        tenant_id=tenant,
        ingested_at=row.ingested_at,
        confidence=policy.confidence_of(row.source, observation.confidence),
        severities=[ObservedSeverity(**asdict(rating), cve=cve) for cve, part in parts for rating in part.severities],
        affected=[],
        references=list(dict.fromkeys(url for _, part in parts for url in part.references)),
        links=[ObservedLink(**asdict(link), cve=cve) for cve, part in parts for link in part.all_links()],
        weaknesses=[ObservedWeakness(**asdict(cwe), cve=cve) for cve, part in parts for cwe in part.weaknesses],
        exploitation=[
            ObservedExploitation(**asdict(report), cve=cve) for cve, part in parts for report in part.exploitation
        ],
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
    return dict(msgspec.to_builtins(ObservationDocument(**values, **asdict(extras))))
