"""Gives typed access to the fields of a decoded record.

A bad field is dropped with a warning. A record that cannot be used at all raises ValueError.
"""

import re
from collections.abc import Iterable
from typing import Any

from concelier_pipeline.model.ids import MAX_ID_LENGTH, is_advisory_id, is_cve, is_slug
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import parse_time

Json = dict[str, Any]

MAX_IDS = 20_000
MAX_TITLE_LENGTH = 200
MAX_WARNINGS = 50

_NUMBERED_OR_PREFIXED = re.compile(r"\d|\w[-:_]\w")
_DECIMAL = re.compile(r"[0-9]{1,2}(\.[0-9]+)?")
_URL = re.compile(r"(?i:https?|ftps?)://[^\s/?#]")


def quoted(value: object) -> str:
    """Formats a value for a message. The text is short and escaped, and does not depend on the file's key order."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = repr(value[:80] if isinstance(value, str) else value)
    return shortened(text, 80)


def required_text(parent: object, key: str) -> str:
    value = parent.get(key) if isinstance(parent, dict) else None
    if value is None:
        raise ValueError(f"`{key}` is missing")
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"`{key}` must be text, not {quoted(value)}")
    return value.strip()


def required_id(parent: object, key: str) -> str:
    name = required_text(parent, key)
    if not is_advisory_id(name):
        raise ValueError(f"`{key}` must be at most {MAX_ID_LENGTH} printable characters, not {quoted(name)}")
    return name


def required_cve(parent: object, key: str) -> str:
    name = required_text(parent, key)
    if not is_cve(name):
        raise ValueError(f"`{key}` must be a CVE id, not {quoted(name)}")
    return name


def checked_source(name: str) -> str:
    if not is_slug(name):
        raise ValueError(f"{quoted(name)} is no source name (a-z, 0-9, '.', '_' and '-'); give one with --source")
    return name


def check_major_version(stated: object, key: str, known: str) -> None:
    """Raises ValueError for an unknown major version of a format, which may keep its facts where we do not look."""
    major = str(stated).lstrip("v").partition(".")[0]
    if major.isdecimal() and major not in ("0", known):
        raise ValueError(f"`{key}` is {quoted(stated)}, and only version {known} is read")


def check_id_count(count: int, key: str) -> None:
    if count > MAX_IDS:
        raise ValueError(f"`{key}` lists {count:,} ids; the limit is {MAX_IDS:,}")


def one_line(text: str | None) -> str | None:
    if text is None or (len(text) <= MAX_TITLE_LENGTH and text.isprintable()):
        return text
    words = " ".join(text[: 2 * MAX_TITLE_LENGTH].split())
    line = words if words.isprintable() else "".join(filter(str.isprintable, words)).strip()
    return (line if len(line) <= MAX_TITLE_LENGTH else line[: MAX_TITLE_LENGTH - 1].rstrip() + "…") or None


class Fields:
    """Reads the fields of one record, and keeps the warnings that they cause. Null counts as absent."""

    __slots__ = ("_warnings", "faults")

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        # The number of warnings, including repeats. A reader compares it before and after reading a package, to tell
        # whether part of the package's entry was lost.
        self.faults = 0

    def warn(self, message: str) -> None:
        self.faults += 1
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[message] = None

    def drop(self, key: str, value: object, wanted: str) -> None:
        self.warn(f"{key}: dropped {quoted(value)}, which is not {wanted}")

    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings)

    def text(self, parent: Json, key: str) -> str | None:
        value = parent.get(key)
        if type(value) is str:
            return value.strip() or None
        if value is not None:
            self.drop(key, value, "text")
        return None

    def line(self, parent: Json, key: str) -> str | None:
        """Reads a name or a title, shortened to one printable line."""
        return one_line(self.text(parent, key))

    def child(self, parent: Json, key: str) -> Json:
        value = parent.get(key)
        if type(value) is dict:
            return value
        if value is not None:
            self.drop(key, value, "an object")
        return {}

    def items(self, parent: Json, key: str) -> list[Any]:
        """Reads a list. A lone value counts as a list of one, which is how PowerShell and people write such lists."""
        value = parent.get(key)
        if type(value) is list:
            return value
        return [] if value is None else [value]

    def children(self, parent: Json, key: str) -> list[Json]:
        return self._items_of_type(dict, "an object", parent, key)

    def texts(self, parent: Json, key: str) -> list[str]:
        return self._items_of_type(str, "text", parent, key)

    def _items_of_type(self, kind: type, wanted: str, parent: Json, key: str) -> list[Any]:
        items = self.items(parent, key)
        for item in items:
            if type(item) is not kind:
                break
        else:
            return items
        for item in items:
            if type(item) is not kind:
                self.drop(key, item, wanted)
        return [item for item in items if type(item) is kind]

    def number(self, key: str, value: object, most: int) -> float | None:
        """Reads a number from 0 to `most`. The number may be written as text."""
        if isinstance(value, str) and _DECIMAL.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most:
            return float(value)
        if value is not None:
            self.drop(key, value, f"a number from 0 to {most}")
        return None

    def time(self, parent: Json, key: str) -> str | None:
        text = self.text(parent, key)
        # Year 1 is how Go writes "no date".
        if text is None or text.startswith("0001-"):
            return None
        try:
            return parse_time(text)
        except ValueError:
            self.drop(key, text, "an ISO 8601 time")
            return None

    def ids(self, parent: Json, key: str) -> tuple[str, ...]:
        if not parent.get(key):
            return ()
        # No id holds a comma, so a comma is either a stray character or a separator between several ids.
        listed = ",".join(self.texts(parent, key)).strip(",")
        check_id_count(listed.count(",") + 1, key)
        names: dict[str, None] = {}
        for name in map(str.strip, listed.split(",")):
            # A placeholder such as `N/A` or `none` would link records that have nothing in common.
            if is_advisory_id(name) and _NUMBERED_OR_PREFIXED.search(name):
                names[name] = None
            elif name:
                self.drop(key, name, "an id")
        return tuple(names)

    def url(self, reference: object) -> str | None:
        """Reads the URL of a reference, which is either a URL or an object that has a `url`."""
        url = reference.get("url") if type(reference) is dict else reference
        if type(url) is str and _URL.match(url := url.strip()) and url.isprintable():
            return url
        self.drop("references", url, "a URL")
        return None

    def urls(self, references: Iterable[object]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(self.url, references))))
