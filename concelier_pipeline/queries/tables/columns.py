"""The columns of the tidy tables. Frames, Parquet and CSV all take their names and types from here."""

from typing import Annotated, Any, NamedTuple

# UTC text, as everywhere else. It becomes a timestamp where the format has those.
Time = Annotated[str | None, "time"]
# One of `BANDS`. It becomes an ordered category in a frame.
Band = Annotated[str | None, "band"]
Words = tuple[str, ...]

# One of the classes below, and its instances.
Columns = type[Any]
Line = tuple[Any, ...]


class ObservationLine(NamedTuple):
    observation_id: str
    source: str
    advisory_id: str
    format: str
    status: str
    title: str | None
    aliases: Words
    published_at: Time
    modified_at: Time
    withdrawn_at: Time
    ingested_at: Time
    confidence: float
    feed: str
    content_hash: str
    standing: str
    revision: int | None


class LinksetLine(NamedTuple):
    linkset: str
    source: str
    title: str | None
    known_exploited: bool
    bundle: bool
    members: int
    conflicts: int
    severity: float | None
    published_at: Time
    modified_at: Time


class MemberLine(NamedTuple):
    linkset: str
    observation_id: str
    source: str
    advisory_id: str
    status: str
    bundle: bool
    position: int
    decided_by: str | None
    confidence: float
    band: Band
    published_at: Time
    modified_at: Time


class ScoreLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    bundle: bool
    scorer: str | None
    system: str
    score: float
    band: Band
    vector: str | None


class RangeLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    purl: str | None
    package: str | None
    release: str | None
    type: str
    repo: str | None
    status: str
    start: str | None
    start_kind: str | None
    end: str | None
    end_kind: str | None
    text: str | None


class ConflictLine(NamedTuple):
    linkset: str
    known_exploited: bool
    reason: str
    field: str
    value: str
    source: str
    advisory_id: str
    observation_id: str
    scorer: str | None
    package: str | None
    witness: str | None
    release: str | None
    verdict: str | None


class HistoryLine(NamedTuple):
    at: Time
    run_id: str
    change: str
    advisory_id: str
    source: str | None
    observation_id: str | None
    revision: int | None
    field: str | None
    about: str | None
    before: Words
    after: Words


class UnreadLine(NamedTuple):
    outcome: str
    name: str
    cause: str
    feed: str
    at: Time = None


class MatchLine(NamedTuple):
    purl: str
    verdict: str
    reason: str | None
    linkset: str | None = None
    title: str | None = None
    band: Band = None
    known_exploited: bool = False
    source: str | None = None
    advisory_id: str | None = None
    source_verdict: str | None = None
    fixed: Words = ()
    errata: Words = ()
    conflicts: Words = ()
    cve_status: str | None = None
    upgrade: str | None = None
