"""Downloads feeds to the home folder. No record reaches the store, and no cursor moves, until `ingest`."""

import secrets
import shutil
from collections.abc import Iterable
from contextlib import closing
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from msgspec.structs import replace

from concelier_pipeline.feeds.git.databases import public_address
from concelier_pipeline.feeds.live.download_folder import MEMORY, DownloadManifest, FeedFolder, size_of
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.feeds.live.spec import FeedSpec
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.progress import lock_with_notice, report_progress
from concelier_pipeline.model.times import format_time, now
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState, named_faults
from concelier_pipeline.queries.problems import held_feeds
from concelier_pipeline.stages.fetch.repositories import fetch_repository, unread_history
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.state import (
    COVERAGE_PREFIX,
    FeedCoverage,
    editing_document,
    load_document,
)

if TYPE_CHECKING:
    from concelier_pipeline.feeds.live.download import Download


class FeedFetched(Report):
    files: int = 0
    bytes: int = 0
    # The new commits of a git repository.
    commits: int = 0
    snapshot: bool = False
    error: str | None = None
    warnings: list[str] = []

    @property
    def outcome(self) -> str:
        has_news = self.files or self.commits
        return "failed" if self.error else "snapshot" if self.snapshot else "fetched" if has_news else "unchanged"


class Fetched(Report):
    feeds: dict[str, FeedFetched] = {}


class _Kind(Protocol):
    def default_base(self, argument: str, /) -> str: ...

    def fetch(self, download: "Download", /) -> None: ...


def base_of(spec: FeedSpec) -> str:
    """Returns the feed's base address. Raises UsageError if none was given and the feed has no default."""
    return spec.base or (public_address if is_repository(spec.name) else _kind(spec).default_base)(spec.argument)


def fetch(run: Run, specs: Iterable[FeedSpec], allow_removals: bool = False) -> Fetched:
    """Fetches each feed. A feed's failure is recorded and reported, and the other feeds are still fetched."""
    report = Fetched()
    for spec in specs:
        report.feeds[spec.name] = fetched = FeedFetched()
        folder = FeedFolder(run.settings.home, run.store.tenant, spec.name)
        try:
            with lock_with_notice(folder.fetching, run.settings.lease_wait_seconds, f"another fetch of {spec.name}"):
                try:
                    (_fetch_commits if is_repository(spec.name) else _fetch_feed)(
                        run, spec, folder, allow_removals, fetched
                    )
                finally:
                    folder.abandon()
        except TimeoutError:
            fetched.error = "another run is still fetching it"
        except (ConcelierError, OSError) as error:
            fetched.error = str(error)
        with editing_document(run.store, FETCH_PREFIX + spec.name, FetchState) as state:
            state.last_attempt, state.last_error = now(), fetched.error
    return report


def _fetch_commits(run: Run, spec: FeedSpec, folder: FeedFolder, allow_removals: bool, fetched: FeedFetched) -> None:
    state, began = load_document(run.store, FETCH_PREFIX + spec.name, FetchState), now()
    history = unread_history(run.store, folder, fetch_repository(spec, folder))
    fetched.commits, fetched.warnings = len(history.commits), list(filter(None, [history.notice]))
    folder.begin(state.cursor)
    manifest = DownloadManifest(
        fetched_at=began,
        follows=state.downloads,
        cursor=state.cursor,
        files={},
        size=0,
        folder=None,
        snapshot=False,
        # A branch that has gone back brings no news, so the feed must not count as fresh.
        succeeded=not history.is_behind,
        allow_removals=allow_removals,
        unfetched=[],
        tip=history.tip,
    )
    folder.offer(manifest)


def _fetch_feed(run: Run, spec: FeedSpec, folder: FeedFolder, allow_removals: bool, fetched: FeedFetched) -> None:
    state = load_document(run.store, FETCH_PREFIX + spec.name, FetchState)
    download = _begin(run, spec, folder, state, allow_removals)
    with closing(download.client):
        try:
            _kind(spec).fetch(download)
        except FeedError as error:
            fetched.error = str(error)
        # An unexpected answer can raise any error in a feed's module, and the other feeds must still be fetched.
        except Exception as error:
            fetched.error = f"{type(error).__name__}: {download.address.quoted(error)}"
    if download.lost and not fetched.error:
        fetched.error = (
            f"{download.lost[0]}. This listing was there before, so nothing is removed. "
            "If it is gone for good, run again with --allow-removals."
        )
    # A plain outage is left to the feed's age limit. But if the feed listed new records before the fetch failed,
    # the tenant is known to lack records, and that is stored as a problem.
    lacks_news = fetched.error and download.has_news and (download.advanced or not download.is_new)
    if download.advanced or lacks_news:
        fetched.files, fetched.snapshot, fetched.warnings = len(download.files), download.snapshot, download.warnings
        fetched.warnings += [
            f"set aside: {fault}" for fault in named_faults({file.name: file.cause for file in download.unfetched})
        ]
        if lacks_news:
            cause = f"it lists new or changed records, but the fetch failed: {fetched.error}"
            download.unfetched.append(InputProblem("unfetched", cause, spec.name))
        cursor = replace(download.cursor, memory=f"{MEMORY}-{secrets.token_hex(4)}")
        if not download.advanced:
            # Only the problem is stored, and the next fetch starts where this one did.
            cursor = state.cursor
            shutil.rmtree(download.memory)
        fetched.bytes = size_of(folder.draft, download.files)
        manifest = DownloadManifest(
            fetched_at=format_time(download.began),
            follows=state.downloads,
            cursor=cursor,
            files=download.files,
            size=fetched.bytes,
            folder=download.folder,
            snapshot=download.snapshot,
            succeeded=not fetched.error,
            allow_removals=allow_removals,
            left_out=download.left_out,
            unfetched=download.unfetched,
            from_start=download.from_start and download.advanced,
            mirror=download.mirror,
        )
        folder.offer(manifest)


def _begin(run: Run, spec: FeedSpec, folder: FeedFolder, state: FetchState, allow_removals: bool) -> "Download":
    # These modules import httpx and stamina, so they are loaded only when a feed is fetched.
    from concelier_pipeline.feeds.live.address import FeedAddress
    from concelier_pipeline.feeds.live.client import Client
    from concelier_pipeline.feeds.live.download import Download

    def progress(work: str, done: int, total: int | None) -> None:
        report_progress(f"Fetching {spec.name}: {work}", done, total)

    progress("asking", 0, None)
    key = (run.settings.nvd_api_key or "").strip()
    address = FeedAddress(base_of(spec), key)
    must_start_over = load_document(run.store, COVERAGE_PREFIX + spec.name, FeedCoverage).must_start_over
    continues = state.cursor.address == address.digest and not must_start_over
    cursor = state.cursor if continues else state.cursor.rewound(address.digest)
    folder.begin(cursor)
    held = spec.name in held_feeds(run.store)
    client, is_new = Client(address, progress), not (state.downloads or state.last_success)
    return Download(spec.argument, address, client, folder.draft, cursor, progress, held, allow_removals, key, is_new)


def _kind(spec: FeedSpec) -> _Kind:
    return cast(_Kind, import_module(f"concelier_pipeline.feeds.live.{spec.kind}"))
