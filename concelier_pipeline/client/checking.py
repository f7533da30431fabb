"""Holds the methods of the Python API that check packages and SBOMs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from concelier_pipeline.client.base import TenantAccess
from concelier_pipeline.client.values import Files, as_list, as_paths, as_plain, purls_and_sboms, warn_of_gaps
from concelier_pipeline.formats.vex import read_vex_file
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.gate.checking import CheckRequest, check
from concelier_pipeline.queries.gate.result import GateRule, gate_rule
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.tables.answers import MatchLine, match_lines
from concelier_pipeline.queries.tables.backtests import BacktestLine, backtest_lines
from concelier_pipeline.queries.tables.columns import columns_of
from concelier_pipeline.queries.tables.frames import frame


class CheckingMethods(TenantAccess):
    def match(
        self,
        purls: str | Iterable[str] = (),
        *,
        sbom: Path | str | None = None,
        vex: Files = (),
        product: str | None = None,
        watch: str | None = None,
    ) -> pd.DataFrame:
        """A row for each source's claim in each finding, and one for each component that could not be checked."""
        report = self._match(purls, sbom, vex, product, watch)
        warn_of_gaps(report.notices, report.stale_feeds)
        found = frame(columns_of(MatchLine), match_lines(report))
        found.attrs["coverage"] = as_plain(report.coverage)
        return found

    def match_report(
        self,
        purls: str | Iterable[str] = (),
        *,
        sbom: Path | str | None = None,
        vex: Files = (),
        product: str | None = None,
        watch: str | None = None,
        fail_on: str | Iterable[str] = (),
        only_fixable: bool = False,
        only_new: bool = False,
        allow_unchecked: bool = False,
    ) -> dict[str, Any]:
        """The whole report, as `concelier match --json` gives it. With `fail_on`, it has a `gate`."""
        rule = gate_rule(as_list(fail_on), only_fixable, only_new, allow_unchecked)
        return dict(as_plain(self._match(purls, sbom, vex, product, watch, rule)))

    def backtest(self, purls: str | Iterable[str] = (), *, sbom: Path | str | None = None) -> pd.DataFrame:
        """A row for each period in which a source said one thing of a flaw, and one for each unchecked component.

        `attrs["sources"]` has each source's totals.
        """
        asked, sboms = purls_and_sboms(purls, sbom)
        with self._catalog() as catalog:
            report = backtest(catalog, self._settings, asked, sboms)
        warn_of_gaps(report.notices, report.stale_feeds)
        found = frame(columns_of(BacktestLine), backtest_lines(report))
        found.attrs["sources"] = as_plain(report.sources)
        return found

    def _match(
        self,
        purls: str | Iterable[str],
        sbom: Path | str | None,
        vex: Files,
        product: str | None,
        watch: str | None,
        rule: GateRule | None = None,
    ) -> MatchReport:
        asked, sboms = purls_and_sboms(purls, sbom)
        statements = [statement for file in as_paths(vex) for statement in read_vex_file(file)]
        with self._catalog() as catalog:
            return check(catalog, self._settings, CheckRequest(asked, sboms, Vex(statements, product), watch, rule))
