"""Turns input files into rows, in worker processes."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain, groupby

from msgspec.structs import replace

from concelier_pipeline.feeds.live.record_files import with_its_record
from concelier_pipeline.formats import epss
from concelier_pipeline.formats.mirror_summary import read_mirror_summary
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.batches import batched, by_size
from concelier_pipeline.model.coverage import MIRROR_SUMMARY
from concelier_pipeline.model.epss import EPSS_FEED, EpssDay
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.problems import EMPTY_FILE, InputProblem
from concelier_pipeline.model.reading import InputFile, Reading
from concelier_pipeline.model.times import latest_sane_date, now
from concelier_pipeline.queries.coverage.databases import contents_of
from concelier_pipeline.stages.observe.read.rows import Arrived, ReadContext, arrival_row, observation_row, problem_row
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.state import FeedRead
from concelier_pipeline.store.tables import (
    OBSERVATIONS,
    PATHS_FEED,
    ArrivalRow,
    ObservationRow,
    ProblemRow,
    UpstreamRow,
)

# All KEV catalogues count as one feed, whichever way they arrive.
KEV_FEED = "kev"

# A KEV catalogue's `edition` is its release date. A catalogue without a date gets this value, which sorts before every
# date.
_UNDATED = "0"
_BATCH_FILES = 1000
_BATCH_BYTES = 4 << 20
_LARGE_FILE = 16 << 20
# A commit rewrites much of each index of hashed ids, so fewer and larger commits cost less.
_BATCHES_A_COMMIT = 4


@dataclass
class ReadResult:
    observations: list[tuple[ObservationRow, UpstreamRow]] = field(default_factory=list)
    arrivals: list[ArrivalRow] = field(default_factory=list)
    # The rejections, and the skipped files that may have taken the place of advisories.
    problems: list[ProblemRow] = field(default_factory=list)
    # The feed, date and completeness of each catalogue.
    catalogues: list[tuple[str, str, bool]] = field(default_factory=list)
    # Each day of EPSS scores, with the name of its file.
    epss_days: list[tuple[str, EpssDay]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The skipped files, without their bytes and each with its cause.
    skipped: list[InputFile] = field(default_factory=list)
    # The folders and archives that the user named, and that held an advisory or a rejected file.
    roots_with_advisories: list[str] = field(default_factory=list)
    # The facts that the files give about their feed's coverage.
    shares: list[FeedRead] = field(default_factory=list)
    # For a repository: the catalogues that lack some of their entries, and a line about each broken version of a file.
    incomplete: list[str] = field(default_factory=list)
    broken_versions: list[str] = field(default_factory=list)

    def include(self, other: "ReadResult") -> "ReadResult":
        for name, value in vars(other).items():
            vars(self)[name] += value
        return self


def read_all(
    run: Run, context: ReadContext, files: Iterable[InputFile], begun: Sequence[Future[ReadResult]] = ()
) -> Iterator[ReadResult]:
    """Yields the results of reading the files.

    `begun` has the results of the batches that the workers were given earlier.
    """
    task = partial(read_files, context)
    # Reading a file takes several times its size in memory, so large files are read in this process, one at a time.
    groups = groupby(file_batches(files), key=lambda batch: is_large(batch[-1]))
    for large, batches in chain(groups, [(False, iter(()))]):
        if large:
            yield from (task(run.store, batch) for batch in batches)
        else:
            results, begun = in_parallel(run, task, batches, begun), ()
            yield from (reduce(ReadResult.include, reads) for reads in batched(results, _BATCHES_A_COMMIT))


def is_large(file: InputFile) -> bool:
    return len(file.data) > _LARGE_FILE or epss.recognises(file.data)


def file_batches(files: Iterable[InputFile]) -> Iterator[list[InputFile]]:
    return by_size(((file, _share_of_batch(file)) for file in files), _BATCH_BYTES)


def _share_of_batch(file: InputFile) -> int:
    # A part of a large file ends its batch, since about ten batches and their rows are in memory at once.
    if file.part:
        return _BATCH_BYTES
    # A small file counts as at least 1/_BATCH_FILES of a batch, so the limit on bytes also limits the number of files.
    return max(len(file.data), _BATCH_BYTES // _BATCH_FILES)


def read_files(context: ReadContext, store: Store, files: list[InputFile]) -> ReadResult:
    read = ReadResult(names=[file.name for file in files])
    at = context.at or now()
    roots = set()
    # Each step is taken for the whole batch before the next step, which suits the processor's caches.
    readings, records = [], []
    for file in files:
        if base_name(file.name) == MIRROR_SUMMARY:
            read.shares.append(FeedRead(limit=read_mirror_summary(file.data).covered))
        else:
            readings.append((file, read_file(file, context.source)))
    for file, reading in readings:
        for problem in _problems(context, file, reading):
            if problem.is_skip:
                read.skipped.append(InputFile(file.name, problem=problem, root=file.root))
            if problem.blocks_removals or problem.records:
                file_context = context._replace(feed=_feed_of(context, file, reading))
                read.problems.append(problem_row(file_context, file.name, at, problem, _ends_its_file(problem, file)))
        if not reading.skip:
            roots.add(file.root)
            records += _include(read, context, store.tenant, file, at, reading)
    if context.feed != PATHS_FEED:
        broken = any(file.error and file.error != EMPTY_FILE for file in files)
        contents = contents_of(record.observation for _, reading in readings for record in reading.records)
        read.shares.append(FeedRead(broken=broken, contents=contents))
    read.roots_with_advisories = sorted(roots - {""})
    # Records that are stored already need not be sent to the writing process.
    ids = OneOf("id", [row.id for row, _ in records])
    known = {known_id for (known_id,) in store.select(OBSERVATIONS, ["id"], ids, Compare("reader_version", ">", 0))}
    read.observations = [(row, UpstreamRow(row.id, compress(data))) for row, data in records if row.id not in known]
    return read


def _problems(context: ReadContext, file: InputFile, reading: Reading) -> list[InputProblem]:
    problems = [replace(reading.skip, name=file.name)] if reading.skip else reading.rejections
    return (
        [with_its_record(context.feed, file.name, problem) for problem in problems] if context.downloaded else problems
    )


def _ends_its_file(problem: InputProblem, file: InputFile) -> bool:
    """Tells whether the problem is with a last line that has no line end, as in a file that was cut short."""
    return problem.name != file.name and not problem.data.endswith(b"\n") and file.data.endswith(problem.data)


def _feed_of(context: ReadContext, file: InputFile, reading: Reading) -> str:
    """Returns the feed of a file. KEV catalogues and EPSS files have their own feeds, except in a repository."""
    if is_repository(context.feed):
        return context.feed
    if reading.catalogue:
        return f"{KEV_FEED}:{context.source}" if context.source not in (None, KEV_FEED) else KEV_FEED
    return EPSS_FEED if not reading.records and epss.recognises(file.data) else context.feed


def _include(
    read: ReadResult, context: ReadContext, tenant: str, file: InputFile, at: str, reading: Reading
) -> list[tuple[ObservationRow, bytes]]:
    """Adds the file's arrivals and warnings to `read`. Returns each record's row with its upstream bytes."""
    name, feed, edition, latest = file.name, _feed_of(context, file, reading), "", latest_sane_date(at)
    if reading.catalogue and is_repository(feed):
        # Commit order decides between a repository's catalogues, and their dates do not.
        read.incomplete += [] if reading.catalogue.complete else [name]
    elif catalogue := reading.catalogue:
        edition = catalogue.released_at or _UNDATED
        read.catalogues.append((feed, edition, catalogue.complete))
        if edition > latest:
            read.warnings.append(_misdated(name, edition))
    arrived = Arrived(at, feed, name, context.run_id)
    records = []
    for record in reading.records:
        row = observation_row(tenant, record, arrived)
        records.append((row, record.upstream))
        read.arrivals.append(arrival_row(context.intake, row, feed, edition, name, record.own_source))
        if row.modified_at and row.modified_at > latest:
            read.warnings.append(_misdated(row.advisory_id, row.modified_at))
        read.warnings += [f"{row.advisory_id}: {warning}" for warning in record.observation.warnings]
    if reading.epss:
        read.epss_days.append((name, reading.epss))
    return records


def _misdated(name: str, date: str) -> str:
    return f"{name}: its date, {date[:10]}, is in the future, so it will yield to any copy with a sane one"
