"""Turns Python callers' arguments into lists, paths and SBOMs, and turns results into plain dicts and lists."""

import warnings
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from concelier_pipeline.formats.sbom import Sbom, read_sbom_file
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.match.report import StaleFeed

Files = Path | str | Iterable[Path | str]


def purls_and_sboms(purls: str | Iterable[str], sbom: Path | str | None) -> tuple[list[str], list[Sbom]]:
    if isinstance(purls, Path):
        raise UsageError("give an SBOM by name, as in match(sbom=path)")
    asked = as_list(purls)
    if wrong := [purl for purl in asked if not isinstance(purl, str)]:
        raise UsageError(f"{wrong[0]!r} is no purl; drop missing values first")
    return asked, [] if sbom is None else [read_sbom_file(Path(sbom).expanduser())]


def as_list(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def as_paths(given: Files) -> list[Path]:
    return [Path(file).expanduser() for file in ([given] if isinstance(given, Path | str) else given)]


def as_plain(value: object) -> Any:
    return msgspec.json.decode(canonical_json(value))


def warn_of_gaps(notices: Iterable[str], stale_feeds: Iterable[StaleFeed]) -> None:
    for notice in (*notices, *(f"The feed {feed.name} is past its age limit." for feed in stale_feeds)):
        warnings.warn(notice, stacklevel=3)


def as_time_text(given: str | date | None) -> str | None:
    return given.isoformat() if isinstance(given, date) else given
