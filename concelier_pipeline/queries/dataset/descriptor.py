"""Writes the `datapackage.json` of a data set, as version 1 of the Frictionless Data Package standard defines it."""

import hashlib
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import read_metadata

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.licences import credit_for
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.shapes import is_band
from concelier_pipeline.queries.dataset.public_catalog import PublicCatalog
from concelier_pipeline.queries.dataset.selection import Selection
from concelier_pipeline.queries.repositories import repositories_at
from concelier_pipeline.queries.tables.columns import Columns
from concelier_pipeline.queries.tables.frames import arrow_schema
from concelier_pipeline.snapshot.epss import epss_day

DATASET_NAME = "concelier-advisories"

_FIELD_TYPES = {
    pa.string(): "string",
    pa.bool_(): "boolean",
    pa.int64(): "integer",
    pa.float64(): "number",
    # Frictionless's own validator reads a Parquet list as a NumPy array, which it does not accept as an `array`.
    pa.list_(pa.string()): "any",
    pa.timestamp("us", tz="UTC"): "datetime",
}
_OPEN_LICENCE = re.compile(r"\b(?:CC-BY-(?:SA-)?4\.0|CC0-1\.0|Apache-2\.0|MIT)\b")


def resource_of(name: str, columns: Columns, file: Path) -> dict[str, Any]:
    fields = [
        {"name": field.name, "type": _FIELD_TYPES[field.type]}
        | ({"constraints": {"enum": list(BANDS)}} if is_band(columns[field.name]) else {})
        | ({"description": "A list of texts."} if pa.types.is_list(field.type) else {})
        for field in arrow_schema(columns)
    ]
    with file.open("rb") as data:
        digest = hashlib.file_digest(data, "sha256").hexdigest()
    return {
        "name": name,
        "path": file.name,
        "format": "parquet",
        "mediatype": "application/vnd.apache.parquet",
        "hash": f"sha256:{digest}",
        "rows": read_metadata(file).num_rows,
        # Parquet has a null of its own, so an empty text is no missing value.
        "schema": {"fields": fields, "missingValues": []},
    }


def descriptor_of(catalog: PublicCatalog, selection: Selection, resources: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the descriptor. It names no tenant, and no address, since that may be a path or hold a password."""
    moment, policy, kept = catalog.publication.at, catalog.policy, selection.publishers
    publishers = kept | ({"epss": {"epss"}} if epss_day(catalog) else {})
    sources = [
        {"title": title, "source": source, "terms": terms, "licenses": _licences(terms)}
        for source, names in publishers.items()
        for title, terms in sorted(set(map(credit_for, names)))
    ]
    commits = [
        {
            "repository": feed.partition(":")[2],
            "commit": history.commit,
            "beganAt": history.began_at,
            "lastCommitAt": history.last_commit_at,
            "sources": carried,
        }
        for feed, history in repositories_at(catalog.store, moment).items()
        if (carried := [source for source in history.sources if source in kept])
    ]
    return {
        "profile": "data-package",
        "name": DATASET_NAME,
        "title": f"Linked security advisories as of {moment[:10]}",
        "description": "Each record stays under its publisher's terms, which `sources` lists.",
        "created": moment,
        "moment": moment,
        "digest": catalog.digest,
        "commits": commits,
        "sources": sources,
        "policy": {
            "ranks": {source: rank for source, rank in policy.ranks.items() if source in kept},
            "confidence": {source: value for source, value in policy.confidence.items() if source in kept},
        },
        "madeWith": {"release": version("concelier-pipeline"), "readers": READER_VERSION, "rules": RULES_VERSION},
        "resources": resources,
    }


def _licences(terms: str) -> list[dict[str, str]]:
    """Returns the open licences that the terms name, by their SPDX ids."""
    return [{"name": name, "path": f"https://spdx.org/licenses/{name}.html"} for name in _OPEN_LICENCE.findall(terms)]
