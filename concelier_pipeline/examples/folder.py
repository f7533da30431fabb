"""Writes the folder of examples."""

import json
from pathlib import Path
from typing import Any

from concelier_pipeline.examples.documents import KEV_CATALOGUE, PRODUCTS, revisions, sbom
from concelier_pipeline.examples.repository import write_repository
from concelier_pipeline.model.errors import ConcelierError


def write_examples(folder: Path) -> dict[str, str]:
    """Creates the folder, which must not exist yet. Returns a description of each entry, by the entry's name."""
    try:
        folder.mkdir()
    except FileExistsError:
        raise ConcelierError(
            f"{folder} already exists, so nothing was written. Use an empty folder, or name another: "
            "concelier examples FOLDER"
        ) from None
    history = revisions()
    written = {}
    for database in sorted({revision.database for revision in history}):
        commits = [
            (at, f"{record['id']}.json", _as_json(record)) for source, at, record in history if source == database
        ]
        write_repository(folder / f"{database}.git", commits)
        written[f"{database}.git"] = f"The git history of the database {database}: {len(commits)} commits"
    latest = {revision.record["id"]: revision.record for revision in history}
    (folder / "advisories").mkdir()
    for advisory_id, record in latest.items():
        (folder / "advisories" / f"{advisory_id}.json").write_bytes(_as_json(record))
    written["advisories"] = f"The latest copy of all {len(latest)} records of these databases"
    (folder / "kev.json").write_bytes(_as_json(KEV_CATALOGUE))
    written["kev.json"] = "A catalogue of known exploited flaws"
    for product, version in PRODUCTS:
        name = f"{product}-{version}.cdx.json"
        (folder / name).write_bytes(_as_json(sbom(product, version)))
        written[name] = f"The SBOM of {product} {version}"
    return written


def _as_json(document: dict[str, Any]) -> bytes:
    return f"{json.dumps(document, indent=2)}\n".encode()
