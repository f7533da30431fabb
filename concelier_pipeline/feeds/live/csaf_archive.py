"""Fetches the archive of a whole CSAF directory, such as Red Hat's. This saves two requests for each document."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.limits import MAX_INNER_ARCHIVE_SIZE
from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.csaf_documents import Document, release_date, save_checked
from concelier_pipeline.feeds.live.download import Download, published_at
from concelier_pipeline.feeds.live.errors import FileError
from concelier_pipeline.feeds.live.listed import is_older, newest_of
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.times import format_time

# An archive takes a while to pack, and may lack the changes that were made during that time.
_PACKING_TIME = timedelta(hours=6)


def get_archive(download: Download, archive: Document, documents: dict[str, Document]) -> set[str]:
    """Adds the archive to the download, and returns the names of the documents that it provides.

    Members that have been deleted or changed since the archive was packed are left out.
    """
    path = save_checked(download, archive, RequestOptions(max_size=MAX_INNER_ARCHIVE_SIZE))
    released = _release_dates(download, path)
    # A mirror dates the archive by when it was copied, so the newest document tells better how recent the archive is.
    packed_at = newest_of(released.values(), download)
    if path.stat().st_mtime:
        packed_at = min(packed_at, published_at(path))
    settled = format_time(datetime.fromisoformat(packed_at) - _PACKING_TIME) if packed_at else ""
    names = {_year_and_file(name): name for name, document in documents.items() if document.within == archive.within}
    brought = {
        member: name
        for member, date in released.items()
        if date and (name := names.get(_year_and_file(member))) and _is_current(documents[name], max(date, settled))
    }
    download.add(path, archive.link)
    download.left_out[path.name] = sorted(released.keys() - brought.keys())
    return set(brought.values())


def _release_dates(download: Download, archive: Path) -> dict[str, str]:
    """Maps each member of the archive to its release date. The date is empty for a member that cannot be read."""
    dates, root = {}, path_text(str(archive))
    for file in iter_files([archive]):
        if file.name == root:
            raise FileError(file.error or "it is no archive, or an empty one")
        dates[file.name.removeprefix(root)] = release_date(file.data)
        download.progress("documents in the archive", len(dates), None)
    return dates


def _is_current(document: Document, copied_at: str) -> bool:
    with suppress(ValueError):
        return not is_older(copied_at, document.date)
    # A document without a date is not in `changes.csv`, so it has not changed lately.
    return not document.date


def _year_and_file(name: str) -> tuple[str, ...]:
    return tuple(name.removeprefix("!").split("/")[-2:])
