"""`concelier unlink`: ignores a wrong alias."""

import typer

from concelier_pipeline.cli import membership_edits as edits
from concelier_pipeline.cli.options import AsJson, AsOf, Author, SeenDryRun, Tenant
from concelier_pipeline.settings import DEFAULT_TENANT

app = typer.Typer()


@app.command()
def unlink(
    record: edits.RecordId = "",
    flaw: edits.OtherFlaw = "",
    why: edits.EditReason = "",
    withdraw: edits.WithdrawEdit = False,
    dry_run: edits.PreviewOnly = False,
    seen: SeenDryRun = None,
    author: Author = None,
    is_listing: edits.ListEdits = False,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Separate a record from a flaw, by ignoring the wrong alias in every record that has that alias."""
    edits.require_one_use(is_listing, record, as_of)
    if is_listing:
        edits.list_edits("unlink", tenant, as_of, as_json)
    else:
        outcome = edits.save_edit(
            "unlink", (record, flaw), why, author, withdraw=withdraw, dry_run=dry_run, seen=seen, tenant=tenant
        )
        edits.report_edit(outcome, as_json)
