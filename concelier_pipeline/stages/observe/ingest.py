"""Turns a run's paths and waiting downloads into input for the observe stage."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.feeds.files import iter_files, with_mirror_summaries
from concelier_pipeline.feeds.live.download_folder import DownloadManifest, FeedFolder, feed_folders
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.times import now
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.stages.fetch.repositories import changes_up_to_tip, unread_history
from concelier_pipeline.stages.observe.read.head_start import reading_ahead, take_head_start
from concelier_pipeline.stages.observe.read.intake import InputBatch, new_intake_id, repository_batch
from concelier_pipeline.stages.observe.read.rows import ReadContext
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import write_lease
from concelier_pipeline.store.state import FeedRead, editing_document, load_document
from concelier_pipeline.store.tables import OBSERVATIONS, PATHS_FEED


class Request(NamedTuple):
    paths: tuple[Path, ...] = ()
    source: str | None = None
    # The paths are a complete snapshot of the feed with this name.
    snapshot: str | None = None
    allow_removals: bool = False
    replay: bool = False
    # The names of rejections to dismiss.
    dismiss: tuple[str, ...] = ()
    # The ids of the records, or of the runs, that were read by mistake.
    take_back: tuple[str, ...] = ()

    def checked(self) -> "Request":
        if missing := [str(path) for path in self.paths if not path.exists()]:
            raise UsageError(f"no such file or folder: {', '.join(missing)}")
        if self.source is not None:
            checked_slug(self.source, "source")
        if self.snapshot is not None:
            checked_slug(self.snapshot, "snapshot")
            if self.snapshot == PATHS_FEED or not self.paths:
                raise UsageError(f"a snapshot needs paths, and a name other than {PATHS_FEED!r}")
        return self

    def files(self) -> Iterator[InputFile]:
        paths = [path.absolute() for path in self.paths]
        return iter_files(with_mirror_summaries(paths) if self.snapshot else paths)

    def delivery(self, files: Iterable[InputFile]) -> InputBatch:
        return InputBatch(files, self.snapshot or PATHS_FEED, bool(self.snapshot), self.source)


def starting_to_read(run: Run, request: Request) -> AbstractContextManager[None]:
    """Starts to read a first load. The run's call of `ingest` must happen inside the block.

    Reading skips the records that are stored. So a tenant that has any must wait for the lease, and for its repairs.
    """
    if run.store.select(OBSERVATIONS, ["id"], limit=1):
        return nullcontext()
    context = ReadContext(new_intake_id(), run.id, request.delivery(()).feed, request.source)
    return reading_ahead(run, context, request.files())


def ingest(run: Run, request: Request) -> Observed:
    """Reads the request's paths, and any waiting downloads. A feed's cursor moves once its download is stored."""
    head_start = take_head_start(run)
    files = head_start.remaining_files if head_start else request.files()
    deliveries = [request.delivery(files)._replace(head_start=head_start)] if request.checked().paths else []
    # `run.lease()` would check that the tenant is ready, but `observe` must first repair a damaged state.
    with write_lease(run.store, run.settings.lease_wait_seconds):
        downloads: list[tuple[FeedFolder, DownloadManifest]] = []

        def batches() -> Iterator[InputBatch]:
            downloads.extend(_waiting(run, request))
            yield from deliveries
            for folder, manifest in downloads:
                if not manifest.tip:
                    yield _delivery(folder, manifest)
                    continue
                history = unread_history(run.store, folder, manifest.tip)
                if changes := changes_up_to_tip(run.store, history, request.allow_removals):
                    yield repository_batch(changes)

        report = observe(run, batches(), request.allow_removals, request.replay, request.dismiss, request.take_back)
        for folder, manifest in downloads:
            _move_cursor(run, folder.feed, manifest)
            folder.release(manifest.cursor.memory)
        note_snapshot(run, request)
    return report


def _delivery(folder: FeedFolder, manifest: DownloadManifest) -> InputBatch:
    fetched = FeedRead(
        live=True,
        snapshot=manifest.snapshot,
        finished=manifest.succeeded,
        from_start=manifest.from_start,
        limit=manifest.mirror.covered if manifest.mirror else None,
    )
    files, downloaded = folder.files(manifest), not manifest.folder
    return InputBatch(
        files, folder.feed, manifest.snapshot, downloaded=downloaded, unfetched=manifest.unfetched, fetched=fetched
    )


def note_snapshot(run: Run, request: Request) -> None:
    """Rewinds the live feed that has the snapshot's name, if any. Its cursor no longer tells what the store holds."""
    if request.snapshot:
        with editing_document(run.store, FETCH_PREFIX + request.snapshot, FetchState) as state:
            state.last_success, state.cursor = now(), state.cursor.rewound()


def _waiting(run: Run, request: Request) -> Iterator[tuple[FeedFolder, DownloadManifest]]:
    for folder in feed_folders(run.settings.home, run.store.tenant):
        if not (manifest := folder.take()):
            continue
        state = load_document(run.store, FETCH_PREFIX + folder.feed, FetchState)
        # The download continues from data that this store lacks, because the store was deleted or restored since.
        if manifest.follows > state.downloads:
            folder.release(state.cursor.memory)
        # `--allow-removals` holds only for downloads made with it. An earlier download waits for another run.
        elif manifest.allow_removals or not request.allow_removals:
            yield folder, manifest


def _move_cursor(run: Run, feed: str, manifest: DownloadManifest) -> None:
    with editing_document(run.store, FETCH_PREFIX + feed, FetchState) as state:
        state.cursor = manifest.cursor
        state.downloads += 1
        if manifest.succeeded:
            state.last_success = manifest.fetched_at
