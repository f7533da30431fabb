"""Reads a tenant's inbox. No input is deleted: a stored file moves to `.done`, and a rejected file gets a note."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.selection import Choice, choose, skipped_by_name
from concelier_pipeline.model.files import atomic_write, path_text
from concelier_pipeline.model.reading import InputFile, unopened
from concelier_pipeline.model.text import printable
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.observe.inbox.folder import Drop, inbox_root, is_being_written, ready_drops
from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.tables import DISMISSED, OPEN, PROBLEMS

DONE_FOLDER = ".done"


def read_inbox(run: Run) -> Observed:
    """Reads the files that are ready. A file stays until its records are stored, so a killed run loses nothing."""
    folder = inbox_root(run.settings) / run.store.tenant
    with run.lease():
        began = now()
        drops = ready_drops(run.settings, run.store.tenant)
        refused = {drop.path: file for drop in drops if (file := _unread(drop))}
        readable = [drop.path for drop in drops if drop.path not in refused]
        report = observe(run, [InputBatch(chain(refused.values(), iter_files(readable)))] if drops else [])
        causes = _causes(run.store, began, [drop.path for drop in drops])
        done = folder / DONE_FOLDER / f"{began[:10]}-{run.id}"
        for drop in drops:
            try:
                if drop.path in causes:
                    _leave_note(drop, causes[drop.path])
                else:
                    _move_aside(drop, done / drop.path.relative_to(folder), run.id)
            except OSError as error:
                report.warn([f"{path_text(drop.path)} stays in the inbox: {error.strerror}"])
    return report


def _unread(drop: Drop) -> InputFile | None:
    """Returns the error or skip to record for a file that must not be opened, or None if the file may be read."""
    name = path_text(drop.path)
    # Someone who may drop files must not be able to use a link to read any file that this process can read.
    if not stat.S_ISREG(drop.status.st_mode):
        return unopened(name, "it is not a plain file; links are not followed")
    if choose(drop.path.name) is Choice.SKIP:
        return InputFile(name, problem=skipped_by_name(name), root=name)
    return None


def _containers(name: str) -> Iterator[str]:
    """Yields a file's name and then each archive around it: for example `a.zip!b.json`, then `a.zip`."""
    while name:
        yield name
        name = name.rpartition("!")[0]


def _causes(store: Store, since: str, paths: list[Path]) -> dict[Path, list[str]]:
    by_name = {path_text(path): path for path in paths}
    causes = defaultdict(list)
    fresh = OneOf("open", [OPEN, DISMISSED]), OneOf("kind", ["rejected"]), Compare("at", ">=", since)
    for file, name, cause in store.select(PROBLEMS, ("file", "name", "cause"), *fresh):
        if path := next(filter(None, map(by_name.get, _containers(file))), None):
            causes[path].append(f"{name.removeprefix(path_text(path.parent) + os.sep)}: {cause}")
    return dict(causes)


def _leave_note(drop: Drop, causes: list[str]) -> None:
    # The note will be shown in a terminal, and causes quote upstream text.
    lines = [f"{drop.note_heading}Any other records in it were stored.", "", *map(printable, sorted(causes)), ""]
    with atomic_write(drop.note) as note:
        note.write("\n".join(lines).encode())


def _content_stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Returns the file's inode, size and modification time. The change time is left out, since a rename sets it."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def _move_aside(drop: Drop, target: Path, run_id: str) -> None:
    """Moves a file that was read to `target`. If the file has changed since it was read, it stays for the next run."""
    with suppress(FileNotFoundError):
        if Drop(drop.path, drop.path.lstat()).version != drop.version:
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        drop.path.rename(target)
        if is_being_written(target) or _content_stamp(target.lstat()) != _content_stamp(drop.status):
            # The file changed at the last moment, so it goes back. It gets a new name, as the old one may be taken.
            target.rename(drop.path.with_name(f"{run_id[:8]}-{drop.path.name}"))
        drop.note.unlink()
