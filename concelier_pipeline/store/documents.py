"""Rows as the JSON documents that users see, under the contract's field names."""

from typing import Any

import msgspec
from msgspec import Raw

from concelier_pipeline.model.observation import NO_CVE, Statements
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.store.packing import decompress, unpack_observation
from concelier_pipeline.store.tables import LinksetRow, ObservationRow

_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode


def linkset_document(tenant: str, row: LinksetRow) -> dict[str, Any]:
    """The linkset with its stamps. Its own values stay encoded, ready for `canonical_json`."""
    stamps = {"tenantId": tenant, "createdAt": row.created_at, "builtByJobId": row.built_by}
    return {**_split_keys(decompress(row.body)), **stamps}


def observation_document(tenant: str, row: ObservationRow, policy: Policy) -> dict[str, Any]:
    """A score or package that is about one of several CVEs names it in `cve`."""
    observation = unpack_observation(row.derived)
    parts: list[tuple[dict[str, str], Statements]] = [({}, observation.general)]
    parts += [({} if cve == NO_CVE else {"cve": cve}, part) for cve, part in sorted(observation.by_cve.items())]
    return {
        "_id": row.id,
        "tenantId": tenant,
        "source": row.source,
        "advisoryId": row.advisory_id,
        "format": observation.format,
        "status": observation.status,
        "title": observation.title,
        "aliases": observation.aliases,
        "cveTags": observation.tags,
        "publishedAt": observation.published_at,
        "modifiedAt": observation.modified_at,
        "withdrawnAt": observation.withdrawn_at,
        "ingestedAt": row.ingested_at,
        "confidence": policy.confidence_of(row.source, observation.confidence),
        "severities": [msgspec.to_builtins(one) | about for about, part in parts for one in part.severities],
        "affected": [msgspec.to_builtins(one) | about for about, part in parts for one in part.affected],
        "references": list(dict.fromkeys(url for _, part in parts for url in part.references)),
        "relationships": [
            {"type": kind, "source": row.advisory_id, "target": target}
            for kind, targets in (("upstream", observation.upstream), ("related", observation.related))
            for target in targets
        ],
        "provenance": {
            "source": row.source,
            "fetch_time": observation.fetch_time or row.ingested_at,
            "collector": observation.collector or row.feed,
            "sourceArtifactSha": row.content_hash,
        },
        "warnings": observation.warnings,
    }
