"""Splits a large ingest into shards, which different machines read into one intake.

No current copy is chosen until all shards are read.
"""

import zlib
from collections.abc import Iterator
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.live.download_folder import feed_folders
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.stages.observe.choose.current_copies import finish_intake
from concelier_pipeline.stages.observe.ingest import Request, ingest, note_snapshot
from concelier_pipeline.stages.observe.read.intake import begin_intake, read_delivery, seal_intake
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.state import Intake, load_state

# A smaller input is read in less time than other workers need to start.
LARGE_FILES = 5000
LARGE_BYTES = 16 << 20


class Split(NamedTuple):
    request: Request
    intake: Intake
    shards: int
    # The report on finishing the work of earlier runs.
    report: Observed


class Share(NamedTuple):
    """Holds what one shard read."""

    intake: Intake
    report: Observed
    # A hash of the whole input, as this shard's machine saw it.
    seen: str


def split(run: Run, request: Request) -> Split | None:
    """Opens an intake for the shards, unless the input is best read whole."""
    if run.settings.workers == 1 or not _is_large(request.checked()):
        return None
    with run.lease():
        # Waiting downloads belong in the same intake, and only the holder of the lease may read them.
        if any(folder.take() for folder in feed_folders(run.settings.home, run.store.tenant)):
            return None
        report = observe(run, replay=request.replay, dismiss=request.dismiss, mistakes=request.take_back)
        return Split(request, begin_intake(run, request.allow_removals), run.settings.workers, report)


def _is_large(request: Request) -> bool:
    sizes = accumulate(len(file.data) for file in iter_files(request.paths))
    return any(count > LARGE_FILES or (count > 1 and size > LARGE_BYTES) for count, size in enumerate(sizes, 1))


def read_shard(run: Run, plan: Split, number: int) -> Share:
    """Reads one shard's files.

    Every shard unpacks all the input, which is cheap, but parses only its own files. So even one archive is split.
    """
    request, report, seen = plan.request.checked(), Observed(), sha256()
    intake = Intake(plan.intake.id, plan.intake.run_id, plan.intake.began_at)

    def own_files() -> Iterator[InputFile]:
        for file in request.files():
            seen.update(ascii((file.name, file.error, len(file.data), zlib.crc32(file.data))).encode())
            if zlib.crc32(ascii(file.name).encode()) % plan.shards == number:
                yield file

    read_delivery(run, intake, request.delivery(own_files()), report)
    return Share(intake, report, seen.hexdigest())


def gather(run: Run, plan: Split, shares: list[Share]) -> Observed:
    """Seals what the shards read, and chooses each record's current copy. It is safe to call twice."""
    # If the shard that owns a file did not see it, the file would look as if it had been removed.
    if len(shares) != plan.shards or len({share.seen for share in shares}) != 1:
        raise ConcelierError(
            "the workers did not all see the same input, so none of it was applied. "
            "It must be at the same path on every host, and must not change during the run."
        )
    with run.lease():
        intake = load_state(run.store).intake
        # Another run has discarded the shards' work, or an earlier try at this step has finished it.
        if not intake or any(share.intake.id != intake.id for share in shares):
            return ingest(run, plan.request)
        report = plan.report
        for share in shares:
            _add_report(report, share.report)
        if not intake.sealed:
            for share in shares:
                intake.include_shard(share.intake)
            seal_intake(run, intake, report)
        finish_intake(run, report)
        note_snapshot(run, plan.request)
    return report


def _add_report(total: Observed, read: Observed) -> None:
    total.read += read.read
    total.skipped += read.skipped
    total.rejected += read.rejected
    total.warned += read.warned
    keep_examples(total.rejections, read.rejections)
    keep_examples(total.warnings, read.warnings)
    keep_examples(total.skipped_by_name, read.skipped_by_name)
