"""Successful answers. Routes return bytes, so that stored JSON goes out without being parsed and encoded again."""

from typing import Any

from fastapi import Response

from concelier_pipeline.model.canonical import canonical_json


def json_response(value: Any) -> Response:
    return bytes_response(canonical_json(value))


def bytes_response(body: bytes, media_type: str = "application/json") -> Response:
    # The tenant is not in the URL, so a proxy that cached this answer could give it to another tenant.
    return Response(body, headers={"Cache-Control": "no-store"}, media_type=media_type)
