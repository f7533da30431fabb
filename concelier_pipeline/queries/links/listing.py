"""Lists a tenant's links, unlinks and refusals, each with its state."""

from collections.abc import Collection
from typing import Annotated, Literal

from concelier_pipeline.model.curation import MembershipEdit, edit_in_words
from concelier_pipeline.model.decision import Withdrawal
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.shapes import RequiredTime, WritesEveryKey, shown
from concelier_pipeline.queries.links.paths import why_ineffective
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.edit_log import edit_log
from concelier_pipeline.snapshot.view import View


class ListedEdit(WritesEveryKey, frozen=True):
    """A link, an unlink, or the refusal of a suggested duplicate."""

    action: EditAction
    record: str
    flaw: Annotated[str, shown("The flaw's id at the time. For an unlink, the alias that is ignored.")]
    author: str
    why: str
    at: RequiredTime
    state: Literal["standing", "ineffective", "withdrawn"]
    cause: Annotated[str | None, shown("Why an edit that is not withdrawn has no effect, or not all of it.")]
    withdrawal: Withdrawal | None

    @classmethod
    def of(cls, view: View, made: MembershipEdit, latest: MembershipEdit) -> "ListedEdit":
        """`made` is the revision that made the edit. `latest` is the same revision, or else its withdrawal."""
        stated = made.action, made.record, made.flaw, made.author, made.why, made.at
        if latest.is_withdrawn:
            return cls(*stated, "withdrawn", None, Withdrawal(latest.at, latest.author, latest.why))
        cause = why_ineffective(view, made)
        return cls(*stated, "ineffective" if cause else "standing", cause, None)

    @property
    def in_words(self) -> str:
        return edit_in_words(self.action, self.record, self.flaw)


def listed_edits(
    catalog: Catalog, action: EditAction | None = None, names: Collection[str] | None = None
) -> list[ListedEdit]:
    """Returns the edits, the latest first. An edit that was withdrawn and made again is listed once."""
    log = [edit for _, edit in edit_log(catalog, names) if action in (None, edit.action)]
    made = {edit.record_id: edit for edit in log if not edit.is_withdrawn}
    latest = {edit.record_id: edit for edit in log}
    view = View(catalog.store, catalog.revision)
    if log:
        # One batch of reads serves nearly all the questions about single edits.
        view.graph.keys_of(view.graph.named({name for edit in made.values() for name in edit.pair.ids}))
    in_order = dict.fromkeys(edit.record_id for edit in reversed(log))
    return [ListedEdit.of(view, made[record_id], latest[record_id]) for record_id in in_order]


def edits_of_flaw(catalog: Catalog, linkset: Linkset) -> list[ListedEdit]:
    """Returns the edits that name the flaw or one of its records. A bundle's edits are listed in its own linkset."""
    bundles = {fold(member.advisory_id) for member in linkset.members if member.bundle}
    return listed_edits(catalog, names={fold(linkset.advisory_id), *(set(map(fold, linkset.aliases)) - bundles)})
