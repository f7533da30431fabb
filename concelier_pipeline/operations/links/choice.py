"""Works out which two ids a curator's request is about, and refuses a request that cannot be carried out."""

from concelier_pipeline.model.curation import MembershipEdit, edit_in_words
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold, is_advisory_id, is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.text import listed
from concelier_pipeline.queries.links.duplicates import LINKABLE_KINDS
from concelier_pipeline.queries.links.paths import copies_of, is_in_flaw, joining_ids
from concelier_pipeline.snapshot.catalog import Catalog, look_up
from concelier_pipeline.snapshot.edit_log import standing_edits
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack_linkset

_NEVER_MERGED = "two CVEs are never merged into one flaw"
_MOST_NAMED = 8


def checked_ids(record: str, flaw: str) -> tuple[str, str]:
    record, flaw = record.strip(), flaw.strip()
    for name, kind in ((record, "record"), (flaw, "flaw")):
        if not is_advisory_id(name):
            raise UsageError(f"give the id of the {kind}, such as {'GHSA-…' if kind == 'record' else 'CVE-2024-1234'}")
    if fold(record) == fold(flaw):
        raise UsageError(f"the record and the flaw are both {record}")
    if is_cve(record):
        advice = _NEVER_MERGED if is_cve(flaw) else f"give {flaw} as the record, and {record} as the flaw"
        raise UsageError(f"{record} is a CVE, and a CVE's own records always stay with it: {advice}")
    return record, flaw


class PairChoice:
    """Gives the ids to store for a request. A record's id is spelled as its source spells it."""

    def __init__(self, catalog: Catalog, record: str, flaw: str) -> None:
        self._catalog, self._view = catalog, View(catalog.store, catalog.revision)
        self._record, self._flaw = record, flaw

    def to_make(self, action: EditAction) -> tuple[str, str]:
        if not (copies := copies_of(self._view, fold(self._record))):
            aliased = sorted({node.advisory_id for node in self._view.graph.named([fold(self._record)])})
            advice = f"; it is only an alias in {listed(aliased, _MOST_NAMED)}" * bool(aliased)
            raise NotFoundError(f"no record has the id {self._record!r}{advice}")
        self._record = min(node.advisory_id for node in copies)
        flaw = {"link": self._flaw_to_link, "unlink": self._alias_to_ignore, "refusal": self._flaw_to_refuse}[action]()
        if same := self._standing(action, exactly=flaw):
            raise UsageError(f"{same[0].in_words} already, by {same[0].author} on {same[0].at[:10]}")
        return self._record, flaw

    def to_withdraw(self, action: EditAction) -> MembershipEdit:
        """Returns the standing edit. The flaw may be given by any id that leads to it now."""
        found = self._standing(action, exactly=self._flaw) or self._standing(action)
        if not found:
            raise NotFoundError(f"no standing {action} says that {edit_in_words(action, self._record, self._flaw)}")
        if found[1:]:
            others = listed((edit.flaw for edit in found), _MOST_NAMED)
            raise UsageError(f"{self._record} has several of them with that flaw; give one of these ids: {others}")
        return found[0]

    def _standing(self, action: EditAction, exactly: str | None = None) -> list[MembershipEdit]:
        """Returns the standing edits between the record and the flaw, or between the record and exactly this id."""
        record, graph = fold(self._record), self._view.graph
        edits = [edit for edit in standing_edits(self._catalog, [record]) if edit.action == action]
        if exactly:
            return [edit for edit in edits if set(edit.pair.ids) == {record, fold(exactly)}]
        keys = graph.keys_of_id(fold(self._flaw))
        return [edit for edit in edits if edit.pair.record == record and keys & graph.keys_of_id(edit.pair.flaw)]

    def _flaw_to_link(self) -> str:
        ours, theirs = self._single_flaw(self._record), self._single_flaw(self._flaw)
        if ours.advisory_id == theirs.advisory_id:
            raise UsageError(f"{self._record} is in {theirs.advisory_id} already")
        if unlinks := self._standing("unlink"):
            raise UsageError(f"{unlinks[0].in_words}. To join them again, withdraw that unlink")
        if is_cve(ours.advisory_id) and is_cve(theirs.advisory_id):
            is_linked = any(member.linked for member in ours.members if member.advisory_id == self._record)
            step = "withdraw its link to" if is_linked else "unlink it from"
            raise UsageError(
                f"{self._record} is in {ours.advisory_id}, and {_NEVER_MERGED}. "
                f"If it is in the wrong one, first {step} {ours.advisory_id}"
            )
        if is_cve(ours.advisory_id):
            raise UsageError(
                f"{self._record} is in {ours.advisory_id}, and a flaw keeps its CVE as its id. "
                f"Link {theirs.advisory_id} to {ours.advisory_id} instead"
            )
        return theirs.advisory_id

    def _single_flaw(self, name: str) -> Linkset:
        linkset = unpack_linkset(look_up(self._catalog, name).body)
        if linkset.kind not in LINKABLE_KINDS:
            kind = {"bundle": "a bundle", "erratum": "an erratum"}.get(linkset.kind, "a downstream advisory")
            raise UsageError(f"{name} is {kind}, and is about other flaws. A link joins two accounts of one flaw")
        return linkset

    def _alias_to_ignore(self) -> str:
        """Returns the flaw's id if some record lists both ids, or else the one id that joins the record to the flaw."""
        view, record, flaw = self._view, fold(self._record), fold(self._flaw)
        if self._standing("unlink", exactly=flaw) or any(
            flaw in (*node.cves, *node.ids) for node in view.graph.named([record])
        ):
            return self._spelled(flaw)
        if not is_in_flaw(view, record, flaw):
            raise UsageError(f"no alias joins {self._record} to {self._flaw}, so there is nothing to unlink")
        match [self._spelled(name) for name in joining_ids(view, record, flaw)]:
            case []:
                raise UsageError(f"only a link joins {self._record} to {self._flaw}. Withdraw that link instead")
            case [only]:
                return only
            case several:
                raise UsageError(
                    f"{self._record} does not name {self._flaw}, but aliases join it to "
                    f"{listed(several, _MOST_NAMED)}. Unlink it from each of those that is wrong"
                )

    def _spelled(self, name: str) -> str:
        spellings = (node.advisory_id for node in copies_of(self._view, name) if not is_cve(name))
        return min(spellings, default=name)

    def _flaw_to_refuse(self) -> str:
        ours, theirs = (unpack_linkset(look_up(self._catalog, name).body) for name in (self._record, self._flaw))
        suggested = ({edge.source, edge.target} for edge in ours.relationships if edge.evidence)
        is_refused = self._standing("refusal", exactly=theirs.advisory_id)
        if not is_refused and {ours.advisory_id, theirs.advisory_id} not in suggested:
            raise UsageError(f"{self._record} is not suggested as a duplicate of {self._flaw}")
        return theirs.advisory_id
