"""Query strings and bodies as typed records, within limits."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct, inspect
from starlette.requests import ClientDisconnect, Request

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.web.operations import Call
from concelier_pipeline.web.problems import Refusal

MOST_QUERY_BYTES = 16 << 10

Record = TypeVar("Record", bound=Struct)


def query_reader(kind: type[Record]) -> Callable[[bytes], Record]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    repeatable = {field.encode_name: isinstance(field.type, inspect.ListType) for field in info.fields}
    defaults = kind()

    def read(query: bytes) -> Record:
        if not query:
            return defaults
        if len(query) > MOST_QUERY_BYTES:
            raise Refusal(414, "too_large", f"the query string is over {MOST_QUERY_BYTES >> 10} KiB")
        values: dict[str, Any] = {}
        for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
            if name not in repeatable:
                raise UsageError(f"no parameter {name[:100]!r}; this route takes: {', '.join(repeatable) or 'none'}")
            if repeatable[name]:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise UsageError(f"the parameter {name} is given twice, and takes one value")
            else:
                values[name] = value
        try:
            return msgspec.convert(values, kind, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"a query parameter is wrong: {str(error)[:500]}") from None

    return read


async def read_body(call: Call, most_bytes: int) -> bytes:
    request = Request(call.scope, call.receive)
    too_large = Refusal(413, "too_large", f"the body is over {most_bytes >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise too_large
    except ClientDisconnect:
        raise UsageError("the body was cut short") from None
    return bytes(body)


def decode_body(body: bytes, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(decode_text(body), type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UsageError(f"the body is not the JSON that this route takes: {str(error)[:500]}") from None
