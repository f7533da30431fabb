"""Builds successful responses. Routes return bytes, so that stored JSON is sent without being parsed and re-encoded."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from concelier_pipeline.model.canonical import canonical_json

# The tenant is not in the URL, so a proxy that cached an answer could give it to another tenant.
_HEADERS = {"Cache-Control": "no-store"}


def json_response(value: Any) -> Response:
    return bytes_response(canonical_json(value))


def bytes_response(body: bytes, media_type: str = "application/json") -> Response:
    return Response(body, headers=_HEADERS, media_type=media_type)


def pieces_response(pieces: Iterator[bytes]) -> Response:
    """Returns JSON that is produced in chunks. If there is more than one, they are streamed as they are produced."""
    first = list(islice(pieces, 2))
    if len(first) == 1:
        return bytes_response(first[0])
    return StreamingResponse(chain(first, pieces), headers=_HEADERS, media_type="application/json")


def download_response(name: str, data: bytes, headers: Mapping[str, str] | None = None) -> Response:
    """Returns a user's file so that a browser saves it, and never shows it as a page."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    saving = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return Response(data, headers={**(headers or {}), **saving}, media_type="application/octet-stream")
