"""Holds the methods of the Python API that watch products, and judge their findings."""

import getpass
import warnings
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from concelier_pipeline.client.base import TenantAccess
from concelier_pipeline.client.values import (
    Files,
    as_list,
    as_paths,
    as_plain,
    as_time_text,
    purls_and_sboms,
    warn_of_gaps,
)
from concelier_pipeline.formats.sbom import sbom_bytes
from concelier_pipeline.model.files import path_text
from concelier_pipeline.queries.tables.columns import columns_of
from concelier_pipeline.queries.tables.frames import frame

if TYPE_CHECKING:
    from concelier_pipeline.queries.judgments.export import VexFormat


class WatchingMethods(TenantAccess):
    def watch(
        self, name: str, sbom: Path | str | None = None, *, vex: Files = (), product: str | None = None
    ) -> dict[str, Any]:
        """Watches a product's SBOM, or changes a watch, and says what was saved. What is not given stays as it is."""
        from concelier_pipeline.operations.watch import put_watch, vex_files

        data, file = (None, None) if sbom is None else (sbom_bytes(Path(sbom).expanduser()), path_text(Path(sbom).name))
        with self._store_to_write() as store:
            saved = put_watch(store, name, data, vex_files(as_paths(vex)), getpass.getuser(), product, file=file)
        return dict(as_plain(saved))

    def unwatch(self, name: str) -> None:
        from concelier_pipeline.operations.watch import remove_watch

        with self._store_to_write() as store:
            remove_watch(store, name, getpass.getuser())

    def undo_watch(self, name: str) -> dict[str, Any]:
        """Undoes a watch's latest change, as `concelier watch undo` does."""
        from concelier_pipeline.operations.watch_undo import undo_change

        with self._store_to_write() as store:
            return dict(as_plain(undo_change(store, name, getpass.getuser())))

    def watches(self) -> list[dict[str, Any]]:
        """Each present watch with its counts, as `concelier watch list --json` gives them."""
        from concelier_pipeline.queries.watches.listing import listed_watches

        with self._present() as store:
            return list(as_plain(listed_watches(store, self._settings)))

    def watch_report(self, name: str) -> dict[str, Any]:
        """A watch's report, as `concelier watch show --json` gives it, now or at `as_of`."""
        from concelier_pipeline.queries.watches.stored import match_watch

        with self._catalog() as catalog:
            return dict(as_plain(match_watch(catalog.store, self._settings, name, as_of=self.as_of)))

    def watch_history(self, name: str) -> dict[str, Any]:
        """A watch's whole history, as `concelier watch history --all --json` gives it."""
        from concelier_pipeline.queries.watches.history import watch_history

        with self._present() as store:
            return dict(as_plain(watch_history(store, name, None)))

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
        warn_of_gaps(answer.notices, ())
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
            as_time_text(expires_at),
            author or getpass.getuser(),
        )
        judging = Judging(advisory_id, why, author, expiry, justification, package, only_this_binary, product)
        file, listed = None if vex is None else Path(vex).expanduser(), next(iter(purls_and_sboms((), sbom)[1]), None)
        with self._store_to_write() as store:
            return dict(as_plain(judge(store, self._settings, judging, as_list(watch), file, listed, dry_run)))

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
