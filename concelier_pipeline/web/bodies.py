"""Reads and parses request bodies.

Routes do not declare FastAPI body parameters. FastAPI would read those before it checks the token, and would parse
them only under a JSON content type. Its own size limit answers in plain text, not in this API's error shape.
"""

from typing import TypeVar

import msgspec
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import TooLargeError, UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.web.access.route_guards import TenantReader, refuse_other_sites
from concelier_pipeline.web.errors import first_validation_error

StructT = TypeVar("StructT", bound=msgspec.Struct)
ModelT = TypeVar("ModelT", bound=BaseModel)


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = TooLargeError(f"the body is over {max_bytes >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        # A chunked body has no Content-Length, so its size is checked as it arrives.
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise UsageError("the body was cut short") from None
    return bytes(body)


def parse_struct(body: bytes, struct: type[StructT]) -> StructT:
    try:
        return msgspec.json.decode(decode_text(body), type=struct)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _invalid_body(str(error)) from None


def parse_model(body: bytes, model: type[ModelT]) -> ModelT:
    try:
        # Strict, because JSON has its own numbers and booleans: "1" is not taken for 1.
        return model.model_validate_json(decode_text(body), strict=True)
    except ValidationError as error:
        raise _invalid_body(first_validation_error(error.errors(include_url=False, include_input=False))) from None
    except UnicodeError as error:
        raise _invalid_body(str(error)) from None


def _invalid_body(cause: str) -> UsageError:
    return UsageError(f"the body is not the JSON that this route takes: {shortened(cause, 500)}")


async def read_write_request(
    request: Request, tenant: TenantReader, shape: type[StructT], max_bytes: int = 1 << 20
) -> StructT:
    """Reads and parses the JSON body of a request that writes.

    It checks first that the tenant exists, so that an error about the body does not reveal whether it does.
    """
    refuse_other_sites(request)
    await tenant.read(lambda _: None, quick=True)
    return parse_struct(await read_body(request, max_bytes), shape)
