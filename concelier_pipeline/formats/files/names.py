"""Tells what a file's name suggests. The name decides whether a file is worth opening, but never its format."""

import re

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")
DATA_SUFFIXES = (".json", *JSON_LINES_SUFFIXES, *YAML_SUFFIXES)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_PROJECT_FILE = re.compile(
    r"(^|[/\\!])(readme|licen[cs]e|copying|notice|change(s|log)|authors|contributing|code.of.conduct|security(?=\.md))"
    r"[^/\\!.]*(\.(txt|md|rst))?$"
)


def plain_name(name: str) -> str:
    """Returns the name in lower case and without a compression suffix: `a.json` for `A.json.gz`."""
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(COMPRESSION_SUFFIXES) else name


def is_project_file(name: str) -> bool:
    """Tells whether the file is a README, a licence or the like, which a shell's `*` picks up beside advisories."""
    return _PROJECT_FILE.search(plain_name(name)) is not None


def is_go_index(name: str) -> bool:
    return plain_name(name).endswith(("index/vulns.json", "index\\vulns.json"))
