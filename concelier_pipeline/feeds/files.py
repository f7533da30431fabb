"""Reads files, folders and archives as a stream of plain files, in a fixed order."""

# Paths are strings here, because this code runs for every record and `pathlib` would double its cost.
# ruff: noqa: PTH112, PTH114, PTH116, PTH118, PTH119, PTH123, PTH208

import io
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from concelier_pipeline.feeds import limits
from concelier_pipeline.feeds.archives import unpack, unreadable
from concelier_pipeline.feeds.selection import UNWALKED, UNWALKED_FOLDERS, Choice, choose, skipped_by_name
from concelier_pipeline.model.coverage import MIRROR_SUMMARY
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.problems import doubtful, harmless, skipped
from concelier_pipeline.model.reading import InputFile

_DEAD_LINK = doubtful("it is a link that leads nowhere, and may have led to advisories")


def iter_files(paths: Sequence[Path]) -> Iterator[InputFile]:
    """Yields the files under the paths, and never raises. Each path gives at least one file, so none is overlooked."""
    for path in map(os.fspath, paths):
        root, file = path_text(path), None
        for file in _walk(path) if os.path.isdir(path) else _read(path, Choice.READ):
            yield replace(file, root=root)
        if not file:
            yield InputFile(root, problem=harmless("it holds no files"), root=root)


def with_mirror_summaries(paths: Sequence[Path]) -> list[Path]:
    """Returns the paths, plus the summary file of each mirror that a path lies in, as `mirror/PyPI/all.zip` does."""
    folders = {folder for path in paths for folder in path.parents[:3]}
    return [*paths, *sorted(filter(os.path.isfile, (folder / MIRROR_SUMMARY for folder in folders)))]


def _walk(root: str) -> Iterator[InputFile]:
    # Links are followed, but no folder is entered twice.
    entered: set[tuple[int, int]] = set()
    folders = [root]
    while folders:
        folder = folders.pop()
        if os.path.basename(folder) in UNWALKED_FOLDERS:
            yield InputFile(path_text(folder), problem=UNWALKED)
            continue
        try:
            status = os.stat(folder)
            names = [] if (status.st_dev, status.st_ino) in entered else sorted(os.listdir(folder))
        except OSError as error:
            yield unreadable(path_text(folder), error)
            continue
        entered.add((status.st_dev, status.st_ino))
        inner: list[str] = []
        for name in names:
            yield from _visit(os.path.join(folder, name), inner)
        folders += reversed(inner)


def _visit(path: str, folders: list[str]) -> Iterable[InputFile]:
    choice = choose(path)
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        if choice is Choice.READ or not os.path.islink(path):
            return [unreadable(path_text(path), error)]
        # Whatever its name, a dead link may have led to a folder, for example on a disk that is not mounted.
        by_name = skipped_by_name(path)
        return [InputFile(path_text(path), problem=by_name if by_name.kind == "harmless" else _DEAD_LINK)]
    if stat.S_ISDIR(mode):
        folders.append(path)
        return []
    if choice is Choice.SKIP:
        return [InputFile(path_text(path), problem=skipped_by_name(path))]
    # Opening a pipe would wait for ever.
    return (
        _read(path, choice)
        if stat.S_ISREG(mode)
        else [InputFile(path_text(path), problem=skipped("it is no plain file"))]
    )


def _read(path: str, choice: Choice) -> Iterator[InputFile]:
    name = path_text(path)
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                yield from unpack(name, file, status.st_size, choice)
                return
            with limits.spooled(file, limits.MAX_FILE_SIZE) as copy:
                size = copy.seek(0, io.SEEK_END)
                copy.seek(0)
                yield from unpack(name, copy, size, choice)
    except (OSError, ValueError) as error:
        yield unreadable(name, error)
