"""Builds the table of corrections."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.shapes import Time
from concelier_pipeline.packages.identity.package import normalised_name
from concelier_pipeline.queries.corrections.listing import list_corrections
from concelier_pipeline.snapshot.catalog import Catalog


class CorrectionLine(NamedTuple):
    id: str
    linkset: str
    package: str
    purl: str
    release: str | None
    range: str | None
    state: str
    reopened_because: str | None
    why: str
    author: str
    at: Time


def correction_lines(catalog: Catalog) -> Iterator[CorrectionLine]:
    for made in list_corrections(catalog):
        yield CorrectionLine(
            id=made.id,
            linkset=made.advisory_id,
            package=normalised_name(made.package),
            purl=made.package,
            release=made.release or None,
            range=made.range,
            state=made.state,
            reopened_because=made.reopened_because,
            why=made.why,
            author=made.author,
            at=made.at,
        )
