"""Parameters that several routes take."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

AS_OF = "A time or a run id: gives the answer of that moment."

AdvisoryId = Annotated[str, Path(alias="advisoryId", description="A CVE, or any source's id for the flaw.")]
AsOf = Annotated[str | None, Query(alias="asOf", description=AS_OF)]


class IncludeOptions(BaseModel):
    """Which parts of a linkset the answer has."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel)

    include_conflicts: bool = Field(True, description="With false, `conflicts` is left out.")
    include_observations: bool = Field(False, description="Adds the members, and all that each of them says.")
