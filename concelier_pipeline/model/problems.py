"""Defines the one type for input that gave no observation. Feeds and readers make it; `status` and the gate read it."""

from typing import Literal

from msgspec import Struct

# harmless:  a file that is plainly no advisory, such as a README or an empty list.
# skipped:   any other file that holds no advisory. It is rejected instead if the user asked for it by name.
# rejected:  a file or a record that could not be read.
# unfetched: a file that a live feed lists, but that could not be downloaded. Each fetch asks for it again.
# held:      a snapshot that was not allowed to remove the records that it lacks.
ProblemKind = Literal["harmless", "skipped", "rejected", "unfetched", "held"]

EMPTY_FILE = "the file is empty"


class InputProblem(Struct, frozen=True):
    """Says what was not read, and why."""

    kind: ProblemKind
    cause: str
    # The file's name, or `file#3` for the file's third entry. For a skipped file, the name is in the `InputFile` that
    # has this problem.
    name: str = ""
    # True if the unread input may hold any number of records, so that a snapshot with this problem must remove none.
    blocks_removals: bool = False
    # The ids of the records in the unread input, if the feed knows them. A snapshot keeps these records, and may remove
    # others. An id may end in `*`: NVD's file for 2020 holds `CVE-2020-*`.
    records: tuple[str, ...] = ()
    # The bytes that a later replay tries again.
    data: bytes = b""
    # The record's source, where the reader got far enough to tell.
    source: str | None = None
    # These two fields are set once the problem is stored.
    feed: str = ""
    at: str | None = None

    @property
    def is_skip(self) -> bool:
        return self.kind in ("harmless", "skipped")


def harmless(cause: str) -> InputProblem:
    return InputProblem("harmless", cause)


def skipped(cause: str) -> InputProblem:
    return InputProblem("skipped", cause)


def doubtful(cause: str) -> InputProblem:
    """Describes a skipped file that may have taken the place of advisories, such as a dead link or a saved error."""
    return InputProblem("skipped", cause, blocks_removals=True)


def emptied_file(name: str, cause: str) -> InputProblem:
    """Describes a skipped file that used to hold an advisory. Its record must not count as removed."""
    return InputProblem("skipped", f"{cause}, and the file held an advisory before", name, blocks_removals=True)


def rejected(name: str, cause: str, data: bytes = b"") -> InputProblem:
    return InputProblem("rejected", cause, name, blocks_removals=True, data=data)


class Clues(Struct, frozen=True, omit_defaults=True):
    """Holds what the name and the bytes of unread input tell about the packages that it may concern."""

    # The ids under which the tenant may hold an earlier copy of the record.
    ids: tuple[str, ...] = ()
    # The index tags of the packages and products that the bytes name.
    tags: tuple[str, ...] = ()
    # True if the input is a single record. A list or an archive that is cut short may have lost any number of records.
    is_one_record: bool = False
    # True if the bytes name at least one package, and do not break off inside a package's name.
    names_its_packages: bool = False
