"""Decides which of the files in a folder or an archive are worth reading."""

import re
from enum import Enum, auto

from concelier_pipeline.formats.files.lookalikes import GO_INDEX, PROJECT_FILE
from concelier_pipeline.formats.files.names import (
    ARCHIVE_SUFFIXES,
    DATA_SUFFIXES,
    is_go_index,
    is_project_file,
    plain_name,
)
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.problems import InputProblem, harmless, skipped

UNWALKED_FOLDERS = (".git", ".concelier", "__MACOSX")

_READ_SUFFIXES = (*DATA_SUFFIXES, *ARCHIVE_SUFFIXES)
UNWALKED = harmless("folders of this name are not read")
_JSON_RECORDS = re.compile(r'\s*(\[\s*)?\{\s*"')
_IN_UNWALKED = re.compile(rf"(?:^|[/\\])(?:{'|'.join(map(re.escape, UNWALKED_FOLDERS))})[/\\]")


class Choice(Enum):
    READ = auto()
    READ_IF_RECOGNISED = auto()
    SKIP = auto()


def choose(path: str) -> Choice:
    plain = plain_name(path)
    base = plain[max(plain.rfind("/"), plain.rfind("\\")) + 1 :]
    if base.startswith("._") or is_go_index(plain):
        return Choice.SKIP
    if base.endswith(_READ_SUFFIXES) or (base.startswith("epss") and base.endswith(".csv")):
        return Choice.READ
    # A download may have no extension, and Notepad adds `.txt`.
    if ("." not in base or base.endswith((".txt", ".csv"))) and not is_project_file(base):
        return Choice.READ_IF_RECOGNISED
    return Choice.SKIP


def skipped_by_name(path: str) -> InputProblem:
    if is_project_file(path):
        return PROJECT_FILE
    if is_go_index(path):
        return GO_INDEX
    if re.search(r"(^|[/\\!])\.[^/\\!]*$", path):
        return harmless("it is a hidden file, and no advisory file by its name")
    return skipped("its name is not that of a JSON, JSON Lines or YAML file, or of an archive")


def starts_like_json(head: bytes) -> bool:
    return _JSON_RECORDS.match(decode_text(head, "replace")) is not None


def unwalked_folder(member: str) -> str | None:
    """Returns the path of the folder from `UNWALKED_FOLDERS` that an archive's member lies in, or None."""
    found = _IN_UNWALKED.search(member) if any(map(member.__contains__, UNWALKED_FOLDERS)) else None
    return member[: found.end() - 1] if found else None
