"""What passes from feeds to formats, and from formats to the observe stage."""

from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.epss import EpssDay
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.problems import InputProblem, rejected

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
    """Stands for a file whose bytes could not be had."""
    return InputFile(name, problem=rejected(name, cause))


class Record(Struct, frozen=True):
    """One upstream record as canonical JSON, and what was derived from it."""

    upstream: bytes
    observation: Observation
    # Where its source was overridden, the one that it would have had.
    own_source: str = ""


class Catalogue(Struct, frozen=True):
    """Marks a file that is by its nature a complete snapshot, as KEV's is."""

    released_at: str | None
    complete: bool


class Reading(Struct, frozen=True):
    """All that one file held."""

    records: list[Record] = []
    rejections: list[InputProblem] = []
    catalogue: Catalogue | None = None
    epss: EpssDay | None = None
    # Given where it has none of the above.
    skip: InputProblem | None = None
