"""Reads what a check takes from a watch: its judgments, its SBOM, and the findings that runs have stored for it."""

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.queries.gate.baseline import flaw_in_package
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.watches.findings import decode_finding, rows_of, stored_findings
from concelier_pipeline.queries.watches.stored import named_sbom, watch_row_at, watch_vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, asked_time
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import MATCHED_WATCHES


class CheckedWatch:
    """Gives a watch as it was at the catalog's moment. Raises NotFoundError if nothing had that name then."""

    def __init__(self, catalog: Catalog, name: str) -> None:
        self._catalog, self._row = catalog, watch_row_at(catalog, name)
        self._vex = watch_vex(catalog.store, self._row, asked_time(catalog))

    def sbom(self) -> Sbom:
        return named_sbom(self._catalog, self._row)

    def judgments_with(self, given: Vex) -> Vex:
        """Returns the watch's judgments together with a request's own VEX. A product in the request wins."""
        statements = [*self._vex.statements, *given.statements]
        return self._vex._replace(statements=statements, product=given.product or self._vex.product)

    def stored_findings(self, settings: Settings) -> list[WatchedFinding] | None:
        """Returns the findings that runs have stored for the watch, or None if no run has matched the watch."""
        catalog, name = self._catalog, self._row.name
        if catalog.moment:
            stored = [finding for watch, _, _, finding in stored_findings(catalog) if watch == name]
        elif matched := catalog.store.select(MATCHED_WATCHES, ["version"], OneOf("name", [name])):
            stored = [decode_finding(row.body) for row in rows_of(catalog.store, name)]
            if matched[0][0] == self._row.version:
                return stored
        else:
            return None
        # The watch may have changed since that run. A flaw that its newer SBOM is rid of is new if it comes back.
        still_open = set(map(flaw_in_package, match(catalog, settings, sboms=[self.sbom()], vex=self._vex).findings))
        return [finding for finding in stored if finding.suppressed_by or flaw_in_package(finding) in still_open]
