"""Defines the JSON shape that the API's errors share, and the exception for errors that exist only in HTTP."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from concelier_pipeline.model.text import shortened

log = logging.getLogger("uvicorn.error")


class Problem(Struct, omit_defaults=True):
    error: str
    message: str
    # The linksets to choose from. Only the error `ambiguous` has them.
    choices: list[str] = []


class ApiError(Exception):
    """An error that exists only in HTTP. For any other error, raise an exception from `model.errors`."""

    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


def first_validation_error(errors: Sequence[Mapping[str, Any]]) -> str:
    """Formats Pydantic's first error, as in `query.pageSize: Input should be less than or equal to 200`."""
    location = shortened(".".join(map(str, errors[0]["loc"])))
    return f"{location}: {errors[0]['msg']}" if location else str(errors[0]["msg"])
