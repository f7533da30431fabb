"""Holds the methods of the Python API that decide, link and correct."""

import getpass
import warnings
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from concelier_pipeline.client.base import TenantAccess
from concelier_pipeline.client.values import as_list, as_plain, as_time_text
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import UsageError

if TYPE_CHECKING:
    from concelier_pipeline.operations.decision_log import Decided


class DecisionList(list[dict[str, Any]]):
    """Lists the decisions that were made or withdrawn. Its attributes tell the rest of the result."""

    def __init__(self, decided: "Decided") -> None:
        result = as_plain(decided)
        super().__init__(result["decisions"])
        self.effects: dict[str, Any] | None = result["effects"]
        self.skipped: list[dict[str, str]] = result["skipped"]
        self.replaced: list[dict[str, Any]] = result["replaced"]
        self.seen, self.batch = decided.seen, decided.batch


class CuratingMethods(TenantAccess):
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
        expiry = as_time_text(expires_at)
        author, named = author or getpass.getuser(), None if spans is None else as_list(spans)
        ruling = decide.Ruling(reason, why, author, prefer, acknowledge, scorer, expiry, record, named)
        with self._store_to_write() as store:
            if advisory_ids is None:
                return DecisionList(decide.decide_matching(store, checked_search(**where or {}), ruling, seen, dry_run))
            return DecisionList(decide.decide(store, as_list(advisory_ids), ruling, seen=seen, dry_run=dry_run))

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

        names, author = as_list(advisory_ids), author or getpass.getuser()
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
            return list(as_plain(duplicate_queue(catalog).page(catalog).items))

    def membership_edits(self) -> list[dict[str, Any]]:
        """Every link, unlink and refused duplicate, the latest first, with its state."""
        from concelier_pipeline.queries.links.listing import listed_edits

        with self._catalog() as catalog:
            return list(as_plain(listed_edits(catalog)))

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
        return dict(as_plain(outcome))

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
            return dict(as_plain(correct(store, self._settings, request, seen, dry_run)))

    def export_correction(self, advisory_id: str, folder: Path | str) -> dict[str, Any]:
        """Writes the changes to send to the sources, and gives what `concelier export correction --json` does."""
        from concelier_pipeline.operations.correction_files import write_upstream_changes

        with self._catalog() as catalog:
            return dict(as_plain(write_upstream_changes(catalog, advisory_id, Path(folder).expanduser())))
