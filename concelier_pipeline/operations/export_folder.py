"""Replaces the folder of an export as a whole, and never deletes a file that an export did not write."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import make_home, path_text

# Returns the paths that an earlier export wrote in a folder, relative to that folder.
ExportedPaths = Callable[[Path], Iterable[str]]


@contextmanager
def replacing_folder(folder: Path, home: Path, exported_paths: ExportedPaths) -> Iterator[Path]:
    """Yields a draft that then takes the folder's place, so that the folder is whole or absent at every moment.

    If an export is killed, the next export deletes what it left behind.
    """
    draft, old = (folder.with_name(f".{folder.name}.{word}") for word in ("draft", "old"))
    with FileLock(make_home(home) / "export.lock"):
        _require_replaceable(folder, exported_paths)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            if folder.exists():
                shutil.copymode(folder, draft)
            yield draft
            # An export can take minutes, and somebody may have saved a file in the folder meanwhile.
            _require_replaceable(folder, exported_paths)
            if folder.exists():
                folder.rename(old)
            draft.rename(folder)
        finally:
            for leftover in (draft, old) if folder.exists() else (draft,):
                shutil.rmtree(leftover, ignore_errors=True)


def _require_replaceable(folder: Path, exported_paths: ExportedPaths) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.is_mount() or folder == Path.cwd():
        raise UsageError(f"{folder} cannot be replaced as a whole. Name a new folder, such as one inside it.")
    exported = set(exported_paths(folder))
    for path in folder.rglob("*"):
        if path.is_symlink() or path.relative_to(folder).as_posix() not in exported:
            raise UsageError(
                f"{folder} holds {path_text(path.relative_to(folder))}, which is no part of an earlier export. "
                "Move it away, or name another folder."
            )
