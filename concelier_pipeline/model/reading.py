"""What passes from feeds to formats, and from formats to the observe stage."""

from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.epss import EpssDay
from concelier_pipeline.model.observation import Observation

EMPTY_FILE = "the file is empty"


class Skip(Struct, frozen=True):
    """Why a file gave no advisory, although nothing is broken in it."""

    cause: str
    # Such as a README or an empty list. Any other file is rejected if the user asked for it by name.
    harmless: bool = False
    # It may stand where advisories should be, as a dead link may. It gets a warning, and a snapshot removes nothing.
    doubtful: bool = False


# JSON Lines, a JSON list, or NVD's page or year file.
PartOf = Literal["lines", "list", "page"]


class Part(Struct, frozen=True):
    """Marks some of the entries of a large file that is known to hold advisories."""

    of: PartOf
    # The number of its first line or entry in that file.
    first: int


class InputFile(Struct, frozen=True):
    """One file's bytes, or the reason why they could not be had, or were not worth reading."""

    # For people: a path, or `archive.zip!member.json`.
    name: str
    data: bytes = b""
    error: str | None = None
    skip: Skip | None = None
    # The path that the user gave: this file, or the folder or archive that holds it.
    root: str = ""
    part: Part | None = None

    @property
    def named_by_user(self) -> bool:
        return self.name == self.root


class Record(Struct, frozen=True):
    """One upstream record as canonical JSON, and what was derived from it."""

    upstream: bytes
    observation: Observation
    # Where its source was overridden, the one that it would have had.
    own_source: str = ""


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
    """All that one file held."""

    records: list[Record] = []
    rejections: list[Rejection] = []
    catalogue: Catalogue | None = None
    epss: EpssDay | None = None
    # Given where it has none of the above.
    skip: Skip | None = None
