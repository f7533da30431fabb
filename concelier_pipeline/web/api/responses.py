"""Successful answers. Routes return bytes, so that stored JSON goes out without being parsed and encoded again."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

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
    """JSON of several pieces is sent as they are made."""
    first = list(islice(pieces, 2))
    if len(first) == 1:
        return bytes_response(first[0])
    return StreamingResponse(chain(first, pieces), headers=_HEADERS, media_type="application/json")
