"""Builds the rows that store a record, its arrival or an input problem."""

import zlib
from typing import NamedTuple

from concelier_pipeline.feeds.live.record_files import as_in_file_name
from concelier_pipeline.formats.files.clues import clues_in
from concelier_pipeline.linking.membership import node_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.ids import fold, observation_id, record_key
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.reading import Record
from concelier_pipeline.packages.distros.errata import flaws_behind
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import search_keys
from concelier_pipeline.snapshot.view import unpack_node
from concelier_pipeline.store.packing import compress, pack, pack_observation
from concelier_pipeline.store.tables import OPEN, PATHS_FEED, ArrivalRow, ObservationRow, ProblemRow


class ReadContext(NamedTuple):
    intake: str
    run_id: str
    feed: str
    # The source that the user gave with `--source`.
    source: str | None
    # True if a live feed downloaded the files. The feed then knows which record each file holds.
    downloaded: bool = False
    # The time at which a repository's files count as arrived. Other input has none, and arrives when it is read.
    at: str = ""


class Arrived(NamedTuple):
    at: str
    feed: str
    origin: str
    run_id: str


def observation_row(tenant: str, record: Record, arrived: Arrived) -> ObservationRow:
    observation = record.observation
    content_hash = sha256_hex(record.upstream)
    row_id = observation_id(tenant, observation.source, observation.advisory_id, content_hash)
    found = {tags.name(fold(name)) for name in (observation.advisory_id, *observation.aliases)}
    targets = *observation.upstream, *observation.related, *flaws_behind(observation)
    found.update(tags.target(fold(name)) for name in targets)
    statements, node = observation.everything(), node_of(row_id, observation)
    found.update(map(tags.cpe, cpe_keys(statements)), map(tags.commit, node.commits), map(tags.target, node.clues))
    found.update(map(tags.package, search_keys(statements.affected)))
    if node.edit:
        found.update([tags.MEMBERSHIP_EDIT], map(tags.edited_id, node.edit.ids))
    return ObservationRow(
        id=row_id,
        source=observation.source,
        advisory_id=observation.advisory_id,
        content_hash=content_hash,
        ingested_at=arrived.at,
        feed=arrived.feed,
        origin=arrived.origin,
        run_id=arrived.run_id,
        reader_version=READER_VERSION,
        status=observation.status,
        modified_at=observation.modified_at,
        node=pack(node),
        derived=pack_observation(observation),
        stub=int(observation.stub),
        tags=tuple(sorted(found)),
    )


def arrival_key(intake: str, record: str, feed: str, edition: str, observation: str) -> str:
    """Returns an arrival's key. A tab sorts before any character of an id, so one record's arrivals are adjacent."""
    return f"{intake}\t{record}\t{feed}\t{edition}\t{observation}"


def arrival_row(
    intake: str, row: ObservationRow, feed: str, edition: str = "", origin: str = "", own_source: str = ""
) -> ArrivalRow:
    record = record_key(row.source, row.advisory_id)
    key = arrival_key(intake, record, feed, edition, row.id)
    # Plain paths need their origin, because a snapshot of a folder takes over what they brought from it. A repository
    # needs it to know which records a later commit to the file removes.
    origin = origin if feed == PATHS_FEED or is_repository(feed) else ""
    if origin:
        key += f"\t{zlib.crc32(origin.encode()):x}"
    node = unpack_node(row.node)
    return ArrivalRow(
        key=key,
        record=record,
        feed=feed,
        edition=edition,
        observation_id=row.id,
        content_hash=row.content_hash,
        status=row.status,
        modified_at=row.modified_at,
        chains=int(not node.cves and len(node.ids) > 1),
        stub=row.stub,
        origin=origin,
        own_source=own_source,
    )


def problem_row(
    context: ReadContext, file: str, at: str, problem: InputProblem, ends_its_file: bool = False
) -> ProblemRow:
    """Builds a problem's row. The same problem with the same bytes always gets the same id, so a dismissal lasts."""
    # An archive's name may contain the date, so a bad record in an archive is identified by the record's own id.
    is_bad_record = problem.kind == "rejected" and problem.records
    identity = as_in_file_name(f"{problem.records[0]}.json") if is_bad_record else f"{context.source}\t{problem.name}"
    return ProblemRow(
        id=sha256_hex(f"{context.feed}\t{identity}\t".encode() + problem.data)[:24],
        file=file,
        name=problem.name,
        cause=problem.cause,
        source=context.source or problem.source,
        feed=context.feed,
        source_override=context.source,
        at=at,
        intake=context.intake,
        open=OPEN,
        data=compress(problem.data),
        kind=problem.kind,
        blocks_removals=int(problem.blocks_removals),
        records="\n".join(problem.records),
        clues=canonical_json(clues_in(problem, ends_its_file)).decode(),
    )
