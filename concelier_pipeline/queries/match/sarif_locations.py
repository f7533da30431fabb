"""Finds the line of a file that a SARIF result points at.

GitHub shows an alert on a pull request only if the pull request changes that line. An SBOM is rarely committed, so the
user can name committed files. These are searched as plain text, and what is found changes only where a result points.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES
from concelier_pipeline.packages.identity.purls import split_purl

_NAME = re.compile(r"""pkg:[^\s"<?#@]*(?:@[^\s"<?#@]*)*|cpe:[^\s"<]+""")
_WORD = re.compile(r"[\w.+~-]+")
# A lockfile gives a package's version on the line of its name, or just below.
_MOST_LINES_BELOW = 2


class SourceFile(NamedTuple):
    """Holds a file that lists the components, with its path in the repository."""

    path: str
    data: bytes = b""

    @property
    def lines(self) -> list[str]:
        with suppress(ValueError):
            return decode_text(self.data).split("\n")
        return []


class FileLine(NamedTuple):
    path: str
    number: int
    is_committed: bool = False


def without_qualifiers(label: str) -> str:
    return found[0] if (found := _NAME.match(label)) else label


def _normal(word: str) -> str:
    """Returns one spelling for `Foo_Bar` and `foo-bar`, and one for `v1.2` and `1.2`."""
    return re.sub(r"^v(?=\d)", "", word.lower().replace("_", "-"))


class Locations:
    def __init__(self, sboms: Sequence[SourceFile], committed: Sequence[SourceFile] = ()) -> None:
        self.start = FileLine(sboms[0].path, 1)
        self._in_sboms: dict[str, FileLine] = {}
        for file in sboms:
            for number, line in enumerate(file.lines, 1):
                for name in _NAME.findall(line):
                    self._in_sboms.setdefault(name, FileLine(file.path, number))
        # For each word, the lines that have it, in order.
        self._lines_with: dict[str, dict[FileLine, None]] = defaultdict(dict)
        self._base_image: FileLine | None = None
        for file in committed:
            for number, line in enumerate(file.lines, 1):
                place = FileLine(file.path, number, is_committed=True)
                self._base_image = place if line.startswith("FROM ") else self._base_image
                for word in _WORD.findall(line):
                    self._lines_with[_normal(word)][place] = None

    def of(self, label: str) -> FileLine:
        """Returns the line of a purl or CPE: in a committed file, or else in an SBOM, or else `start`."""
        return self._in_committed_file(label) or self._in_sboms.get(without_qualifiers(label), self.start)

    def _in_committed_file(self, label: str) -> FileLine | None:
        """Returns the line with the package's version. For a deb, rpm or apk, a Dockerfile's last FROM will do."""
        try:
            purl = split_purl(label)
        except ValueError:
            return None
        names, versions = _WORD.findall(re.sub(r"/v\d+$", "", purl.path)), _WORD.findall(purl.version or "")
        with_name = self._lines_with.get(_normal(names[-1]), ()) if names else ()
        with_version = self._lines_with.get(_normal(max(versions, key=len)), ()) if versions else ()
        nearby = (
            line._replace(number=line.number + below) for below in range(_MOST_LINES_BELOW + 1) for line in with_name
        )
        found = next((line for line in nearby if line in with_version), None)
        return found or (self._base_image if purl.type in DISTRIBUTION_TYPES else None)
