"""Defines the parameters that several routes take."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from concelier_pipeline.queries.gate.result import THRESHOLDS, GateRule, gate_rule

ADVISORY_ID = "A CVE, or any source's id for the flaw."
AS_OF = "A time or a run id: gives the answer of that moment."

Model = TypeVar("Model", bound=BaseModel)

AdvisoryId = Annotated[str, Path(alias="advisoryId", description=ADVISORY_ID)]
AsOf = Annotated[str | None, Query(alias="asOf", description=AS_OF)]


async def _gate_rule(
    fail_on: Annotated[
        list[str] | None,
        Query(alias="failOn", description=f"Adds `gate` to the answer. A threshold: {', '.join(THRESHOLDS)}."),
    ] = None,
    only_fixable: Annotated[bool, Query(alias="onlyFixable", description="Counts only findings with a fix.")] = False,
    only_new: Annotated[
        bool, Query(alias="onlyNew", description="Counts only what the watch lacks, or what has worsened.")
    ] = False,
    allow_unchecked: Annotated[
        bool, Query(alias="allowUnchecked", description="Passes uncovered packages and stale feeds.")
    ] = False,
) -> GateRule | None:
    return gate_rule(fail_on or (), only_fixable, only_new, allow_unchecked)


AskedGate = Annotated[GateRule | None, Depends(_gate_rule)]


class IncludeOptions(BaseModel):
    """Chooses which parts of a linkset the answer includes."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel)

    include_conflicts: bool = Field(True, description="With false, `conflicts` is left out.")
    include_observations: bool = Field(False, description="Adds the members, and all that each of them says.")


def query_parameters(model: type[BaseModel]) -> list[dict[str, Any]]:
    """Describes a model's fields for the OpenAPI document, for a route that calls `validated_query` itself."""
    return [
        {"name": name, "in": "query", "required": False, "description": schema["description"], "schema": schema}
        for name, schema in model.model_json_schema()["properties"].items()
    ]


def validated_query(model: type[Model], request: Request) -> Model:
    try:
        return model.model_validate(dict(request.query_params))
    except ValidationError as error:
        errors = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(errors) from None
