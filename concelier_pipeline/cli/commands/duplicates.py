"""`concelier duplicates`: works through the suggested duplicates, accepting or refusing each."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli import membership_edits as edits
from concelier_pipeline.cli.options import AsJson, Author, SeenDryRun, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.links.editing import EditOutcome

app = typer.Typer(
    name="duplicates", help="Review the records that may be duplicates of another flaw.", no_args_is_help=True
)


@app.command("list")
def list_duplicates(
    refused: Annotated[
        bool, Option("--refused", help="List the pairs that were refused, in place of the open pairs.")
    ] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """List each suggested pair of a record and a flaw, with the evidence that they are the same."""
    from concelier_pipeline.cli.render.duplicates import print_queue
    from concelier_pipeline.queries.links.duplicates import duplicate_queue

    if refused:
        edits.list_edits("refusal", tenant, None, as_json)
        return
    with open_store(load_settings(), tenant) as store, store.snapshot():
        catalog = catalog_of(store)
        queue = duplicate_queue(catalog)
        if as_json:
            print_json(queue.page(catalog))
        else:
            print_queue(queue)


@app.command()
def show(
    record: Annotated[
        str | None,
        Argument(help="The id of the pair's record. The default is the first pair in the queue.", show_default=False),
    ] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show one pair: its evidence, both sides, and what accepting it would change."""
    _show(tenant, _place_of(tenant, record) if record else "", as_json)


@app.command()
def accept(
    record: edits.RecordId,
    flaw: edits.OtherFlaw,
    why: edits.EditReason,
    seen: SeenDryRun = None,
    author: Author = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Link the record to the flaw, and show the next pair."""
    _settle("link", (record, flaw), why, author, seen, tenant, as_json)


@app.command()
def refuse(
    record: edits.RecordId,
    flaw: edits.OtherFlaw,
    why: edits.EditReason,
    withdraw: edits.WithdrawEdit = False,
    author: Author = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """State that the record is not a duplicate of the flaw, and show the next pair."""
    if withdraw:
        ids = record, flaw
        outcome = edits.save_edit("refusal", ids, why, author, withdraw=True, dry_run=False, seen=None, tenant=tenant)
        edits.report_edit(outcome, as_json)
    else:
        _settle("refusal", (record, flaw), why, author, None, tenant, as_json)


def _place_of(tenant: str, record: str, flaw: str | None = None) -> str:
    from concelier_pipeline.queries.links.duplicates import duplicate_queue

    with open_store(load_settings(), tenant) as store, store.snapshot():
        found = duplicate_queue(catalog_of(store)).find(record, flaw)
    if not found:
        pair = f"{shortened(record)} as a duplicate of {shortened(flaw)}" if flaw is not None else shortened(record)
        raise NotFoundError(f"the queue does not have {pair}; `concelier duplicates list` shows what it has")
    return found[0].place


def _settle(
    action: EditAction, ids: tuple[str, str], why: str, author: str | None, seen: str | None, tenant: str, as_json: bool
) -> None:
    place = _place_of(tenant, *ids)
    outcome = edits.save_edit(action, ids, why, author, withdraw=False, dry_run=False, seen=seen, tenant=tenant)
    if not as_json:
        edits.report_edit(outcome, as_json)
        say("")
    _show(tenant, place, as_json, outcome)


def _show(tenant: str, place: str, as_json: bool, outcome: "EditOutcome | None" = None) -> None:
    from concelier_pipeline.cli.render.duplicates import print_review
    from concelier_pipeline.operations.links.review import review_at

    with open_store(load_settings(), tenant) as store, store.snapshot():
        review = review_at(catalog_of(store), place)
    if as_json:
        print_json({"outcome": outcome, "next": review} if outcome else review)
    else:
        print_review(review, tenant)
