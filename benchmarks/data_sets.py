"""The inputs of the pipeline's benchmark, made from the corpus."""

import json
import random
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

# The last part of an id gets more digits. A CVE stays a CVE, and records that shared an id still do.
_ID = re.compile(
    rb"\b(?:GHSA(?:-\w{4}){3}|(?:CVE|GO|RUSTSEC|PYSEC|PSF|HSEC|RSEC|OSV|DRUPAL-\w+|BIT-[\w.-]+?)-\d{4}-\d+"
    rb"|(?:AL[SBE]A|RH[SBE]A)-\d{4}:\w+|ICSM?A-[\d-]+\w*)"
)


def _members(archives: Iterable[Path]) -> Iterator[tuple[str, bytes]]:
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            yield from ((f"{path.stem}/{name}", archive.read(name)) for name in archive.namelist() if name[-1] != "/")


def _zipped(target: Path, members: Iterable[tuple[str, bytes]], level: int = 6) -> Path:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return target


def benchmark_set(corpus: Path, target: Path) -> Path:
    return _zipped(target, _members(corpus / f"{name}.zip" for name in ("ghsa", "go", "rustsec")))


def multiplied(archives: list[Path], target: Path) -> Path:
    """The records as they are, and nine copies with their ids rewritten."""
    copies = (
        (f"{copy}/{name}", _ID.sub(b"\\g<0>000%d" % copy, data) if copy else data)
        for copy in range(10)
        for name, data in _members(archives)
    )
    return _zipped(target, copies, level=1)


def edited_sample(records: Path, target: Path, seed: int) -> Path:
    """A hundred OSV records with a new summary and a later date."""
    sample = random.Random(seed).sample([member for member in _members([records]) if member[0].endswith(".json")], 100)
    edit = {"summary": f"Edit {seed}", "modified": f"2099-01-{seed + 1:02}T00:00:00Z"}
    return _zipped(target, ((name, json.dumps(json.loads(data) | edit).encode()) for name, data in sample))
