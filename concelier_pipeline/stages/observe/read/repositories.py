"""Reads the files that commits changed in a git repository. This runs in worker processes."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from concelier_pipeline.feeds import limits
from concelier_pipeline.feeds.archives import unpack
from concelier_pipeline.feeds.git.history import RepositoryChanges
from concelier_pipeline.feeds.git.mirror import BareCopy, FileVersion
from concelier_pipeline.feeds.selection import choose
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.batches import by_size
from concelier_pipeline.model.problems import doubtful, skipped
from concelier_pipeline.model.reading import InputFile, unopened
from concelier_pipeline.stages.observe.read.files import ReadResult, read_files
from concelier_pipeline.stages.observe.read.rows import ReadContext
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import Store

_BATCH_BYTES = 2 << 20
# A small file counts as this many bytes, so the limit on bytes also limits the number of files.
_LEAST_FILE_BYTES = 4 << 10
_SYMBOLIC_LINK = "120000"


class RepositoryPart(NamedTuple):
    context: ReadContext
    mirror: BareCopy
    # For each file, its versions in commit order.
    files: list[list[FileVersion]]


def parts_to_read(context: ReadContext, changes: RepositoryChanges) -> list[RepositoryPart]:
    """Splits the changes into parts that fit in memory. There is always at least one part."""
    sized = ((versions, _weight([versions])) for versions in changes.versions.values())
    return [RepositoryPart(context, changes.mirror, files) for files in list(by_size(sized, _BATCH_BYTES)) or [[]]]


def read_parts(run: Run, parts: Iterable[RepositoryPart]) -> Iterator[tuple[ReadContext, ReadResult]]:
    """Yields each part's result in order. Workers read ahead, and take several small parts at once."""
    batches = by_size(((part, _weight(part.files)) for part in parts), _BATCH_BYTES)
    for results in in_parallel(run, _read_batch, batches):
        yield from results


def _weight(files: list[list[FileVersion]]) -> int:
    return sum(max(version.size, _LEAST_FILE_BYTES) for versions in files for version in versions)


def _read_batch(store: Store, parts: list[RepositoryPart]) -> list[tuple[ReadContext, ReadResult]]:
    contents: dict[str, bytes] = {}
    for mirror in {part.mirror for part in parts}:
        versions = (version for part in parts if part.mirror == mirror for file in part.files for version in file)
        blobs = list({version.blob for version in versions if version.is_plain and not _is_too_large(version)})
        contents.update(zip(blobs, mirror.contents(blobs), strict=True))
    return [(part.context, _read_part(store, part, contents)) for part in parts]


def _read_part(store: Store, part: RepositoryPart, contents: dict[str, bytes]) -> ReadResult:
    """Reads each file's last version. If that is broken, the last sound version before it is read too."""
    feed = part.context.feed
    files, deleted, broken, commit_of = list[InputFile](), [], [], {}
    for *earlier, last in part.files:
        name = file_name(feed, last.path)
        sound: list[InputFile] = []
        for version in earlier:
            opened = _opened(name, version, contents)
            faults = _faults(opened)
            broken += [_fault_line(version.commit, *fault) for fault in faults]
            sound = sound if faults else opened
        opened = _opened(name, last, contents)
        files += [*sound, *opened] if sound and _faults(opened) else opened
        deleted += [name] if last.is_deleted else []
        commit_of[name] = last.commit
    read = read_files(part.context, store, files)
    rejected = (row for row in read.problems if row.kind == "rejected")
    read.broken_versions = broken + [_fault_line(commit_of[file_of(row.file)], row.name, row.cause) for row in rejected]
    read.names += deleted
    return read


def file_name(feed: str, path: str) -> str:
    # In a file's name, `!` leads into an archive and `#` to an entry of a list.
    return f"{feed}/{path.replace('!', '%21').replace('#', '%23')}"


def file_of(origin: str) -> str:
    """Returns the name of the repository's file that holds this file, which may be a member of an archive."""
    return origin.partition("!")[0].partition("#")[0]


def _is_too_large(version: FileVersion) -> bool:
    return version.size > limits.MAX_FILE_SIZE


def _opened(name: str, version: FileVersion, contents: dict[str, bytes]) -> list[InputFile]:
    if version.is_deleted:
        return []
    if version.mode == _SYMBOLIC_LINK:
        return [InputFile(name, problem=skipped("it is a symbolic link"))]
    if not version.is_plain:
        return [InputFile(name, problem=doubtful("it is a git submodule, which is not read and may hold advisories"))]
    if _is_too_large(version):
        return [unopened(name, f"it is larger than {limits.MAX_FILE_SIZE // limits.MIB:,} MiB, which is the limit")]
    return list(unpack(name, io.BytesIO(contents[version.blob]), version.size, choose(version.path)))


def _faults(files: list[InputFile]) -> list[tuple[str, str]]:
    return [(problem.name, problem.cause) for file in files for problem in read_file(file, None).rejections]


def _fault_line(commit: str, name: str, cause: str) -> str:
    return f"{name} in commit {commit[:12]}: {cause}"
