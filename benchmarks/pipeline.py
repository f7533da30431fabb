"""Times whole `concelier` processes, Dagster and checks included, beside the peer, the floor and a release.

python benchmarks/pipeline.py DATA --peer-python PYTHON [--released COMMIT] [--large] [--huge] [--world]

DATA holds `corpus/` and `yardstick/`. `--large` adds ten times the benchmark set; `--huge` adds
the memory of every command on ten times the corpus, and needs about 12 GB of disk; `--world` adds 2.5 million
records, and needs 20 GB.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from data_sets import benchmark_set, edited_sample, kernel_erratum, multiplied, nvd_year_file
from released import LAST_RELEASE, Code, released_code, todays_code

CONCELIER = str(Path(sys.executable).with_name("concelier"))
GIGABYTE = 1000
REPEATS = 3
# So many copies of the benchmark set are as many records as OSV, CVE and NVD have together.
WORLD = 96
# An image with 599 packages, of which 368 are Debian's.
DEBIAN_IMAGE = "debian-11-plone.syft.cdx.json"
PYTHON_PROJECT = "python-npm-airflow.cdxgen.cdx.json"
PAST_DAY = "2024-06-01"


class Cost(NamedTuple):
    seconds: float
    output: str
    # Of all its processes together, and of the largest.
    peak_megabytes: float = 0
    largest_megabytes: float = 0
    cpu_seconds: float = 0


def environment(home: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("CONCELIER_")} | {
        "CONCELIER_HOME": str(home)
    }


def cpu_seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(home: Path, *command: object) -> Cost:
    began, cpu_before = time.perf_counter(), cpu_seconds_of_children()
    done = subprocess.run(list(map(str, command)), env=environment(home), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return Cost(time.perf_counter() - began, done.stdout, cpu_seconds=cpu_seconds_of_children() - cpu_before)


def watched(home: Path, *arguments: object, **variables: str) -> Cost:
    """Samples the resident memory of all its processes, which takes some time from them."""
    began, peak, largest = time.perf_counter(), 0, 0
    command = [CONCELIER, *map(str, arguments)]
    with psutil.Popen(
        command, env=environment(home) | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as main:
        while main.poll() is None:
            try:
                sizes = [process.memory_info().rss for process in [main, *main.children(recursive=True)]]
            except psutil.NoSuchProcess:
                continue
            peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
            time.sleep(0.1)
    if main.returncode:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - began, "", peak / 1e6, largest / 1e6)


def median(home: Path, *command: object, repeats: int = REPEATS) -> float:
    return statistics.median(timed(home, *command).seconds for _ in range(repeats))


def store_megabytes(home: Path) -> float:
    return sum(file.stat().st_size for file in (home / "tenants").iterdir()) / 1e6


def memory_row(work: str, cost: Cost, most: int) -> None:
    measured = f"{cost.peak_megabytes:.0f} MB (largest process {cost.largest_megabytes:.0f}), in {cost.seconds:.0f} s"
    row(f"memory, {work}", measured, f"under {most:,} MB", cost.peak_megabytes < most)


def row(work: str, measured: str, target: str, met: bool) -> None:
    print(f"| {work} | {measured} | {target} | {'met' if met else '**missed**'} |", flush=True)


class Bench:
    def __init__(self, data: Path, peer_python: str, released: str, scratch: Path) -> None:
        self.today, self.released = todays_code(), released_code(released, scratch)
        self.data, self.peer_python, self.scratch = data, peer_python, scratch
        self.records = benchmark_set(data / "corpus/full", scratch / "set.zip")
        self.home = scratch / "cold-0"
        self.cold_seconds = self.tenfold_seconds = 0.0

    def yardstick(self, script: str, records: Path) -> dict[str, Any]:
        cost = timed(self.scratch, self.peer_python, self.data / "yardstick" / script, records)
        return dict(json.loads(cost.output.splitlines()[-1]), whole_seconds=cost.seconds)

    def cold(self) -> None:
        ours, before, peers = [], [], []
        for repeat in range(REPEATS):
            ours.append(timed(self.scratch / f"cold-{repeat}", *self.today.command("run", self.records)).seconds)
            before.append(timed(self.scratch / f"old-{repeat}", *self.released.command("run", self.records)).seconds)
            peers.append(self.yardstick("vdb_driver.py", self.records))
        self.cold_seconds = seconds = statistics.median(ours)
        peer, released = statistics.median(run["whole_seconds"] for run in peers), statistics.median(before)
        work = f"cold run, {peers[0]['records']:,} records"
        row(work, f"{seconds:.1f} s; peer {peer:.1f} s: {peer / seconds:.2f} times", "1.4 times", peer >= 1.4 * seconds)
        row(f"the same by {self.released.name}", f"{released:.1f} s", "today is no slower", seconds <= released)
        size, theirs = store_megabytes(self.home), peers[0]["db_bytes"] / 1e6
        row("store size", f"{size:.1f} MB; peer {theirs:.1f} MB", "no larger", size <= theirs)

    def match_sbom(self) -> None:
        """Times the whole command, on a tenant that each version has made of the wider corpus."""
        archives = sorted(path for part in ("full", "wider") for path in (self.data / "corpus" / part).glob("*.zip"))
        sbom = self.sbom(DEBIAN_IMAGE)
        times: dict[Code, list[float]] = {self.today: [], self.released: []}
        for code in times:
            timed(self.scratch / f"wider-{code.name}", *code.command("run", *archives, "--snapshot", "corpus"))
        for code in [*times] * 11:
            cost = timed(self.scratch / f"wider-{code.name}", *code.command("match", "--sbom", sbom))
            times[code].append(cost.cpu_seconds)
        ours, released = map(statistics.median, times.values())
        measured = f"{ours:.2f} s of CPU; {self.released.name} {released:.2f} s: {ours / released:.0%}"
        # The target was set against that one release. Against a later one, today's code only has to be no slower.
        most = 0.5 if self.released.name == "a8ed3c6" else 1
        row("`match --sbom` of a Debian image", measured, f"at most {most:.0%}", ours <= most * released)

    def backfill(self) -> None:
        """Backfills every real history, and then matches on a past day and in the present."""
        home = self.scratch / "history"
        bundles = [f"{path.stem}={path}" for path in sorted((self.data / "corpus/history").resolve().glob("*.bundle"))]
        cost = watched(home, "backfill", *bundles)
        times = cost.seconds / self.cold_seconds
        measured = f"{cost.seconds:.0f} s: {times:.1f} times the cold run; a store of {store_megabytes(home):.0f} MB"
        row(f"backfill of {len(bundles)} histories", measured, "at most 10 times", times <= 10)
        memory_row("that backfill", cost, GIGABYTE)
        asked: list[list[object]] = [["pkg:pypi/django@3.2.0"], ["pkg:pypi/tensorflow@2.4.0"]]
        for what in [*asked, ["--sbom", self.sbom(PYTHON_PROJECT)]]:
            match = [CONCELIER, "match", *what]
            present, past = median(home, *match, repeats=7), median(home, *match, "--as-of", PAST_DAY, repeats=7)
            measured = f"{past:.2f} s; in the present {present:.2f} s: {past / present:.1f} times"
            row(f"`match --as-of`, {Path(str(what[-1])).name}", measured, "within 3 times", past <= 3 * present)

    def sbom(self, name: str) -> str:
        with zipfile.ZipFile(self.data / "corpus/other/sboms.zip") as sboms:
            return sboms.extract(next(member for member in sboms.namelist() if member.endswith(name)), self.scratch)

    def warm(self) -> None:
        floor = statistics.median(self.yardstick("floor.py", self.records)["seconds"] for _ in range(REPEATS))
        again, empty = median(self.home, CONCELIER, "run", self.records), median(self.home, CONCELIER, "run")
        limit = 2 * floor + empty
        measured = f"{again:.1f} s; floor {floor:.1f} s, empty run {empty:.1f} s"
        row("the same input again", measured, f"within {limit:.1f} s", again <= limit)
        show = median(self.home, CONCELIER, "show", "CVE-2023-44487", repeats=11)
        bare = median(self.home, sys.executable, "-c", "import typer, rich.console", repeats=11)
        row("`show`", f"{show * 1000:.0f} ms; bare start {bare * 1000:.0f} ms", "within 4 times", show <= 4 * bare)

    def large(self) -> None:
        records, home = multiplied([self.records], self.scratch / "tenfold.zip"), self.scratch / "large"
        self.tenfold_seconds = seconds = timed(home, CONCELIER, "run", records).seconds
        peer = self.yardstick("vdb_driver.py", records)["whole_seconds"]
        measured = f"{seconds:.0f} s; peer {peer:.0f} s: {peer / seconds:.2f} times"
        row("cold run, ten times that set", measured, "1.4 times", peer >= 1.4 * seconds)
        growth = seconds / 10 / self.cold_seconds
        row("time for each record, against the small set", f"{growth:.2f} times", "within 1.2", growth <= 1.2)
        edits = [edited_sample(self.records, self.scratch / f"edits-{n}.zip", seed=n) for n in range(REPEATS)]
        big, small = (
            statistics.median(timed(at, CONCELIER, "run", e).seconds for e in edits) for at in (home, self.home)
        )
        measured = f"{big:.2f} s; into the small store {small:.2f} s"
        row("100 changed records into the tenfold store", measured, "within 1.5 times", big <= 1.5 * small)

    def memory(self, name: str, records: Path, *commands: list[object]) -> None:
        home = self.scratch / name.replace(" ", "-")
        for command in (["run", records], *commands):
            words = " ".join(word for word in command if isinstance(word, str))
            memory_row(f"{name}: `{words}`", watched(home, *command), GIGABYTE)

    def large_files(self) -> None:
        year = nvd_year_file(self.data / "corpus/wider/nvd-overlap.zip", self.scratch / "year.json")
        memory_row("a 300 MB NVD year file", watched(self.scratch / "year", "run", year), 500)
        home, work = self.scratch / "erratum", "a CSAF erratum of 400 CVEs by 4,000 products"
        first = watched(home, "run", kernel_erratum(self.scratch / "erratum.json"))
        memory_row(f"{work}: `run`", first, 300)
        memory_row(f"{work}: `show`", watched(home, "show", "CVE-2024-50001"), 300)
        memory_row(f"{work}: `export observations`", watched(home, "export", "observations"), 300)
        alone = watched(self.scratch / "alone", "run", self.scratch / "erratum.json", CONCELIER_WORKERS="1")
        memory_row(f"{work}: `run` without workers", alone, 300)
        larger = watched(self.scratch / "larger", "run", kernel_erratum(self.scratch / "larger.json", cves=4000))
        growth = larger.seconds / first.seconds, larger.peak_megabytes / first.peak_megabytes
        row(
            "ten times that erratum",
            "{:.1f} times the time, {:.1f} times the memory".format(*growth),
            "linear",
            max(growth) <= 10,
        )

    def world(self) -> None:
        records, home = multiplied([self.records], self.scratch / "world.zip", WORLD), self.scratch / "world"
        cost = watched(home, "run", records)
        memory_row(f"{WORLD} times the benchmark set", cost, GIGABYTE)
        growth = cost.seconds / WORLD / (self.tenfold_seconds / 10)
        measured = f"{growth:.2f} times; its store has {store_megabytes(home):,.0f} MB"
        row("its time for each record, against the tenfold set", measured, "within 1.3", growth <= 1.3)
        shutil.rmtree(home)
        records.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--released", default=LAST_RELEASE, metavar="COMMIT")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--huge", action="store_true")
    parser.add_argument("--world", action="store_true")
    asked = parser.parse_args()
    corpus = asked.data / "corpus/full"
    with tempfile.TemporaryDirectory(prefix="concelier-bench-") as folder:
        bench = Bench(asked.data, asked.peer_python, asked.released, Path(folder))
        print("| work | measured | target | |\n|---|---|---|---|")
        bench.cold()
        bench.warm()
        bench.match_sbom()
        bench.backfill()
        bench.memory("the corpus", corpus)
        bench.large_files()
        if asked.large or asked.world:
            bench.large()
        if asked.world:
            bench.world()
        if asked.huge:
            records = multiplied(sorted(corpus.glob("*.zip")), bench.scratch / "huge.zip")
            exports: list[list[object]] = [["export", what] for what in ("linksets", "observations")]
            bench.memory("ten times the corpus", records, ["verify"], *exports, ["dump", bench.scratch / "dump.zip"])


if __name__ == "__main__":
    main()
