"""A shape is declared once, as a Struct. Documents, frames, Dagster's columns and OpenAPI are derived from it.

A field that users see has a description:

    title: Annotated[str | None, shown("The source's summary.")] = None
"""

from functools import cache
from typing import Annotated, Any, NamedTuple, get_type_hints

from msgspec import Meta, Struct
from msgspec.structs import fields

# UTC text. It becomes a timestamp in frames, Parquet and Dagster.
Time = Annotated[str | None, "time"]
RequiredTime = Annotated[str, "time"]
# A severity band. It becomes an ordered category in a frame.
Band = Annotated[str | None, "band"]


class OmitsDefaults(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """Writes JSON with camelCase keys, and leaves out each field that has its default value."""


class WritesEveryKey(Struct, frozen=True, rename="camel", gc=False):
    """Writes JSON with camelCase keys, and always writes every key, so that readers need not test for keys."""


def shown(description: str, read_from: str = "") -> Meta:
    """Marks a field as shown to users, with this description.

    `read_from` lists the upstream keys that readers take the field from, so that a history reports a change only once.
    """
    return Meta(description=description, extra={"read_from": read_from.split()})


class ShownField(NamedTuple):
    name: str
    json_name: str
    type: Any
    description: str
    read_from: list[str]


@cache
def shown_fields(shape: type[Struct]) -> list[ShownField]:
    """Returns the shape's `shown` fields, in the order in which they are declared."""
    hints = get_type_hints(shape, include_extras=True)
    return [
        ShownField(field.name, field.encode_name, hints[field.name], mark.description, (mark.extra or {})["read_from"])
        for field in fields(shape)
        for mark in _marks(hints[field.name])
        if isinstance(mark, Meta) and mark.description
    ]


def is_time(kind: Any) -> bool:
    return "time" in _marks(kind)


def is_band(kind: Any) -> bool:
    return "band" in _marks(kind)


def _marks(kind: Any) -> tuple[Any, ...]:
    return getattr(kind, "__metadata__", ())
