"""Which of the files in a folder or an archive are worth reading."""

import re
from enum import Enum, auto

from concelier_pipeline.formats.names import ARCHIVE_SUFFIXES, DATA_SUFFIXES, is_prose, plain_name

UNWALKED_FOLDERS = (".git", ".concelier", "__MACOSX")

_READ_SUFFIXES = (*DATA_SUFFIXES, *ARCHIVE_SUFFIXES)
# The Go database's index lists stubs that would pass for its records.
_INDEX = ("index/vulns.json", "index\\vulns.json")
_JSON_RECORDS = re.compile(rb'\s*(\[\s*)?\{\s*"')
_UNWALKED = re.compile(rf"(?:^|[/\\])(?:{'|'.join(map(re.escape, UNWALKED_FOLDERS))})[/\\]")


class Choice(Enum):
    READ = auto()
    READ_IF_JSON = auto()
    SKIP = auto()


def choose(path: str) -> Choice:
    plain = plain_name(path)
    base = plain[max(plain.rfind("/"), plain.rfind("\\")) + 1 :]
    if base.startswith("._") or plain.endswith(_INDEX):
        return Choice.SKIP
    if base.endswith(_READ_SUFFIXES):
        return Choice.READ
    # A download may have no extension, and Notepad adds its own.
    if ("." not in base or base.endswith(".txt")) and not is_prose(base):
        return Choice.READ_IF_JSON
    return Choice.SKIP


def starts_like_json(head: bytes) -> bool:
    """Whatever the encoding: the bytes left out are those of byte-order marks and wide characters."""
    return _JSON_RECORDS.match(head.translate(None, b"\0\xef\xbb\xbf\xfe\xff")) is not None


def unwalked_folder(member: str) -> str | None:
    """The folder of that kind in which an archive's member lies, if any."""
    found = _UNWALKED.search(member) if any(map(member.__contains__, UNWALKED_FOLDERS)) else None
    return member[: found.end() - 1] if found else None
