"""Answers requests from the file system, so that a feed copied across an air gap needs no web server."""

from collections.abc import Iterator
from email.utils import formatdate
from pathlib import Path
from urllib.request import url2pathname

import httpx

from concelier_pipeline.feeds.limits import MIB


class LocalFiles(httpx.BaseTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        path = local_path(request.url)
        if not path.is_file():
            return httpx.Response(404)
        status = path.stat()
        tag = f'"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_size}"'
        if request.headers.get("If-None-Match") == tag:
            return httpx.Response(304)
        headers = {"ETag": tag, "Last-Modified": formatdate(status.st_mtime), "Content-Length": str(status.st_size)}
        return httpx.Response(200, headers=headers, content=_chunks(path))


def local_path(url: httpx.URL) -> Path:
    return Path(url2pathname(url.raw_path.partition(b"?")[0].decode()))


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            yield chunk
