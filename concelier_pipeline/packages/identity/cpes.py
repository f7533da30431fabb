"""Parses CPE names, in the spellings of CPE 2.3 and 2.2."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from concelier_pipeline.model.observation import Statements

# CPE's two special values: "any value" and "not applicable".
ANY, NA = "*", "-"
MAX_CPE_LENGTH = 1000

_FIELD = re.compile(r":((?:\\.|[^\\:])*)")
# An escaped `*` or `?` keeps its backslash, since it would be a wildcard without the backslash.
_ESCAPE = re.compile(r"\\([^*?])")


class Cpe(NamedTuple):
    """Holds the fields of a CPE name, in lower case and without escapes."""

    part: str
    vendor: str
    product: str
    version: str = ANY
    update: str = ANY
    edition: str = ANY
    language: str = ANY
    sw_edition: str = ANY
    target_sw: str = ANY
    target_hw: str = ANY
    other: str = ANY

    @property
    def key(self) -> str:
        """Returns the product's key, which ignores the CPE's `version`, `edition` and other later fields."""
        return f"{self.part}:{self.vendor}:{self.product}"

    @property
    def any_vendor_key(self) -> str:
        """Returns the product's second index key, which serves CPEs that do not name the vendor."""
        return f"{self.part}:{ANY}:{self.product}"

    @property
    def has_wildcard_version(self) -> bool:
        """Tells whether the version is a pattern such as `1.*`."""
        return self.version != ANY and ("*" in self.version or "?" in self.version)


def is_cpe(text: str) -> bool:
    return text.lstrip()[:4].lower() == "cpe:"


@lru_cache(maxsize=1 << 14)
def parse_cpe(text: str) -> Cpe | None:
    """Parses a CPE name, or returns None if it is invalid. People often leave off the last fields, which become ANY."""
    text = text.strip().lower()
    if len(text) > MAX_CPE_LENGTH or not text.isprintable():
        return None
    if text.startswith("cpe:2.3:"):
        rest = text[len("cpe:2.3") :]
        values = [_ESCAPE.sub(r"\1", field) for field in _FIELD.findall(rest)] if "\\" in rest else rest.split(":")[1:]
    elif text.startswith("cpe:/"):
        values = _of_uri(text[len("cpe:/") :].split(":"))
    else:
        return None
    if not 3 <= len(values) <= len(Cpe._fields) or values[0] not in ("a", "o", "h", ANY):
        return None
    return Cpe(*(value or ANY for value in values))


def _of_uri(values: list[str]) -> list[str]:
    """Splits CPE 2.2's field `edition`, into which that format packs the later fields with `~` between them."""
    if len(values) > 5 and values[5].startswith("~"):
        edition, *later = values[5].split("~")[1:]
        values = [*values[:5], edition, "".join(values[6:7]), *later]
    return list(map(unquote, values))


def cpe_keys(statements: Statements) -> set[str]:
    """Returns the index keys of the vulnerable products. The platforms that they run on are left out."""
    names = {name for entry in statements.affected for name in entry.cpes}
    names.update(match.criteria for configuration in statements.configurations for match in configuration.vulnerable)
    return index_keys(names)


def index_keys(names: Iterable[str]) -> set[str]:
    return {key for name in names if (cpe := parse_cpe(name)) for key in (cpe.key, cpe.any_vendor_key)}
