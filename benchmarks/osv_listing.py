"""What a fetch of all of OSV costs before any record is read, on a made-up listing in a folder.

    python benchmarks/osv_listing.py [LINES]

Each fetch has a process of its own, whose start is counted.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from concelier_pipeline.feeds.live import osv
from concelier_pipeline.feeds.live.spec import parse_feeds
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.fetch.stage import fetch
from concelier_pipeline.stages.observe import ingest
from concelier_pipeline.stages.run import open_run

ECOSYSTEMS = ("npm", "Ubuntu", "Chainguard", "Red Hat", "PyPI")
FIRST_DATE = datetime(2020, 1, 1, tzinfo=UTC)
NEW = REVISED = 25


def entry(number: int, minute: int) -> tuple[str, str, str]:
    date = f"{FIRST_DATE + timedelta(minutes=minute):%Y-%m-%dT%H:%M:%S}.{number % 999_983:06}Z"
    return date, ECOSYSTEMS[number % len(ECOSYSTEMS)], f"EXAMPLE-2025-{number:07}"


def entries(lines: int, revised: range = range(0)) -> Iterator[tuple[str, str, str]]:
    return (entry(number, number) for number in reversed(range(lines)) if number not in revised)


def publish(mirror: Path, lines: int, changed: bool = False) -> None:
    revised = range(0, lines, max(1, lines // REVISED)) if changed else range(0)
    news = [entry(number, lines) for number in (*range(lines, lines + NEW * changed), *revised)]
    for date, ecosystem, name in news:
        (mirror / ecosystem).mkdir(exist_ok=True)
        (mirror / ecosystem / f"{name}.json").write_text(json.dumps({"id": name, "modified": date}))
    with (mirror / "modified_id.csv").open("w") as listing:
        for part in (news, entries(lines, revised)):
            listing.writelines(f"{date},{ecosystem}/{name}\n" for date, ecosystem, name in part)


def refresh(mirror: Path, lines: int) -> tuple[int, float, int]:
    """Gives the files fetched, the CPU's seconds and the peak in MB. The archive is empty, and nothing is stored."""

    def archived(_: object) -> dict[str, str]:
        return {name: parse_time(date) for date, _, name in entries(lines)}

    with open_run(load_settings(), "default", "benchmark") as run:
        with mock.patch.object(osv, "_archived", archived):
            fetched = fetch(run, parse_feeds([f"osv={mirror}"], mirror).values()).feeds["osv"]
        used = resource.getrusage(resource.RUSAGE_SELF)
        # The feed's cursor moves only once its download has been taken, so the stand-in takes the batches.
        with mock.patch.object(ingest, "observe", lambda _run, batches, *_: list(batches)):
            ingest.ingest(run, ingest.Request())
    if fetched.error:
        raise RuntimeError(fetched.error)
    return fetched.files, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 // 10**6


def measure(case: str, mirror: Path, lines: int) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        files, seconds, peak = process.submit(refresh, mirror, lines).result()
    print(f"{case:32}{files:6}{seconds:8.1f}{peak:10,}", flush=True)


def main(mirror: Path, lines: int) -> None:
    os.environ["CONCELIER_HOME"] = str(mirror / "home")
    zipfile.ZipFile(mirror / "all.zip", "w").close()
    print(f"{f'{lines:,} lines':32}{'files':>6}{'CPU, s':>8}{'peak, MB':>10}")
    publish(mirror, lines)
    measure("first read, without unzipping", mirror, lines)
    measure("not modified", mirror, lines)
    publish(mirror, lines)
    measure("written again, nothing new", mirror, lines)
    publish(mirror, lines, changed=True)
    measure(f"{NEW} new and {REVISED} revised", mirror, lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1_900_000)
