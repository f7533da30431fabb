"""100 changed advisories against 10 watched SBOMs, and against 1,000; and `concelier where` over those 1,000.

    python benchmarks/watches.py HOME [PRODUCTS]

It works on copies of the home's `default` tenant. Each SBOM has 300 of 3,000 npm and PyPI packages that advisories
name, the popular ones more often, each at one of four versions. Every changed advisory is about one of those packages.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from api import copy_tenant

from concelier_pipeline import Advisories
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.operations.watch import put_watch, remove_watch
from concelier_pipeline.queries.watches.listing import listed_watches
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.findings import stage
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.run import open_run

QUERY = """
    SELECT min(purl) AS purl, any_value(record) AS record FROM ranges JOIN upstream_records USING (source, advisory_id)
    WHERE source = 'ghsa' AND regexp_matches(purl, '^pkg:(npm|pypi)/') GROUP BY advisory_id ORDER BY advisory_id
"""


def sbom(packages: list[str], chance: random.Random) -> bytes:
    chosen = set(chance.choices(packages, [1 / (rank + 30) for rank in range(len(packages))], k=380))
    components = [{"purl": f"{purl}@{chance.randint(1, 4)}.2.0"} for purl in sorted(chosen)[:300]]
    return json.dumps({"bomFormat": "CycloneDX", "components": components}).encode()


def timed_run(home: Path, records: list[dict[str, object]]) -> tuple[float, float, float, int]:
    """Seconds for the stages, for `findings` alone, and in that for telling products; and the number of events."""
    telling, tell = [0.0], stage.update_watches_of_packages

    def timed_telling(*arguments):
        began = time.perf_counter()
        counts = tell(*arguments)
        telling[0] += time.perf_counter() - began
        return counts

    stage.update_watches_of_packages = timed_telling
    with open_run(load_settings(home), "default", str(uuid.uuid4())) as run:
        began = time.perf_counter()
        observe(run, [InputBatch([InputFile("changed.json", json.dumps(records).encode())])] if records else [])
        link_and_publish(run)
        fill_cache(run)
        linked = time.perf_counter()
        report = stage.update_findings(run)
        ended = time.perf_counter()
        emit(run)
    stage.update_watches_of_packages = tell
    return ended - began, ended - linked, telling[0], report.opened + report.changed + report.closed


def command_seconds(home: Path, *arguments: str) -> tuple[float, str]:
    """The median time of a whole command, and the first line that it prints."""
    command, times = [sys.executable, "-m", "concelier_pipeline", *arguments], []
    for _ in range(7):
        began = time.perf_counter()
        done = subprocess.run(command, env=os.environ | {"CONCELIER_HOME": str(home)}, capture_output=True, check=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times), done.stdout.decode().partition("\n")[0]


def time_where(home: Path, unwatched: Path, commonest: str, flaw: str) -> None:
    """Compares `where` with `show` in a tenant that has no watches, since `show` itself searches the watches."""
    look_up = command_seconds(unwatched, "show", flaw)[0]
    print(f"\n`show {flaw}` without watches: {look_up:.3f} s. The target is at most twice that.")
    for text in (flaw, commonest, commonest.rpartition("/")[2][:5], "log4j", "no-such-package"):
        seconds, answer = command_seconds(home, "where", text)
        print(f"{seconds:6.3f} s {seconds / look_up:5.2f} times  {answer}")


def main(original: Path, scratch: Path, most: int) -> None:
    advisories = Advisories("default", original).sql(QUERY).drop_duplicates("purl").sample(3000, random_state=1)
    records = [json.loads(text) for text in advisories.record]
    print(f"{'watches':>8}{'first, s':>10}{'stages, s':>11}{'findings, s':>13}{'of it, events':>15}{'events':>8}")
    for count in (10, most):
        home, chance = scratch / str(count), random.Random(1)
        home.mkdir()
        copy_tenant(original, home)
        with open_run(load_settings(home), "default", "adding") as run:
            for number in range(count):
                put_watch(run.store, f"product-{number}", sbom(list(advisories.purl), chance), {}, "benchmark")
        first, rounds = timed_run(home, [])[1], []
        for day in range(1, 6):
            # A new rating, so that each finding that rests on these advisories changes.
            edit = {
                "modified": time.strftime(f"%Y-%m-%dT00:00:0{day}Z"),
                "severity": [],
                "database_specific": {"severity": "LOW"},
            }
            rounds.append(timed_run(home, [record | edit for record in records[day::30]]))
        stages, findings, telling, events = map(statistics.median, zip(*rounds, strict=True))
        print(f"{count:8,}{first:10.1f}{stages:11.2f}{findings:13.2f}{telling:15.2f}{events:8,}")
    (unwatched := scratch / "unwatched").mkdir()
    copy_tenant(original, unwatched)
    with open_run(load_settings(unwatched), "default", "removing") as run:
        for watch in listed_watches(run.store, run.settings):
            remove_watch(run.store, watch.name, "benchmark")
    time_where(home, unwatched, advisories.purl.iloc[0], records[0]["id"])


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder), int(sys.argv[2]) if sys.argv[2:] else 1000)
