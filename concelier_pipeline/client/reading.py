"""Holds the methods of the Python API that give tables, single flaws and exports."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import astuple

from concelier_pipeline.client.base import TenantAccess
from concelier_pipeline.client.values import as_list, as_plain
from concelier_pipeline.queries.flaw import flaw_document, watches_hit_by
from concelier_pipeline.queries.history.entries import Entry
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.queries.tables.answers import UnreadLine, unread_lines
from concelier_pipeline.queries.tables.columns import Tidy, columns_of
from concelier_pipeline.queries.tables.frames import frame
from concelier_pipeline.queries.tables.linksets import lines_of_pages
from concelier_pipeline.queries.tables.observations import ALL_REVISIONS
from concelier_pipeline.queries.tables.parquet import parquet_files
from concelier_pipeline.queries.tables.tidy import TABLES, table_named
from concelier_pipeline.snapshot.catalog import look_up
from concelier_pipeline.store.opening import open_store


class ReadingMethods(TenantAccess):
    def _frame(self, table: Tidy) -> pd.DataFrame:
        with self._catalog() as catalog:
            made = frame(table.columns, table.lines(catalog))
            self._warn_if_behind(catalog, of_linksets="linkset" in table.columns)
        return made

    def table(self, name: str) -> pd.DataFrame:
        """The frame that the method of this name gives, such as `conflicts`."""
        return self._frame(table_named(name))

    def observations(self, all_revisions: bool = False) -> pd.DataFrame:
        """A row for each record's current copy; with `all_revisions`, for every copy that ever arrived."""
        return self._frame((ALL_REVISIONS if all_revisions else TABLES)["observations"])

    def upstream_records(self, all_revisions: bool = False) -> pd.DataFrame:
        """The same copies as their sources published them, each as JSON text."""
        return self._frame((ALL_REVISIONS if all_revisions else TABLES)["upstream_records"])

    def linksets(self) -> pd.DataFrame:
        """A row for each flaw, erratum and bundle; `kind` tells them apart."""
        return self._frame(TABLES["linksets"])

    def members(self) -> pd.DataFrame:
        """A row for each member of each linkset, in order of precedence."""
        return self._frame(TABLES["members"])

    def scores(self) -> pd.DataFrame:
        """A row for each CVSS score that an active member gives a flaw."""
        return self._frame(TABLES["scores"])

    def ranges(self) -> pd.DataFrame:
        """A row for each interval of versions that an active member names."""
        return self._frame(TABLES["ranges"])

    def conflicts(self) -> pd.DataFrame:
        """A row for each claim in each conflict: who said which value."""
        return self._frame(TABLES["conflicts"])

    def disputed_spans(self) -> pd.DataFrame:
        """A row for each record that takes a side in a span of versions on which sources disagree."""
        return self._frame(TABLES["disputed_spans"])

    def weaknesses(self) -> pd.DataFrame:
        """A row for each CWE that an author gives a flaw."""
        return self._frame(TABLES["weaknesses"])

    def links(self) -> pd.DataFrame:
        """A row for each reference of an active member, and for each fix commit."""
        return self._frame(TABLES["links"])

    def exploitation(self) -> pd.DataFrame:
        """A row for each SSVC decision and each KEV entry."""
        return self._frame(TABLES["exploitation"])

    def changes(self) -> pd.DataFrame:
        """A row for each field that a revision of a record changed. `kind` tells meaning from reformatting."""
        return self._frame(TABLES["changes"])

    def resolutions(self) -> pd.DataFrame:
        """A row for each conflict that closed: how long it stood, and who changed their claim."""
        return self._frame(TABLES["resolutions"])

    def scoreboard(self) -> pd.DataFrame:
        """A row for each source against each other source, and one, with `other` null, that sums up the source."""
        return self._frame(TABLES["scoreboard"])

    def decisions(self) -> pd.DataFrame:
        """A row for each decision that was ever made, with its state."""
        return self._frame(TABLES["decisions"])

    def corrections(self) -> pd.DataFrame:
        """A row for each correction, with its state."""
        return self._frame(TABLES["corrections"])

    def findings(self) -> pd.DataFrame:
        """A row for each finding of each watched product, as of the last run, and for what was not checked."""
        return self._frame(TABLES["findings"])

    def components(self) -> pd.DataFrame:
        """A row for each component of each watched product."""
        return self._frame(TABLES["components"])

    def epss(self) -> pd.DataFrame:
        """A row for each CVE of the newest day of EPSS."""
        return self._frame(TABLES["epss"])

    def search(self, text: str = "", **filters: Any) -> pd.DataFrame:
        """The rows of `linksets` that match. The filters are the API's, as in `cwe="CWE-79", severity_min=7`.

        It gives every match, unless `page` or `page_size` is given. `attrs["total"]` is their number. The
        further column `watched_by` names the watched products that each flaw is a finding of.
        """
        import pandas as pd

        from concelier_pipeline.queries.search.filters import checked_search
        from concelier_pipeline.queries.search.searching import search

        asked, paged = checked_search(**{"q": text} | filters), not {"page", "page_size"}.isdisjoint(filters)
        with self._catalog() as catalog:
            found = search(catalog.store, asked, self.as_of, paged, sees_watches=True)
            made = frame(TABLES["linksets"].columns, lines_of_pages(found.catalog, found.pages()))
            self._warn_if_behind(catalog)
        made["watched_by"] = pd.Series([list(found.watches_of(key)) for key in found.keys], dtype=object)
        made.attrs["total"] = found.total
        return made

    def sql(self, query: str) -> pd.DataFrame:
        """Runs a read-only DuckDB query. The tables are named as the frames are."""
        from concelier_pipeline.queries.tables.sql import querying

        with self._catalog() as catalog, querying(catalog, query) as result:
            self._warn_if_behind(catalog)
            made: pd.DataFrame = result.df()
        return made

    def parquet_files(self) -> dict[str, Path]:
        """By name, each table's Parquet file in the home. They are reused until the tenant changes."""
        with self._catalog() as catalog:
            self._warn_if_behind(catalog)
            return parquet_files(catalog)

    def unread(self) -> pd.DataFrame:
        """A row for each open rejection, and for each file that was skipped when its feed was last read."""
        with open_store(self._settings, self.tenant) as store, store.snapshot():
            return frame(columns_of(UnreadLine), unread_lines(store))

    def show(self, advisory_id: str) -> dict[str, Any]:
        """One flaw, as `concelier show --json` gives it."""
        with self._catalog() as catalog:
            row = look_up(catalog, advisory_id)
            document = flaw_document(catalog, row, watches_hit_by(catalog, self._settings, row.advisory_id))
        return dict(as_plain(document))

    def history(self, advisory_id: str) -> pd.DataFrame:
        """A row for each change to one flaw, oldest first."""
        with self._catalog() as catalog:
            found = history(catalog.store, advisory_id, self.as_of)
        return frame(columns_of(Entry), map(astuple, found.entries))

    def export_osv(self, folder: Path | str, osv_scanner: bool = False) -> dict[str, Any]:
        """Writes a mirror, and gives its summary, as `concelier export osv --json` does."""
        from concelier_pipeline.operations.osv_mirror import write_mirror

        with self._catalog() as catalog:
            mirror = write_mirror(catalog, Path(folder).expanduser(), osv_scanner)
            self._warn_if_behind(catalog)
        for notice in mirror.notices:
            warnings.warn(notice, stacklevel=2)
        return dict(as_plain(mirror))

    def export_dataset(self, folder: Path | str, include: str | Iterable[str] = ()) -> dict[str, Any]:
        """Writes the public records as a data set, and gives its summary, as `concelier export dataset --json` does."""
        from concelier_pipeline.operations.dataset import write_dataset

        with self._catalog() as catalog:
            dataset = write_dataset(catalog, Path(folder).expanduser(), as_list(include))
            self._warn_if_behind(catalog)
        for notice in dataset.notices:
            warnings.warn(notice, stacklevel=2)
        return dict(as_plain(dataset))
