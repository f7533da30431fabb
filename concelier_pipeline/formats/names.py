"""What a file's name suggests. It decides what is worth opening, never the format."""

import re

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")
DATA_SUFFIXES = (".json", *JSON_LINES_SUFFIXES, *YAML_SUFFIXES)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_PROSE = re.compile(r"(^|[/\\!])(readme|licen[cs]e|copying|notice|changelog)[^/\\!.]*(\.txt)?$|\.(md|rst)$")


def plain_name(name: str) -> str:
    """In lower case, and as it would be once decompressed."""
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(COMPRESSION_SUFFIXES) else name


def is_prose(name: str) -> bool:
    return _PROSE.search(plain_name(name)) is not None
