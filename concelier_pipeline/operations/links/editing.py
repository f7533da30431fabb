"""Previews and saves a membership edit: a link, an unlink, the refusal of a duplicate, or the withdrawal of one."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.curation import MembershipEdit
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.curation import curating, view_after
from concelier_pipeline.operations.judgments import checked_why_and_author
from concelier_pipeline.operations.links.choice import PairChoice, checked_ids
from concelier_pipeline.packages.distros.errata import flaws_behind
from concelier_pipeline.queries.effects.comparing import effects_of_rows
from concelier_pipeline.queries.effects.report import Effects
from concelier_pipeline.queries.links.listing import ListedEdit
from concelier_pipeline.queries.links.paths import copies_of
from concelier_pipeline.queries.links.preview import (
    LinksetMove,
    decision_notices,
    exploitation_notices,
    linkset_moves,
    successors_in,
)
from concelier_pipeline.queries.match.vex_links import ProposedEdit
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.snapshot.edit_log import edit_log
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.protocol import Store


class EditRequest(NamedTuple):
    action: EditAction
    record: str
    flaw: str
    why: str = ""
    author: str = ""
    withdraw: bool = False


class EditOutcome(WritesEveryKey, frozen=True):
    edit: Annotated[ListedEdit, shown("The edit, as it stands once it is saved.")]
    linksets: Annotated[tuple[LinksetMove, ...], shown("The linksets that join, split or change.")]
    effects: Effects
    notices: tuple[str, ...]
    seen: Annotated[str, shown("Give this with the write. It is refused if the preview is outdated by then.")]
    saved: bool = False


def edit_membership(
    store: Store, settings: Settings, request: EditRequest, dry_run: bool = False, seen: str | None = None
) -> EditOutcome:
    """Saves and publishes the edit. `seen` is from an earlier preview, which must still hold."""
    if dry_run:
        with store.snapshot():
            return preview_edit(catalog_of(store), request)
    why, author = checked_why_and_author(request.why, request.author)
    checked_ids(request.record, request.flaw)
    with curating(store, settings) as curation:
        try:
            with store.snapshot():
                edit, outcome = _planned(curation.catalog, request._replace(why=why, author=author))
        except (UsageError, NotFoundError) as error:
            if seen is None:
                raise
            raise OutdatedError(f"nothing was saved, because the preview no longer holds: {error}") from None
        if seen not in (None, outcome.seen):
            raise OutdatedError("nothing was saved, because the flaws have changed since the preview. Look at it again")
        curation.save([edit])
    return replace(outcome, saved=True)


def preview_edit(catalog: Catalog, request: EditRequest) -> EditOutcome:
    """Returns what the edit would change, and stores nothing. A preview needs no reason and no author."""
    if request.why:
        checked_why_and_author(request.why, request.author)
    return _planned(catalog, request)[1]


def _planned(catalog: Catalog, request: EditRequest) -> tuple[MembershipEdit, EditOutcome]:
    made, edit = _revision(catalog, request)
    view = view_after(catalog, [edit])
    listed = ListedEdit.of(view, made, edit)
    if listed.cause and edit.action == "link":
        raise UsageError(f"{edit.record} cannot be linked to {edit.flaw}: {listed.cause}")
    after = {} if edit.action == "refusal" else view.changed_rows()
    graph = View(catalog.store, catalog.revision).graph
    before = catalog.rows(set(after).union(*map(graph.keys_of_id, edit.pair.ids)))
    moves = tuple(linkset_moves(before, after))
    effects = effects_of_rows(catalog, after, ProposedEdit(edit, view), successors_in(moves)) if after else Effects()
    notices = (
        *exploitation_notices(before, moves),
        *decision_notices(catalog, before, before | after),
        *_erratum_notices(view, edit),
    )
    # A change to a linkset that has no part in the edit, such as a bundle's other CVE, does not outdate the preview.
    shown_keys = sorted({fold(move.advisory_id) for move in moves}.union(*map(graph.keys_of_id, edit.pair.ids)))
    versions = [before[key].content_hash for key in shown_keys if key in before]
    last_edit = [cursor for cursor, _ in edit_log(catalog, [edit.pair.record])][-1:]
    seen = sha256_hex(canonical_json([edit.pair, versions, last_edit, moves, effects, notices]))[:16]
    return edit, EditOutcome(listed, moves, effects, notices, seen)


def _revision(catalog: Catalog, request: EditRequest) -> tuple[MembershipEdit, MembershipEdit]:
    """Returns the revision that makes the edit, and the revision to save. They differ only for a withdrawal."""
    choice = PairChoice(catalog, *checked_ids(request.record, request.flaw))
    if request.withdraw:
        made = choice.to_withdraw(request.action)
        return made, replace(made, author=request.author, why=request.why, at=now(), is_withdrawn=True)
    record, flaw = choice.to_make(request.action)
    # An edit that is made again after a withdrawal is a new revision of the same record.
    record_id = f"LOCAL-{sha256_hex(canonical_json([request.action, fold(record), fold(flaw)]))[:16].upper()}"
    made = MembershipEdit(
        record_id=record_id,
        action=request.action,
        record=record,
        flaw=flaw,
        author=request.author,
        why=request.why,
        at=now(),
    )
    return made, made


def _erratum_notices(view: View, edit: MembershipEdit) -> Iterator[str]:
    if edit.action == "unlink" and not edit.is_withdrawn:
        copies = load_observations(view.store, [node.observation_id for node in copies_of(view, edit.pair.record)])
        if any(edit.pair.flaw in flaws_behind(copy) for copy in copies.values()):
            yield (
                f"{edit.record} also says that it fixes or passes on {edit.flaw}. That is no alias, so a match still "
                "counts it for that flaw."
            )
