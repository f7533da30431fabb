"""Builds the table of watched products' findings."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.shapes import Band, Time
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.store.protocol import PAGE_SIZE


class FindingLine(NamedTuple):
    watch: str
    state: str
    reason: str | None
    purl: str | None = None
    linkset: str | None = None
    title: str | None = None
    verdict: str | None = None
    band: Band = None
    known_exploited: bool = False
    epss: float | None = None
    fixed_in: Words = ()
    since: Time = None
    suppressed_by: str | None = None
    author: str | None = None
    expires_at: Time = None
    finding_id: str | None = None
    vex_status: str | None = None
    reopened_because: str | None = None


def finding_lines(catalog: Catalog) -> Iterator[FindingLine]:
    """Yields a line for each finding, and then lines for what was not checked.

    Without those last lines, a product could look clean only because data is missing.
    """
    from concelier_pipeline.queries.watches.findings import stored_findings
    from concelier_pipeline.queries.watches.listing import gaps_of_last_run

    for batch in batched(stored_findings(catalog), PAGE_SIZE):
        scores = epss_of(catalog, (finding.advisory_id for *_, finding in batch if finding.advisory_id))
        for watch, finding_id, since, finding in batch:
            yield FindingLine(
                watch=watch,
                state="suppressed" if finding.suppressed_by else "open",
                reason=finding.reason,
                purl=finding.purl,
                linkset=finding.advisory_id,
                title=finding.title,
                verdict=finding.verdict,
                band=finding.band,
                known_exploited=finding.known_exploited,
                epss=score.score if (score := scores.get(finding.advisory_id or "")) else None,
                fixed_in=finding.fixed_in,
                since=since,
                suppressed_by=finding.suppressed_by,
                author=finding.author,
                expires_at=finding.expires_at,
                finding_id=finding_id,
                vex_status=finding.vex_status,
                reopened_because=finding.reopened_because,
            )
    for watch, gap in () if catalog.moment else gaps_of_last_run(catalog.store):
        yield FindingLine(watch, "unchecked", gap)
