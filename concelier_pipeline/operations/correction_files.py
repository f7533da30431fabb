"""Writes the changes that a flaw's corrections ask of the sources, as files to send upstream."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from concelier_pipeline.model.files import atomic_write, path_text
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.queries.corrections.upstream import RecordChange, UnchangedRecord, upstream_changes
from concelier_pipeline.snapshot.catalog import Catalog

# A stored record has its keys sorted. The publishers' files have this order, which also keeps a diff easy to read.
_KEY_ORDER = (
    "schema_version", "id", "modified", "published", "withdrawn", "aliases", "upstream", "related", "summary",
    "details", "package", "ecosystem", "name", "purl", "type", "repo", "events", "score", "url", "contact", "severity",
    "ranges", "versions", "affected", "references", "credits", "ecosystem_specific", "database_specific",
)  # fmt: skip


class WrittenChange(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    record: Annotated[str, shown("The file of the corrected record.")]
    diff: Annotated[str, shown("The file of the unified diff.")]


class WrittenChanges(WritesEveryKey, frozen=True):
    advisory_id: str
    changes: list[WrittenChange]
    not_exported: list[UnchangedRecord]
    notices: list[str]


def _in_usual_order(value: object) -> object:
    if isinstance(value, list):
        return list(map(_in_usual_order, value))
    if not isinstance(value, dict):
        return value
    keys = sorted(value, key=lambda key: _KEY_ORDER.index(key) if key in _KEY_ORDER else len(_KEY_ORDER))
    return {key: _in_usual_order(value[key]) for key in keys}


def _lines(record: object) -> list[str]:
    # `splitlines` would also split at the line separators of Unicode, which JSON leaves unescaped.
    return [f"{line}\n" for line in json.dumps(_in_usual_order(record), indent=2, ensure_ascii=False).split("\n")]


def file_name_of(change: RecordChange) -> str:
    return quote(change.advisory_id, safe="")


def diff_of(change: RecordChange) -> str:
    name = f"{file_name_of(change)}.json"
    return "".join(difflib.unified_diff(_lines(change.original), _lines(change.corrected), f"a/{name}", f"b/{name}"))


def _write(folder: Path, changes: list[RecordChange]) -> Iterator[WrittenChange]:
    for change in changes:
        (folder / change.source).mkdir(parents=True, exist_ok=True)
        record, diff = (folder / change.source / f"{file_name_of(change)}.{suffix}" for suffix in ("json", "diff"))
        for path, text in ((record, "".join(_lines(change.corrected))), (diff, diff_of(change))):
            with atomic_write(path) as out:
                out.write(text.encode(errors="backslashreplace"))
        yield WrittenChange(change.source, change.advisory_id, path_text(record), path_text(diff))


def write_upstream_changes(catalog: Catalog, flaw: str, folder: Path) -> WrittenChanges:
    """Writes `SOURCE/ID.json` and `SOURCE/ID.diff` for each wrong record. Other files in the folder are left alone."""
    found = upstream_changes(catalog, flaw)
    return WrittenChanges(found.advisory_id, list(_write(folder, found.changes)), found.not_exported, found.notices)
