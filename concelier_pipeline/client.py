"""The Python API, which gives one tenant as pandas frames. In the store, it changes only decisions and watches."""

import getpass
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd
from msgspec.structs import astuple

from concelier_pipeline.formats.sbom import Sbom, read_sbom_file, sbom_bytes
from concelier_pipeline.formats.vex import read_vex_file
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.flaw import flaw_document, watches_hit_by
from concelier_pipeline.queries.gate.checking import CheckRequest, check
from concelier_pipeline.queries.gate.result import GateRule, gate_rule
from concelier_pipeline.queries.history.entries import Entry
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.queries.match.report import MatchReport, StaleFeed
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.queries.tables.answers import MatchLine, UnreadLine, match_lines, unread_lines
from concelier_pipeline.queries.tables.backtests import BacktestLine, backtest_lines
from concelier_pipeline.queries.tables.columns import Tidy, columns_of
from concelier_pipeline.queries.tables.frames import frame
from concelier_pipeline.queries.tables.linksets import lines_of_pages
from concelier_pipeline.queries.tables.observations import ALL_REVISIONS
from concelier_pipeline.queries.tables.parquet import parquet_files
from concelier_pipeline.queries.tables.tidy import TABLES, table_named
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of, look_up
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state

if TYPE_CHECKING:
    from concelier_pipeline.operations.decision_log import Decided
    from concelier_pipeline.queries.judgments.export import VexFormat

_Files = Path | str | Iterable[Path | str]


class DecisionList(list[dict[str, Any]]):
    """Lists the decisions that were made or withdrawn. Its attributes tell the rest of the result."""

    def __init__(self, decided: "Decided") -> None:
        result = _plain(decided)
        super().__init__(result["decisions"])
        self.effects: dict[str, Any] | None = result["effects"]
        self.skipped: list[dict[str, str]] = result["skipped"]
        self.replaced: list[dict[str, Any]] = result["replaced"]
        self.seen, self.batch = decided.seen, decided.batch


class Advisories:
    """A tenant's advisories, now or as they were at `as_of`: a time or a run id.

    `tenant` and `home` default as they do for the commands. Each call opens the store afresh and sees one moment.
    """

    def __init__(
        self, tenant: str | None = None, home: Path | str | None = None, as_of: str | date | None = None
    ) -> None:
        self.tenant = tenant if tenant is not None else os.environ.get("CONCELIER_TENANT") or DEFAULT_TENANT
        self.as_of = as_of.isoformat() if isinstance(as_of, date) else as_of
        self._settings = load_settings(home)
        # Fail here on a wrong tenant or time, and not at the first query.
        with self._catalog():
            pass

    def __repr__(self) -> str:
        return f"Advisories(tenant={self.tenant!r}, home={str(self._settings.home)!r}, as_of={self.as_of!r})"

    @contextmanager
    def _catalog(self) -> Iterator[Catalog]:
        with open_store(self._settings, self.tenant) as store, store.snapshot():
            yield catalog_of(store, self.as_of)

    def _warn_if_behind(self, catalog: Catalog, of_linksets: bool = True) -> None:
        for notice in notices_about(catalog, load_state(catalog.store), of_linksets):
            warnings.warn(notice, stacklevel=4)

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
        return dict(_plain(document))

    def history(self, advisory_id: str) -> pd.DataFrame:
        """A row for each change to one flaw, oldest first."""
        with self._catalog() as catalog:
            found = history(catalog.store, advisory_id, self.as_of)
        return frame(columns_of(Entry), map(astuple, found.entries))

    def match(
        self,
        purls: str | Iterable[str] = (),
        *,
        sbom: Path | str | None = None,
        vex: _Files = (),
        product: str | None = None,
        watch: str | None = None,
    ) -> pd.DataFrame:
        """A row for each source's claim in each finding, and one for each component that could not be checked."""
        report = self._match(purls, sbom, vex, product, watch)
        _warn_of_gaps(report.notices, report.stale_feeds)
        found = frame(columns_of(MatchLine), match_lines(report))
        found.attrs["coverage"] = _plain(report.coverage)
        return found

    def match_report(
        self,
        purls: str | Iterable[str] = (),
        *,
        sbom: Path | str | None = None,
        vex: _Files = (),
        product: str | None = None,
        watch: str | None = None,
        fail_on: str | Iterable[str] = (),
        only_fixable: bool = False,
        only_new: bool = False,
        allow_unchecked: bool = False,
    ) -> dict[str, Any]:
        """The whole report, as `concelier match --json` gives it. With `fail_on`, it has a `gate`."""
        rule = gate_rule(_listed(fail_on), only_fixable, only_new, allow_unchecked)
        return dict(_plain(self._match(purls, sbom, vex, product, watch, rule)))

    def backtest(self, purls: str | Iterable[str] = (), *, sbom: Path | str | None = None) -> pd.DataFrame:
        """A row for each period in which a source said one thing of a flaw, and one for each unchecked component.

        `attrs["sources"]` has each source's totals.
        """
        asked, sboms = _packages(purls, sbom)
        with self._catalog() as catalog:
            report = backtest(catalog, self._settings, asked, sboms)
        _warn_of_gaps(report.notices, report.stale_feeds)
        found = frame(columns_of(BacktestLine), backtest_lines(report))
        found.attrs["sources"] = _plain(report.sources)
        return found

    def decide(
        self,
        advisory_ids: str | Iterable[str] | None,
        reason: str,
        *,
        why: str,
        prefer: str | None = None,
        acknowledge: bool = False,
        scorer: str | None = None,
        record: str | None = None,
        spans: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
        expires_at: str | date | None = None,
        author: str | None = None,
        seen: str | None = None,
        dry_run: bool = False,
    ) -> DecisionList:
        """Decides one conflict of each of these flaws, such as a search's `linkset` column: all of them, or none.

        With None for the flaws, it decides every open conflict that a search with the filters in `where` finds.
        """
        from concelier_pipeline.operations import decide
        from concelier_pipeline.queries.search.filters import checked_search

        if (advisory_ids is None) == (where is None):
            raise UsageError("give the ids of flaws, or None and a search in `where`")
        expiry = expires_at.isoformat() if isinstance(expires_at, date) else expires_at
        author, named = author or getpass.getuser(), None if spans is None else _listed(spans)
        ruling = decide.Ruling(reason, why, author, prefer, acknowledge, scorer, expiry, record, named)
        with self._store_to_write() as store:
            if advisory_ids is None:
                return DecisionList(decide.decide_matching(store, checked_search(**where or {}), ruling, seen, dry_run))
            return DecisionList(decide.decide(store, _listed(advisory_ids), ruling, seen=seen, dry_run=dry_run))

    def withdraw(
        self,
        advisory_ids: str | Iterable[str],
        reason: str,
        *,
        why: str,
        decision_id: int | None = None,
        author: str | None = None,
        seen: str | None = None,
        dry_run: bool = False,
    ) -> DecisionList:
        """Withdraws the decisions on one conflict of each of these flaws, or only the one with `decision_id`."""
        from concelier_pipeline.operations.decide import withdraw

        names, author = _listed(advisory_ids), author or getpass.getuser()
        with self._store_to_write() as store:
            return DecisionList(
                withdraw(store, names, reason, why, author, decision_id=decision_id, seen=seen, dry_run=dry_run)
            )

    def undo_batch(
        self, batch: str, *, why: str, author: str | None = None, seen: str | None = None, dry_run: bool = False
    ) -> DecisionList:
        """Withdraws every decision of a batch."""
        from concelier_pipeline.operations.decide import undo_batch

        with self._store_to_write() as store:
            return DecisionList(undo_batch(store, batch, why, author or getpass.getuser(), seen=seen, dry_run=dry_run))

    def link(
        self,
        record: str,
        flaw: str,
        *,
        why: str = "",
        withdraw: bool = False,
        dry_run: bool = False,
        seen: str | None = None,
        author: str | None = None,
    ) -> dict[str, Any]:
        """Joins a record to a flaw, and gives what changed, as `concelier link --json` does."""
        return self._edit_membership(("link", record, flaw), why, author, withdraw, dry_run, seen)

    def unlink(
        self,
        record: str,
        flaw: str,
        *,
        why: str = "",
        withdraw: bool = False,
        dry_run: bool = False,
        seen: str | None = None,
        author: str | None = None,
    ) -> dict[str, Any]:
        """Ignores the alias that joins a record to a flaw. It warns if the record stays joined in another way."""
        return self._edit_membership(("unlink", record, flaw), why, author, withdraw, dry_run, seen)

    def refuse_duplicate(
        self, record: str, flaw: str, *, why: str, withdraw: bool = False, author: str | None = None
    ) -> dict[str, Any]:
        """Takes a pair out of the queue of duplicates. To accept a pair, use `link`."""
        return self._edit_membership(("refusal", record, flaw), why, author, withdraw, False, None)

    def duplicates(self) -> list[dict[str, Any]]:
        """The queue of suggested duplicates, each with its evidence and both sides."""
        from concelier_pipeline.queries.links.duplicates import duplicate_queue

        with self._catalog() as catalog:
            return list(_plain(duplicate_queue(catalog).page(catalog).items))

    def membership_edits(self) -> list[dict[str, Any]]:
        """Every link, unlink and refused duplicate, the latest first, with its state."""
        from concelier_pipeline.queries.links.listing import listed_edits

        with self._catalog() as catalog:
            return list(_plain(listed_edits(catalog)))

    def _edit_membership(
        self,
        pair: tuple[EditAction, str, str],
        why: str,
        author: str | None,
        withdraw: bool,
        dry_run: bool,
        seen: str | None,
    ) -> dict[str, Any]:
        from concelier_pipeline.operations.links.editing import EditRequest, edit_membership

        request = EditRequest(*pair, why, author or getpass.getuser(), withdraw)
        with self._store_to_write() as store:
            outcome = edit_membership(store, self._settings, request, dry_run, seen)
        if outcome.edit.cause:
            warnings.warn(outcome.edit.cause, stacklevel=3)
        return dict(_plain(outcome))

    def correct(
        self,
        advisory_id: str,
        purl: str,
        *,
        why: str,
        range: str | None = None,
        not_affected: bool = False,
        withdraw: bool = False,
        author: str | None = None,
        seen: str | None = None,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """States which versions of a package have the flaw, and gives what `concelier correct --json` does."""
        from concelier_pipeline.operations.correct import CorrectionRequest, correct

        request = CorrectionRequest(advisory_id, purl, why, author or getpass.getuser(), range, not_affected, withdraw)
        with self._store_to_write() as store:
            return dict(_plain(correct(store, self._settings, request, seen, dry_run)))

    def export_correction(self, advisory_id: str, folder: Path | str) -> dict[str, Any]:
        """Writes the changes to send to the sources, and gives what `concelier export correction --json` does."""
        from concelier_pipeline.operations.correction_files import write_upstream_changes

        with self._catalog() as catalog:
            return dict(_plain(write_upstream_changes(catalog, advisory_id, Path(folder).expanduser())))

    def watch(
        self, name: str, sbom: Path | str | None = None, *, vex: _Files = (), product: str | None = None
    ) -> dict[str, Any]:
        """Watches a product's SBOM, or changes a watch, and says what was saved. What is not given stays as it is."""
        from concelier_pipeline.operations.watch import put_watch, vex_files

        data, file = (None, None) if sbom is None else (sbom_bytes(Path(sbom).expanduser()), path_text(Path(sbom).name))
        with self._store_to_write() as store:
            saved = put_watch(store, name, data, vex_files(_paths(vex)), getpass.getuser(), product, file=file)
        return dict(_plain(saved))

    def unwatch(self, name: str) -> None:
        from concelier_pipeline.operations.watch import remove_watch

        with self._store_to_write() as store:
            remove_watch(store, name, getpass.getuser())

    def undo_watch(self, name: str) -> dict[str, Any]:
        """Undoes a watch's latest change, as `concelier watch undo` does."""
        from concelier_pipeline.operations.watch_undo import undo_change

        with self._store_to_write() as store:
            return dict(_plain(undo_change(store, name, getpass.getuser())))

    def watches(self) -> list[dict[str, Any]]:
        """Each present watch with its counts, as `concelier watch list --json` gives them."""
        from concelier_pipeline.queries.watches.listing import listed_watches

        with self._present() as store:
            return list(_plain(listed_watches(store, self._settings)))

    def watch_report(self, name: str) -> dict[str, Any]:
        """A watch's report, as `concelier watch show --json` gives it, now or at `as_of`."""
        from concelier_pipeline.queries.watches.stored import match_watch

        with self._catalog() as catalog:
            return dict(_plain(match_watch(catalog.store, self._settings, name, as_of=self.as_of)))

    def watch_history(self, name: str) -> dict[str, Any]:
        """A watch's whole history, as `concelier watch history --all --json` gives it."""
        from concelier_pipeline.queries.watches.history import watch_history

        with self._present() as store:
            return dict(_plain(watch_history(store, name, None)))

    def watch_sbom(self, name: str, number: int | None = None) -> bytes:
        """The SBOM that a watch had after the change with this number, or else now or at `as_of`."""
        from concelier_pipeline.queries.watches.stored import kept_sbom, stored_sbom, watch_row_at

        with self._catalog() as catalog:
            if number is None:
                return stored_sbom(watch_row_at(catalog, name))
            return kept_sbom(catalog.store, name, int(number)).data

    def where(self, text: str) -> pd.DataFrame:
        """A row for each watched component that has this name, purl, CPE or flaw, and for each gap in that answer."""
        from concelier_pipeline.queries.tables.where import WhereLine, where_lines
        from concelier_pipeline.queries.watches.where import where

        with self._catalog() as catalog:
            answer = where(catalog, self._settings, text)
        _warn_of_gaps(answer.notices, ())
        return frame(columns_of(WhereLine), where_lines(answer))

    def accept(
        self, advisory_id: str, package: str | None = None, *, why: str, expires_at: str | date, **where: Any
    ) -> dict[str, Any]:
        """Accepts the risk of a flaw, as `concelier accept` does, and gives the findings that are covered.

        Give `watch=`, a name or a list, or `vex=`, a file. The other keywords are the command's options: `sbom`,
        `only_this_binary`, `product`, `author` and `dry_run`.
        """
        return self._judge(advisory_id, package, why, expires_at, None, **where)

    def rule_out(
        self,
        advisory_id: str,
        package: str | None = None,
        *,
        justification: str,
        why: str = "",
        expires_at: str | date | None = None,
        **where: Any,
    ) -> dict[str, Any]:
        """States that a flaw does not affect a product. The other keywords are those of `accept`."""
        return self._judge(advisory_id, package, why, expires_at, justification, **where)

    def _judge(
        self,
        advisory_id: str,
        package: str | None,
        why: str,
        expires_at: str | date | None,
        justification: str | None,
        *,
        watch: str | Iterable[str] = (),
        vex: Path | str | None = None,
        sbom: Path | str | None = None,
        only_this_binary: bool = False,
        product: str | None = None,
        author: str | None = None,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        from concelier_pipeline.operations.judge import Judging, judge

        expiry, author = (
            expires_at.isoformat() if isinstance(expires_at, date) else expires_at,
            author or getpass.getuser(),
        )
        judging = Judging(advisory_id, why, author, expiry, justification, package, only_this_binary, product)
        file, listed = None if vex is None else Path(vex).expanduser(), next(iter(_packages((), sbom)[1]), None)
        with self._store_to_write() as store:
            return dict(_plain(judge(store, self._settings, judging, _listed(watch), file, listed, dry_run)))

    def judgments(self, watch: str | None = None) -> pd.DataFrame:
        """A row for each accepted risk and ruled-out flaw in each watch, with its state."""
        from concelier_pipeline.queries.judgments.listing import listed_judgments
        from concelier_pipeline.queries.tables.judgments import JudgmentLine, judgment_lines

        with self._catalog() as catalog:
            return frame(columns_of(JudgmentLine), judgment_lines(listed_judgments(catalog, self._settings, watch)))

    def withdraw_judgment(
        self, judgment: int, *, why: str, watch: str | None = None, author: str | None = None
    ) -> None:
        """Withdraws a judgment from one watch, or else from all that it covers."""
        from concelier_pipeline.operations.withdraw_judgments import withdraw_judgment

        with self._store_to_write() as store:
            withdraw_judgment(store, int(judgment), why, author or getpass.getuser(), watch)

    def export_vex(
        self, watch: str, format: "VexFormat" = "openvex", *, product: str | None = None, author: str | None = None
    ) -> dict[str, Any]:
        """Gives a watch's statements as an `openvex` or `cyclonedx` document, as `concelier export vex` does."""
        from concelier_pipeline.queries.judgments.export import export_vex

        with self._catalog() as catalog:
            document, notices = export_vex(catalog, self._settings, watch, format, product, author)
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return document

    def export_osv(self, folder: Path | str, osv_scanner: bool = False) -> dict[str, Any]:
        """Writes a mirror, and gives its summary, as `concelier export osv --json` does."""
        from concelier_pipeline.operations.osv_mirror import write_mirror

        with self._catalog() as catalog:
            mirror = write_mirror(catalog, Path(folder).expanduser(), osv_scanner)
            self._warn_if_behind(catalog)
        for notice in mirror.notices:
            warnings.warn(notice, stacklevel=2)
        return dict(_plain(mirror))

    def export_dataset(self, folder: Path | str, include: str | Iterable[str] = ()) -> dict[str, Any]:
        """Writes the public records as a data set, and gives its summary, as `concelier export dataset --json` does."""
        from concelier_pipeline.operations.dataset import write_dataset

        with self._catalog() as catalog:
            dataset = write_dataset(catalog, Path(folder).expanduser(), _listed(include))
            self._warn_if_behind(catalog)
        for notice in dataset.notices:
            warnings.warn(notice, stacklevel=2)
        return dict(_plain(dataset))

    @contextmanager
    def _present(self) -> Iterator[Store]:
        if self.as_of is not None:
            raise UsageError("this is known only for the present; use an `Advisories` without `as_of`")
        with self._catalog() as catalog:
            yield catalog.store

    def _store_to_write(self) -> AbstractContextManager[Store]:
        if self.as_of is not None:
            raise UsageError("the past cannot be changed; use an `Advisories` without `as_of`")
        return open_store(self._settings, self.tenant)

    def _match(
        self,
        purls: str | Iterable[str],
        sbom: Path | str | None,
        vex: _Files,
        product: str | None,
        watch: str | None,
        rule: GateRule | None = None,
    ) -> MatchReport:
        asked, sboms = _packages(purls, sbom)
        statements = [statement for file in _paths(vex) for statement in read_vex_file(file)]
        with self._catalog() as catalog:
            return check(catalog, self._settings, CheckRequest(asked, sboms, Vex(statements, product), watch, rule))


def _packages(purls: str | Iterable[str], sbom: Path | str | None) -> tuple[list[str], list[Sbom]]:
    if isinstance(purls, Path):
        raise UsageError("give an SBOM by name, as in match(sbom=path)")
    asked = _listed(purls)
    if wrong := [purl for purl in asked if not isinstance(purl, str)]:
        raise UsageError(f"{wrong[0]!r} is no purl; drop missing values first")
    return asked, [] if sbom is None else [read_sbom_file(Path(sbom).expanduser())]


def _warn_of_gaps(notices: Iterable[str], stale_feeds: Iterable[StaleFeed]) -> None:
    for notice in (*notices, *(f"The feed {feed.name} is past its age limit." for feed in stale_feeds)):
        warnings.warn(notice, stacklevel=3)


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _paths(given: _Files) -> list[Path]:
    return [Path(file).expanduser() for file in ([given] if isinstance(given, Path | str) else given)]


def _plain(value: object) -> Any:
    return msgspec.json.decode(canonical_json(value))
