"""Builds the table of disputed spans."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.packages.identity.package import normalised_name
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.disputes import spans_of


class DisputedSpanLine(NamedTuple):
    linkset: str
    span: str
    package: str
    purl: str | None
    release: str | None
    versions: str
    start: str | None
    includes_start: bool
    end: str | None
    includes_end: bool
    source: str
    advisory_id: str
    verdict: str
    product: str | None


def disputed_span_lines(catalog: Catalog) -> Iterator[DisputedSpanLine]:
    spans = ((row.advisory_id, span) for page in catalog.pages() for row in page for span in spans_of(row))
    for linkset, span in spans:
        for record in span.records:
            yield DisputedSpanLine(
                linkset=linkset,
                span=span.id,
                package=normalised_name(span.package),
                purl=span.package if span.package.startswith("pkg:") else None,
                release=span.release or None,
                versions=span.versions.in_words,
                start=span.versions.start,
                includes_start=span.versions.includes_start,
                end=span.versions.end,
                includes_end=span.versions.includes_end,
                source=record.source,
                advisory_id=record.advisory_id,
                verdict="affected" if record in span.affected else "unaffected",
                product=record.product,
            )
