"""Keeps a VEX statement from clearing the records that a curator has joined to its flaw since it was made.

For example, a statement clears CVE-1, while GHSA-a is an open finding. If GHSA-a is then linked to CVE-1, the two
become one finding. That finding stays open until a statement covers GHSA-a as well.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from concelier_pipeline.model.curation import MembershipEdit
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.model.ids import fold, is_advisory_id, is_cve
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.edit_log import edit_log
from concelier_pipeline.snapshot.view import View


class _ViewWithEdits(View):
    """Shows a catalog's records with only some of its membership edits."""

    def __init__(self, catalog: Catalog, log: Sequence[MembershipEdit]) -> None:
        super().__init__(catalog.store, catalog.revision)
        self._pairs = list({edit.record_id: edit.pair for edit in log}.values())

    def _latest_edits(self, names: Collection[str]) -> list[EditedPair]:
        return [pair for pair in self._pairs if pair.record in names or pair.flaw in names]


class ProposedEdit(NamedTuple):
    """Holds an edit that a preview is about, and the records as they would be with it."""

    edit: MembershipEdit
    view: View


class LaterLinks:
    """Compares the flaws as they are with the flaws as they would be without the edits since some date."""

    def __init__(self, catalog: Catalog, proposed: ProposedEdit | None = None) -> None:
        self._catalog, self._proposed = catalog, [proposed.edit] if proposed else []
        self._now = proposed.view if proposed else View(catalog.store, catalog.revision)
        self._by_number_of_edits: dict[int, View] = {}

    @cached_property
    def _log(self) -> list[MembershipEdit]:
        stored = (edit for _, edit in edit_log(self._catalog))
        return [edit for edit in (*stored, *self._proposed) if edit.action != "refusal"]

    @cached_property
    def _edited_flaws(self) -> set[str]:
        ends = {name for edit in self._log for name in edit.pair.ids}
        return ends | self._now.graph.keys_of(self._now.graph.named([name for name in ends if not is_cve(name)]))

    def is_edited(self, flaw: str) -> bool:
        """Tells whether an edit can ever have changed this flaw. If not, every statement covers all its records."""
        return bool(self._log) and fold(flaw) in self._edited_flaws

    def covers(self, named: Sequence[str], date: str, flaw: str, record: str) -> bool:
        """Tells whether a statement with these ids and this date covers a record that a flaw's finding is based on."""
        earlier = [edit for edit in self._log if edit.at <= date]
        names = [fold(name.strip()) for name in named if is_advisory_id(name.strip())]
        if len(earlier) == len(self._log) or fold(record) in names[:1]:
            return True
        if len(earlier) not in self._by_number_of_edits:
            self._by_number_of_edits[len(earlier)] = _ViewWithEdits(self._catalog, earlier)
        then = self._by_number_of_edits[len(earlier)]
        meant_then, meant_now = _flaws_named(then, names), _flaws_named(self._now, names)
        for name in self._ids_in_flaw(fold(record), fold(flaw)):
            keys_then, keys_now = then.graph.keys_of_id(name), self._now.graph.keys_of_id(name)
            if keys_then & meant_then or (keys_then, meant_then) == (keys_now, meant_now):
                return True
        return False

    def _ids_in_flaw(self, record: str, flaw: str) -> list[str]:
        """Returns the ids that tie a record to the flaw: its own ids, or the ids that an erratum names upstream."""
        graph = self._now.graph
        if is_cve(record):
            return [record]
        edges = (edge for node in graph.records_with_id(record) for edge in node.edges)
        names = (record, *(fold(target) for kind, target in edges if kind == "upstream"))
        return [name for name in names if flaw in graph.keys_of_id(name)] or [flaw]


def _flaws_named(view: View, names: Sequence[str]) -> set[str]:
    """Returns the keys of the flaws that a statement names. A bundle counts only as the subject, which comes first."""
    found = [view.graph.keys_of_id(name) for name in names]
    return set().union(*found[:1], *(keys for keys in found if len(keys) == 1))
