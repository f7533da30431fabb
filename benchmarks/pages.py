"""A flaw's page, beside the API's answer for that flaw with its observations.

    python benchmarks/pages.py HOME

It works on a copy of the home's `default` tenant, with a seeded sample of its CVEs. The server listens on loopback.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
from api import connect, copy_tenant, servers

from concelier_pipeline import Advisories

LARGE = ("CVE-2023-44487", "CVE-2024-3596")


def main(original: Path, home: Path) -> None:
    copy_tenant(original, home)
    linksets = Advisories("default", home).linksets().query("linkset.str.startswith('CVE-')")
    samples = {
        "any CVE": random.Random(1).sample(sorted(linksets.linkset), 200),
        "with a conflict": random.Random(1).sample(sorted(linksets.linkset[linksets.conflicts.astype(bool)]), 200),
    } | {name: [name] for name in LARGE}
    with servers(home) as (_, api), httpx.Client(base_url=f"http://127.0.0.1:{api[0]}", trust_env=False) as client:
        connect(api[0]).close()

        def ms(path: str) -> float:
            began = time.perf_counter()
            client.get(path, headers={"X-Stella-Tenant": "default"}).raise_for_status()
            return (time.perf_counter() - began) * 1000

        print(f"{'':18}{'API, ms':>9}{'page, ms':>10}{'times':>7}   (target: within 10 times, at the median)")
        for label, names in samples.items():
            answer, page = (
                statistics.median(ms(path.format(name)) for name in names for _ in range(5))
                for path in ("/v1/lnm/linksets/{}?includeObservations=true", "/t/default/flaws/{}")
            )
            print(f"{label:18}{answer:9.2f}{page:10.2f}{page / answer:7.1f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
