"""Tells which files of a folder belong to an earlier export of an OSV mirror."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from concelier_pipeline.model.coverage import MIRROR_SUMMARY

# OSV-Scanner looks in the first folder up to its release 2.4, and in the second folder from then on.
SCANNER_FOLDERS = ("osv-scanner", "osv-scalibr")
_TOP_FILES = (MIRROR_SUMMARY, "ecosystems.txt", "modified_id.csv", "left-out.csv", "LICENSES.txt")


def mirror_paths(folder: Path) -> Iterator[str]:
    """Yields the files and folders that an earlier export wrote, as its own listings name them."""
    if not (folder / MIRROR_SUMMARY).is_file():
        return
    yield from (*_TOP_FILES, *SCANNER_FOLDERS)
    for ecosystem in _lines(folder / "ecosystems.txt"):
        for parent in (ecosystem, *(f"{scanner}/{ecosystem}" for scanner in SCANNER_FOLDERS)):
            yield from (parent, f"{parent}/all.zip")
        yield f"{ecosystem}/modified_id.csv"
    yield from (f"{line.partition(',')[2]}.json" for line in _lines(folder / "modified_id.csv"))


def _lines(listing: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return listing.read_text(errors="replace").splitlines()
    return []
