"""`concelier link`: joins a record to a flaw that no alias joins it to."""

import typer

from concelier_pipeline.cli import membership_edits as edits
from concelier_pipeline.cli.options import AsJson, AsOf, Author, SeenDryRun, Tenant
from concelier_pipeline.settings import DEFAULT_TENANT

app = typer.Typer()


@app.command()
def link(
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
    """Join a record to the flaw that it describes, where no source gives an alias that joins them."""
    edits.require_one_use(is_listing, record, as_of)
    if is_listing:
        edits.list_edits("link", tenant, as_of, as_json)
    else:
        outcome = edits.save_edit(
            "link", (record, flaw), why, author, withdraw=withdraw, dry_run=dry_run, seen=seen, tenant=tenant
        )
        edits.report_edit(outcome, as_json)
