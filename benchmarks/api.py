"""The API with one worker, beside a bare FastAPI route that returns fixed bytes.

    python benchmarks/api.py HOME

It works on a copy of the home's `default` tenant, since misses write. Both servers listen on loopback.
"""

import multiprocessing
import random
import selectors
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import psutil

from concelier_pipeline.model import tags
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import pages
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline.web.access.token_file import TokenFile

ROUNDS = 7
REQUESTS = 4000
CONNECTIONS = 16
MISSES = 2000
# About the median cache entry.
FIXED = b'"' + b"x" * 1200 + b'"'


def serve_bare(port: int) -> None:
    import uvicorn
    from fastapi import FastAPI, Response

    app = FastAPI()

    @app.get("/bare")
    async def bare() -> Response:
        return Response(FIXED, media_type="application/json")

    uvicorn.run(app, port=port, log_level="warning", access_log=False, proxy_headers=False, server_header=False)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def connect(port: int) -> socket.socket:
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.1)
    raise SystemExit("a server did not start")


@contextmanager
def servers(home: Path) -> Iterator[list[tuple[int, psutil.Process]]]:
    """The port and the process of the bare route, then of the API."""
    bare_port, port = free_port(), free_port()
    bare = multiprocessing.Process(target=serve_bare, args=[bare_port])
    bare.start()
    command = [sys.executable, "-m", "concelier_pipeline", "serve", "--port", str(port)]
    api = subprocess.Popen(command, env={"CONCELIER_HOME": str(home)}, stdout=subprocess.DEVNULL)
    try:
        yield [(bare_port, psutil.Process(bare.pid)), (port, psutil.Process(api.pid))]
    finally:
        bare.terminate()
        api.terminate()
        api.wait()


def receive(connection: socket.socket, ending: bytes) -> None:
    head = b""
    while b"\r\n\r\n" not in head:
        head += connection.recv(1 << 16) or sys.exit("the server hung up")
    head, _, body = head.partition(b"\r\n\r\n")
    length = int(head.partition(b"content-length: ")[2].split(None, 1)[0])
    while len(body) < length:
        body += connection.recv(1 << 20) or sys.exit("the server hung up")
    if not (head.startswith(b"HTTP/1.1 200") and body.endswith(ending)):
        sys.exit(f"expected a body that ends in {ending!r}, got {head + body[-200:]!r}")


def load(port: int, process: psutil.Process, requests: list[bytes], ending: bytes) -> tuple[float, float]:
    """Requests a second, and the server's CPU microseconds for each."""
    waiting, answered = list(requests), 0
    with selectors.DefaultSelector() as selector:
        connections = [connect(port) for _ in range(CONNECTIONS)]
        cpu, began = sum(process.cpu_times()[:2]), time.perf_counter()
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ, connection)
            connection.sendall(waiting.pop())
        while answered < len(requests):
            for key, _ in selector.select():
                receive(key.data, ending)
                answered += 1
                if waiting:
                    key.data.sendall(waiting.pop())
        seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
    for connection in connections:
        connection.close()
    return answered / seconds, cpu / answered * 1e6


def timed(connection: socket.socket, request: bytes, ending: bytes) -> float:
    began = time.perf_counter()
    connection.sendall(request)
    receive(connection, ending)
    return (time.perf_counter() - began) * 1000


def targets(home: Path) -> tuple[list[str], list[tuple[str, str]]]:
    """Every linkset's id; and for those with several sources, one that has no warmed entry."""
    ids, cold = [], []
    prefix = tags.source("")
    with open_store(Settings(home), "default") as store:
        for row in (row for page in pages(store, LINKSETS) for row in page):
            ids.append(quote(row.advisory_id))
            sources = {tag.removeprefix(prefix) for tag in row.tags if tag.startswith(prefix)} - {row.source}
            if sources:
                cold.append((ids[-1], min(sources)))
    return ids, cold


def copy_tenant(original: Path, home: Path) -> None:
    file = "tenants/default.sqlite"
    if not (original / file).exists():
        sys.exit(f"{original} has no {file}")
    (home / "tenants").mkdir()
    with closing(sqlite3.connect(original / file)) as old, closing(sqlite3.connect(home / file)) as new:
        old.backup(new)


def main(original: Path, home: Path) -> None:
    copy_tenant(original, home)
    ids, cold = targets(home)
    token = TokenFile(home).create(["default"], "benchmark")[1]
    headers = f"Host: 127.0.0.1\r\nX-Stella-Tenant: default\r\nAuthorization: Bearer {token}\r\n\r\n"

    def get(path: str) -> bytes:
        return f"GET {path} HTTP/1.1\r\n{headers}".encode()

    chance = random.Random(1)
    hit, miss = b'"cached":true}', b'"cached":false}'
    with servers(home) as (bare, api):
        rounds = [
            (
                *load(*bare, [get("/bare")] * REQUESTS, FIXED),
                *load(*api, [get(f"/v1/lnm/linksets/{one}") for one in chance.choices(ids, k=REQUESTS)], hit),
            )
            for _ in range(ROUNDS + 1)
        ][1:]
        with connect(api[0]) as connection:
            sample = chance.sample(cold, min(MISSES, len(cold)))
            requests = [get(f"/v1/lnm/linksets/{one}?source={source}") for one, source in sample]
            miss_ms = statistics.median(timed(connection, request, miss) for request in requests)
            time.sleep(1)
            hit_ms = statistics.median(timed(connection, request, hit) for request in requests)

    bare_rate, bare_cpu, hit_rate, hit_cpu = map(statistics.median, zip(*rounds, strict=True))
    print(f"{len(ids):,} linksets; medians of {ROUNDS} rounds, {CONNECTIONS} connections, with a token\n")
    print(f"{'':12}{'requests/s':>12}{'CPU us':>9}")
    print(f"{'bare route':12}{bare_rate:12,.0f}{bare_cpu:9.0f}")
    print(f"{'cache hit':12}{hit_rate:12,.0f}{hit_cpu:9.0f}")
    print(f"\nhits: {hit_rate / bare_rate:.0%} of the bare rate, {bare_cpu / hit_cpu:.0%} by CPU time (target: 35%)")
    print(f"miss: {miss_ms:.2f} ms, hit: {hit_ms:.2f} ms, {miss_ms / hit_ms:.1f} times (target: 5 at most)")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
