"""The inputs of the pipeline's benchmark, made from the corpus."""

import json
import random
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import cycle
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


def multiplied(archives: list[Path], target: Path, times: int = 10) -> Path:
    """The records as they are, and further copies with their ids rewritten."""
    copies = (
        (f"{copy}/{name}", _ID.sub(b"\\g<0>%04d" % copy, data) if copy else data)
        for copy in range(times)
        for name, data in _members(archives)
    )
    return _zipped(target, copies, level=1)


def edited_sample(records: Path, target: Path, seed: int) -> Path:
    """A hundred OSV records with a new summary and a later date."""
    sample = random.Random(seed).sample([member for member in _members([records]) if member[0].endswith(".json")], 100)
    edit = {"summary": f"Edit {seed}", "modified": f"2099-01-{seed + 1:02}T00:00:00Z"}
    return _zipped(target, ((name, json.dumps(json.loads(data) | edit).encode()) for name, data in sample))


def kernel_erratum(target: Path, cves: int = 400, products: int = 4000) -> Path:
    """A CSAF document in which every CVE is fixed in the same thousands of RPMs, as in Red Hat's kernel errata."""
    platform = {"product_id": "el", "name": "RHEL 9"}
    platform_helper = {"product_identification_helper": {"cpe": "cpe:/o:redhat:enterprise_linux:9::baseos"}}
    builds = [
        {
            "product_id": f"c{number}",
            "name": f"kernel-part{number}",
            "product_identification_helper": {"purl": f"pkg:rpm/redhat/kernel-part{number}@5.14.0-427.el9?arch=x86_64"},
        }
        for number in range(products)
    ]
    relationships = [
        {
            "category": "default_component_of",
            "product_reference": f"c{number}",
            "relates_to_product_reference": "el",
            "full_product_name": {"product_id": f"p{number}", "name": f"kernel-part{number} in RHEL 9"},
        }
        for number in range(products)
    ]
    fixed = {"fixed": [f"p{number}" for number in range(products)]}
    dates = dict.fromkeys(("initial_release_date", "current_release_date"), "2025-01-01T00:00:00Z")
    document = {
        "document": {
            "csaf_version": "2.0",
            "title": "kernel security update",
            "publisher": {"namespace": "https://www.redhat.com"},
            "tracking": {"id": "RHSA-2025:0001", **dates},
        },
        "product_tree": {"full_product_names": [platform | platform_helper, *builds], "relationships": relationships},
        "vulnerabilities": [{"cve": f"CVE-2024-{50000 + number}", "product_status": fixed} for number in range(cves)],
    }
    target.write_text(json.dumps(document, separators=(",", ":")))
    return target


def nvd_year_file(records: Path, target: Path, size: int = 300_000_000) -> Path:
    """NVD's records, from an archive of JSON Lines, over and over with new ids."""
    lines = (line for name, data in _members([records]) if name.endswith(".jsonl") for line in data.splitlines())
    with target.open("w") as file:
        file.write('{"resultsPerPage": 1, "format": "NVD_CVE", "version": "2.0", "vulnerabilities": [')
        for number, line in enumerate(cycle(lines)):
            record = json.loads(line)
            entry = {"cve": record.get("cve", record) | {"id": f"CVE-2024-{100000 + number}"}}
            file.write("," * bool(number) + json.dumps(entry, indent=2))
            if file.tell() >= size:
                break
        file.write("]}")
    return target
