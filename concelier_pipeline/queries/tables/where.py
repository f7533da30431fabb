"""Turns the answer of `where` into the lines of a frame."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.queries.watches.where import WhereAnswer


class WhereLine(NamedTuple):
    watch: str
    state: str
    reason: str | None
    purl: str | None = None
    name: str | None = None
    version: str | None = None
    # The ids of the component's open and suppressed findings.
    open: Words = ()
    suppressed: Words = ()


def where_lines(answer: WhereAnswer) -> Iterator[WhereLine]:
    """Yields a line for each component, and then a line without a purl for each watch that may hide more."""
    for hit in answer.items:
        still_open = tuple(finding.advisory_id for finding in hit.findings if not finding.suppressed_by)
        suppressed = tuple(finding.advisory_id for finding in hit.findings if finding.suppressed_by)
        yield WhereLine(hit.watch, hit.state, hit.reason, hit.purl, hit.name, hit.version, still_open, suppressed)
    for watch in answer.unchecked:
        yield WhereLine(watch.watch, "damaged" if watch.is_damaged else "unchecked", watch.reason)
