"""Defines the values that pass from feeds to formats, and from formats to the observe stage."""

from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.epss import EpssDay
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.problems import InputProblem, rejected

# The kinds of large file that are split into parts: JSON Lines, a JSON list, or NVD's page or year file.
PartOf = Literal["lines", "list", "page"]


class Part(Struct, frozen=True):
    """Says that an `InputFile` is one piece of a large file, and where the piece lies in that file.

    A file is cut into pieces only if its first entry is an advisory. So in any piece, an entry that is not an advisory
    is a fault.
    """

    of: PartOf
    # The number, in the whole file, of the part's first line or entry.
    first: int


class InputFile(Struct, frozen=True):
    """Holds one file's bytes, or the reason why they could not be read or were not worth reading."""

    # The name that people see: a path, or `archive.zip!member.json`.
    name: str
    data: bytes = b""
    problem: InputProblem | None = None
    # The path that the user gave: this file, or the folder or archive that holds it.
    root: str = ""
    part: Part | None = None

    @property
    def error(self) -> str | None:
        """Returns why the file could not be opened, if it could not."""
        return self.problem.cause if self.problem and not self.problem.is_skip else None

    @property
    def named_by_user(self) -> bool:
        return self.name == self.root


def unopened(name: str, cause: str) -> InputFile:
    """Returns a placeholder for a file whose bytes could not be read."""
    return InputFile(name, problem=rejected(name, cause))


class Record(Struct, frozen=True):
    """Holds one upstream record as canonical JSON, and the observation that was derived from it."""

    upstream: bytes
    observation: Observation
    # If the user set the record's source with `--source`: the source that the record would have had without that
    # option.
    own_source: str = ""


class Catalogue(Struct, frozen=True):
    """Marks a file that is by its nature a complete snapshot, as KEV's is."""

    released_at: str | None
    complete: bool


class Reading(Struct, frozen=True):
    """Holds everything that was read from one file."""

    records: list[Record] = []
    rejections: list[InputProblem] = []
    catalogue: Catalogue | None = None
    epss: EpssDay | None = None
    # The reason why the file was skipped. This is set if all the other fields are empty.
    skip: InputProblem | None = None
