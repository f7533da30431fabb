"""Look-ups by purl beside the peer, AppThreat's vdb: the same records, the same purls, one run.

    python benchmarks/match.py ZIP... [--peer-python PYTHON --peer-driver DRIVER]

The archives hold OSV records as JSON. Times are those of one call inside a process, imports aside.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import packaging.version  # noqa: F401

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.queries.match.candidates import kept
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.packing import unpack_linkset

LOOKUPS = 500
COMPONENTS = 2000

# The driver picks the purls. This runs it, and notes which it picked.
_WATCHED_DRIVER = """
import importlib.util, json, sys
spec = importlib.util.spec_from_file_location("driver", sys.argv.pop(1))
driver = importlib.util.module_from_spec(spec)
spec.loader.exec_module(driver)
asked, lookups = {}, driver.lookups
def watched(records):
    from vdb.lib import search
    find = search.search_by_purl_like
    search.search_by_purl_like = lambda purl, **options: asked.setdefault(purl) or find(purl, **options)
    return lookups(records)
driver.lookups = watched
driver.main(sys.argv[1])
print(json.dumps(list(asked)))
"""


def joined(archives: list[Path], target: Path) -> Path:
    with zipfile.ZipFile(target, "w") as whole:
        for number, archive in enumerate(archives):
            with zipfile.ZipFile(archive) as part:
                for name in part.namelist():
                    if name.endswith(".json"):
                        whole.writestr(f"{number}/{name}", part.read(name))
    return target


def named_purls(catalog: Catalog) -> list[str]:
    """Each package at a version that one of its ranges names, in a fixed random order."""
    purls = {
        f"{span.purl}@{version}"
        for page in catalog.pages()
        for row in page
        for span in unpack_linkset(row.body).normalized.ranges
        if span.purl and span.type != "GIT"
        for event in span.events[-1:]
        for version in event.values()
    }
    return random.Random(1).sample(sorted(purls), len(purls))


def timed(catalog: Catalog, purls: list[str], forgetting: bool = False) -> list[float]:
    times, settings = [], load_settings()
    for purl in purls:
        if forgetting:
            kept.clear()
        start = time.perf_counter()
        match(catalog, settings, [purl])
        times.append((time.perf_counter() - start) * 1000)
    return sorted(times)


def compare_lookups(catalog: Catalog, purls: list[str], peer: dict[str, dict[str, float]]) -> None:
    print(f"{f'{len(purls)} look-ups by purl':44}{'p50 ms':>9}{'p99 ms':>9}")
    ours = {}
    for name, forgetting in (("first pass", False), ("second pass", False), ("no package kept", True)):
        times = timed(catalog, purls, forgetting)
        ours[name] = p50, p99 = times[len(times) // 2], times[int(len(times) * 0.99)]
        print(f"{'concelier, ' + name:44}{p50:9.2f}{p99:9.2f}")
    if not peer:
        return
    for name, key in (("first pass, ids only", "purl"), ("second pass, with data", "purl_with_data")):
        print(f"{'peer, ' + name:44}{peer[key]['p50_ms']:9.2f}{peer[key]['p99_ms']:9.2f}")
    print("\nTimes faster than the peer with data; the targets are 1 and 3")
    for name, (p50, p99) in ours.items():
        ratios = peer["purl_with_data"]["p50_ms"] / p50, peer["purl_with_data"]["p99_ms"] / p99
        print(f"{name:44}{ratios[0]:9.1f}{ratios[1]:9.1f}  {'met' if ratios[0] > 1 and ratios[1] >= 3 else 'MISSED'}")


def compare_sbom(catalog: Catalog, purls: list[str]) -> None:
    document = json.dumps({"bomFormat": "CycloneDX", "components": [{"purl": purl} for purl in purls]}).encode()
    # Both sides start with the versions parsed and no package kept.
    timed(catalog, purls)
    kept.clear()
    singly = sum(timed(catalog, purls))
    kept.clear()
    start = time.perf_counter()
    report = match(catalog, load_settings(), sboms=[read_sbom(document, "sbom.json")])
    whole = (time.perf_counter() - start) * 1000
    print(f"\nAn SBOM of {len(purls):,} components, with {len(report.findings):,} findings: {whole:,.0f} ms")
    print(f"Its look-ups, one by one: {singly:,.0f} ms  {'met' if whole <= singly else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archives", nargs="+", type=Path)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has vdb")
    parser.add_argument("--peer-driver", help="the script that loads vdb and times it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        records = joined(options.archives, Path(scratch, "records.zip"))
        os.environ.update(CONCELIER_HOME=f"{scratch}/home", DAGSTER_DISABLE_TELEMETRY="1")
        for variable in ("CONCELIER_STORE_URL", "CONCELIER_BUS_URL", "CONCELIER_TENANT"):
            os.environ.pop(variable, None)
        subprocess.run(
            [sys.executable, "-m", "concelier_pipeline", "run", records, "--snapshot", "benchmark"],
            check=True,
            capture_output=True,
        )
        peer, purls = {}, []
        if options.peer_driver:
            command = [options.peer_python, "-c", _WATCHED_DRIVER, options.peer_driver, records, "--lookups"]
            lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
            peer, purls = json.loads(lines[-2])["lookups"], json.loads(lines[-1])
        with open_store(load_settings(), DEFAULT_TENANT) as store:
            catalog = catalog_of(store)
            compare_lookups(catalog, purls or named_purls(catalog)[:LOOKUPS], peer)
            compare_sbom(catalog, named_purls(catalog)[:COMPONENTS])


if __name__ == "__main__":
    main()
