"""Holds what `link`, `unlink` and `duplicates` share: their options, and the saving and reporting of an edit."""

import getpass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.links.editing import EditOutcome

RecordId = Annotated[str, Argument(metavar="RECORD", help="The record's own id, such as a GHSA.", show_default=False)]
OtherFlaw = Annotated[str, Argument(metavar="FLAW", help="Any id of the flaw.", show_default=False)]
EditReason = Annotated[
    str, Option(metavar="TEXT", help="Your reason, which is stored with the change.", show_default=False)
]
PreviewOnly = Annotated[bool, Option("--dry-run", help="Show what would change, and save nothing.")]
WithdrawEdit = Annotated[
    bool,
    Option("--withdraw", help="Withdraw your earlier change to this record and flaw. The history keeps that change."),
]
ListEdits = Annotated[
    bool, Option("--list", help="List the changes made with this command, and whether each still has its effect.")
]


def list_edits(action: EditAction, tenant: str, as_of: str | None, as_json: bool) -> None:
    from concelier_pipeline.cli.render.links import print_edits
    from concelier_pipeline.queries.links.listing import listed_edits

    with open_store(load_settings(), tenant) as store, store.snapshot():
        edits = listed_edits(catalog_of(store, as_of), action)
    if as_json:
        print_json(edits)
    else:
        print_edits(edits, action)


def save_edit(
    action: EditAction,
    ids: tuple[str, str],
    why: str,
    author: str | None,
    *,
    withdraw: bool,
    dry_run: bool,
    seen: str | None,
    tenant: str,
) -> "EditOutcome":
    from concelier_pipeline.operations.links.editing import EditRequest, edit_membership

    settings, request = load_settings(), EditRequest(action, *ids, why, author or getpass.getuser(), withdraw)
    with open_store(settings, tenant) as store:
        return edit_membership(store, settings, request, dry_run, seen)


def report_edit(outcome: "EditOutcome", as_json: bool) -> None:
    """Prints the outcome. The exit status is 3 if the record stays where the curator does not want it."""
    from concelier_pipeline.cli.render.links import outcome_lines

    if as_json:
        print_json(outcome)
    else:
        say(*outcome_lines(outcome))
    if outcome.edit.state == "ineffective":
        raise Exit(DONE_WITH_PROBLEMS)


def require_one_use(is_listing: bool, record: str, as_of: str | None) -> None:
    if is_listing and record:
        raise UsageError("--list takes no ids. `concelier show FLAW` lists the edits of one flaw")
    if as_of is not None and not is_listing:
        raise UsageError("the past cannot be changed; --as-of goes only with --list")
