"""Loads the published JSON Schemas."""

from importlib.resources import files
from typing import Any

import msgspec


def schema_of(name: str) -> dict[str, Any]:
    return msgspec.json.decode(files(__name__).joinpath(f"{name}.schema.json").read_bytes(), type=dict[str, Any])
