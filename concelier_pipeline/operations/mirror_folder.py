"""Replaces the folder of an OSV mirror as a whole, and never deletes a file that an export did not write."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from concelier_pipeline.model.coverage import MIRROR_SUMMARY
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import make_home, path_text

# OSV-Scanner looks in the first folder up to its release 2.4, and in the second folder from then on.
SCANNER_FOLDERS = ("osv-scanner", "osv-scalibr")
_TOP_FILES = (MIRROR_SUMMARY, "ecosystems.txt", "modified_id.csv", "left-out.csv", "LICENSES.txt")


@contextmanager
def replacing_mirror(folder: Path, home: Path) -> Iterator[Path]:
    """Yields a draft that then takes the folder's place, so that the folder is whole or absent at every moment.

    If an export is killed, the next export deletes what it left behind.
    """
    draft, old = (folder.with_name(f".{folder.name}.{word}") for word in ("draft", "old"))
    with FileLock(make_home(home) / "export.lock"):
        _require_replaceable(folder)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            if folder.exists():
                shutil.copymode(folder, draft)
            yield draft
            # An export can take minutes, and somebody may have saved a file in the folder meanwhile.
            _require_replaceable(folder)
            if folder.exists():
                folder.rename(old)
            draft.rename(folder)
        finally:
            for leftover in (draft, old) if folder.exists() else (draft,):
                shutil.rmtree(leftover, ignore_errors=True)


def _require_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.is_mount() or folder == Path.cwd():
        raise UsageError(f"{folder} cannot be replaced as a whole. Name a new folder, such as one inside it.")
    exported = set(_exported_paths(folder))
    for path in folder.rglob("*"):
        if path.is_symlink() or path.relative_to(folder).as_posix() not in exported:
            raise UsageError(
                f"{folder} holds {path_text(path.relative_to(folder))}, which is no part of an earlier export. "
                "Move it away, or name another folder."
            )


def _exported_paths(folder: Path) -> Iterator[str]:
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
