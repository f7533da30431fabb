"""Defines the columns that the UI shows for each asset: its documents' fields, as `concelier export` writes them."""

from typing import Any

import dagster as dg
import msgspec

from concelier_pipeline.model.documents import CacheDocument, LinksetDocument, ObservationDocument
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.model.shapes import is_time, shown_fields
from concelier_pipeline.queries.tables.tidy import TABLES


def _type_name(schema: dict[str, Any]) -> str:
    """Returns the type name to show for a field, given the field's JSON Schema."""
    schema = schema.get("anyOf", [schema])[0]
    if schema.get("format") == "date-time":
        return "timestamp"
    return str(schema.get("type", "object" if "$ref" in schema else "string"))


def _of_shape(shape: type[msgspec.Struct]) -> dg.TableSchema:
    fields = shown_fields(shape)
    schemas, _ = msgspec.json.schema_components([field.type for field in fields])
    return dg.TableSchema(
        [
            dg.TableColumn(
                field.json_name, "timestamp" if is_time(field.type) else _type_name(schema), field.description
            )
            for field, schema in zip(fields, schemas, strict=True)
        ]
    )


def _of_event(event_type: str) -> dg.TableSchema:
    properties = schema_of(event_type)["properties"]
    return dg.TableSchema(
        [dg.TableColumn(name, _type_name(field), field["description"]) for name, field in properties.items()]
    )


def _of_table(name: str, prefix: str = "") -> list[dg.TableColumn]:
    return [
        dg.TableColumn(prefix + column, "timestamp" if is_time(kind) else _type_name(msgspec.json.schema(kind)))
        for column, kind in TABLES[name].columns.items()
    ]


BY_ASSET = {
    "epss": dg.TableSchema(_of_table("epss")),
    "findings": dg.TableSchema(_of_table("findings")),
    "tables": dg.TableSchema([column for name in TABLES for column in _of_table(name, f"{name}.")]),
    "observations": _of_shape(ObservationDocument),
    "linksets": _of_shape(LinksetDocument),
    "linkset_cache": _of_shape(CacheDocument),
    "emitted_events": _of_event(OBSERVATION_UPDATED),
}
