"""A search for a common word, beside a look-up by id through the same route and the same command.

    python benchmarks/search.py HOME

It works on a copy of the home's `default` tenant. The server listens on loopback.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from api import connect, copy_tenant, servers, timed

# From one that is in most linksets to one that is in one of fifteen.
WORDS = ("the", "vulnerability", "attacker", "remote", "injection")
ID = "CVE-2021-44228"


def command_ms(home: Path, *arguments: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "concelier_pipeline", "search", "--json", *arguments]
    subprocess.run(command, env={"CONCELIER_HOME": str(home)}, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


def main(original: Path, home: Path) -> None:
    copy_tenant(original, home)
    with servers(home) as (_, api), connect(api[0]) as connection:

        def route_ms(query: str) -> float:
            request = f"GET /v1/lnm/linksets?{query} HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Stella-Tenant: default\r\n\r\n"
            return statistics.median(timed(connection, request.encode(), b"}") for _ in range(200))

        by_route = [route_ms(query) for query in (f"advisoryId={ID}", *(f"q={word}" for word in WORDS))]
    by_command = [statistics.median(command_ms(home, text) for _ in range(7)) for text in (ID, *WORDS)]
    print(f"{'':16}{'route, ms':>10}{'times':>7}{'command, ms':>13}{'times':>7}   (target: under 10 times)")
    for text, route, command in zip((ID, *WORDS), by_route, by_command, strict=True):
        print(f"{text:16}{route:10.2f}{route / by_route[0]:7.1f}{command:13.0f}{command / by_command[0]:7.1f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
