"""Tells which record a bad file or entry in a live feed's download should hold, and how many may be bad."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.problems import InputProblem

# For each kind of feed, the pattern of the archive members that hold one record and are named after that record.
_RECORD_FILES = {
    "osv": re.compile(r"[a-z_]*[A-Z]\w*-.+\.json"),
    "cve": re.compile(r"CVE-[0-9]{4}-[0-9]+\.json"),
    "csaf": re.compile(r".+\.json"),
}
_NVD_ID = re.compile(rb'"id"\s*:\s*"(CVE-[0-9]{4}-[0-9]{4,19})"')
_UNSAFE = re.compile(r"[^a-z0-9+-]+")
# A few bad files do not fail a feed. It fails when more than 5 files are bad and they are over 10% of the feed: for
# example, 11 of 100. It also fails when all files are bad, or more than 2,000.
ALWAYS_TOLERATED, _MOST_BAD_FILES = 5, 2_000


def most_bad_files(files: int) -> int:
    return min(max(ALWAYS_TOLERATED, files // 10), _MOST_BAD_FILES)


def with_its_record(feed: str, file: str, problem: InputProblem) -> InputProblem:
    """Returns the problem with its record's id, if the problem is known to concern just one record.

    Such a problem does not block removals. A record's file that holds no advisory is rejected, and not skipped.
    """
    kind, is_entry = feed.partition(":")[0], problem.name != file
    if is_entry and kind == "nvd" and (found := _NVD_ID.search(problem.data)):
        record = found[1].decode()
        return replace(problem, name=f"{file}#{record}", records=(record,), blocks_removals=False)
    is_record_file = "!" in file and kind in _RECORD_FILES and _RECORD_FILES[kind].fullmatch(base_name(file))
    if is_entry or not is_record_file or problem.data.lstrip().startswith(b"["):
        return problem
    return replace(problem, kind="rejected", records=(record_in_file(file),), blocks_removals=False)


def record_in_file(name: str) -> str:
    """Returns the id of the record that a feed keeps in a file of this name."""
    return base_name(name).removesuffix(".json")


def as_in_file_name(advisory_id: str) -> str:
    """Spells an id as CSAF does in a file's name, so that an id and a file's name can be compared."""
    return _UNSAFE.sub("_", advisory_id.lower())


class UnreadRecords:
    """Tells whether a record is among the records that the given input problems concern."""

    def __init__(self, problems: Iterable[InputProblem]) -> None:
        records = {record for problem in problems for record in problem.records}
        self._ids = {as_in_file_name(record) for record in records if not record.endswith("*")}
        self._prefixes = tuple(as_in_file_name(record[:-1]) for record in records if record.endswith("*"))

    def __bool__(self) -> bool:
        return bool(self._ids or self._prefixes)

    def has(self, advisory_id: str) -> bool:
        spelled = as_in_file_name(advisory_id)
        return spelled in self._ids or spelled.startswith(self._prefixes)
