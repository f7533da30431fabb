"""What passes from feeds to formats, and from formats to the observe stage."""

from msgspec import Struct

from concelier_pipeline.model.observation import Observation


class InputFile(Struct, frozen=True):
    """One file's bytes, or the reason why they could not be had."""

    # For people: a path, or `archive.zip!member.json`.
    name: str
    data: bytes = b""
    error: str | None = None


class Record(Struct, frozen=True):
    """One upstream record as canonical JSON, and what was derived from it."""

    upstream: bytes
    observation: Observation


class Rejection(Struct, frozen=True):
    """A record or file that could not be read. `data` is what a later replay tries again."""

    name: str
    cause: str
    data: bytes = b""
    # Where the record got far enough to tell.
    source: str | None = None


class Catalogue(Struct, frozen=True):
    """Marks a file that is by its nature a complete snapshot, as KEV's is."""

    released_at: str | None
    complete: bool


class Reading(Struct, frozen=True):
    """All that one file held. With no records, rejections or catalogue it was no advisory file."""

    records: list[Record] = []
    rejections: list[Rejection] = []
    catalogue: Catalogue | None = None
