"""Runs the application on uvicorn."""

import os
import socket
from contextlib import suppress

import uvicorn
from uvicorn.supervisors import Multiprocess

from concelier_pipeline.model.errors import ConcelierError


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ConcelierError(f"cannot listen on {host} port {port}: {cause}. Try another --host or --port") from None
    # Accepted connections inherit this option. A response's headers and body are written separately, and the body
    # must not wait for a TCP ack.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(listener: socket.socket, on_loopback: bool, workers: int) -> None:
    config = uvicorn.Config(
        f"concelier_pipeline.web.app:{'loopback_app' if on_loopback else 'exposed_app'}",
        factory=True,
        workers=workers,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
        # On a busy machine a worker starts slowly, and uvicorn's default would kill it as unresponsive.
        timeout_worker_healthcheck=60,
    )
    with suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])
