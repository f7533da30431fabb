"""`concelier watch`: manages watches, which keep the findings of a product's SBOM current."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, AsOf, Product, Tenant, VexFiles, sbom_input
from concelier_pipeline.cli.render.output import console, print_json, say, table, text, warn
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import atomic_write, output_file, path_text
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import list_tenants, open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.watch_log import SavedWatch

app = typer.Typer(
    name="watch",
    help="Store products' SBOMs, so that every run updates their findings and emits an event for each change.",
    no_args_is_help=True,
)

Name = Annotated[str, Argument(help="The name of the watch, which you choose, such as shop-api.", show_default=False)]


def _report_saved(saved: "SavedWatch", tenant: str, as_json: bool) -> None:
    if as_json:
        print_json(saved)
    elif not (change := saved.change):
        say(f"Nothing was saved, because {saved.name} already is as you asked.")
    else:
        say(
            change.summary,
            f"The next run stores the findings and emits their events: `concelier run --tenant {tenant}`.",
        )
        if change.action in ("changed", "removed"):
            say(f"`concelier watch undo {saved.name} --tenant {tenant}` undoes this.")


@app.command()
def add(
    name: Name,
    sbom: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="The product's SBOM, as CycloneDX or SPDX. Give - for standard input.",
            show_default=False,
        ),
    ],
    vex: VexFiles = None,
    product: Product = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Start watching a product, or give a watched product a new SBOM.

    The product keeps its VEX documents and judgments, and its history keeps the earlier SBOM.
    """
    from concelier_pipeline.operations.watch import checked_sbom, put_watch, vex_files

    settings, (file, data), documents = load_settings(), sbom_input(sbom), vex_files(vex or ())
    # Check the name and the SBOM first, so that bad input does not create a tenant.
    checked_slug(name, "watch")
    checked_sbom(data, file, documents)
    if is_new := tenant not in list_tenants(settings):
        warn(f"notice: the tenant {tenant!r} is new, and has no advisories to check against yet.")
    with open_store(settings, tenant, create=is_new) as store:
        file_name = None if str(sbom) == "-" else path_text(sbom.name)
        saved = put_watch(store, name, data, documents, getpass.getuser(), product, file=file_name)
    _report_saved(saved, tenant, as_json)


@app.command()
def vex(
    name: Name,
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="OpenVEX, CycloneDX VEX or CSAF VEX files.", show_default=False)
    ],
    remove: Annotated[bool, Option("--remove", help="Withdraw the documents with these names.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add VEX documents to a watch. A document replaces an earlier document with the same file name."""
    from concelier_pipeline.operations.watch import put_watch, vex_files

    documents = dict.fromkeys(file.name for file in files) if remove else vex_files(files)
    with open_store(load_settings(), tenant) as store:
        saved = put_watch(store, name, None, documents, getpass.getuser())
    _report_saved(saved, tenant, as_json)


@app.command("list")
def list_watches(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List the watched products, with their numbers of findings."""
    from concelier_pipeline.queries.watches.listing import listed_watches

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        watches = listed_watches(store, settings)
    if as_json:
        print_json(watches)
    elif not watches:
        say("Nothing is watched. `concelier watch add NAME FILE` takes an SBOM.")
    else:
        listing = table("Watch", "Open>", "Exploited>", "Suppressed>", "Checked>", "Not checked>", "VEX", "Changed")
        for watch in watches:
            counts = ("?" if count is None else f"{count:,}" for count in watch.counts)
            changed = watch.changed_at[:10] + ", and waits for a run" * watch.pending
            listing.add_row(*map(text, (watch.name, *counts, ", ".join(watch.vex), changed)))
        console().print(listing)
    if damage := [f"damaged: {watch.damage}" for watch in watches if watch.damage]:
        warn(*damage)
        raise typer.Exit(DONE_WITH_PROBLEMS)


@app.command()
def show(name: Name, as_of: AsOf = None, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Show a watched product's findings, as `concelier match` gives them.

    With --as-of, the SBOM, the judgments and the advisories are those of that time.
    """
    from concelier_pipeline.cli.render.match import print_report, warn_of_gaps
    from concelier_pipeline.queries.watches.stored import match_watch

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        report = match_watch(store, settings, name, as_of=as_of)
    (print_json if as_json else print_report)(report)
    warn_of_gaps(report.notices, report.stale_feeds, tenant)


@app.command()
def remove(name: Name, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Stop watching a product, and close its findings."""
    from concelier_pipeline.operations.watch import remove_watch

    with open_store(load_settings(), tenant) as store:
        saved = remove_watch(store, name, getpass.getuser())
    _report_saved(saved, tenant, as_json)


@app.command()
def undo(name: Name, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Undo a watch's latest change, which may be a new SBOM, a VEX file or the removal of the watch.

    Each further undo goes one more change back.
    """
    from concelier_pipeline.operations.watch_undo import undo_change

    with open_store(load_settings(), tenant) as store:
        saved = undo_change(store, name, getpass.getuser())
    _report_saved(saved, tenant, as_json)


@app.command()
def history(
    name: Name,
    whole: Annotated[bool, Option("--all", help="Show every step and every finding.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show who changed a watch, and which findings each new SBOM or run opened, changed and closed."""
    from concelier_pipeline.cli.render.watch_history import history_lines
    from concelier_pipeline.queries.watches.history import DEFAULT_STEPS, watch_history

    with open_store(load_settings(), tenant) as store, store.snapshot():
        found = watch_history(store, name, None if whole else DEFAULT_STEPS)
    if as_json:
        print_json(found)
    else:
        say(*history_lines(found, whole))


@app.command("sbom")
def fetch_sbom(
    name: Name,
    number: Annotated[
        int | None,
        Argument(
            help="The number of a change, as `concelier watch history` shows it. The default is the latest change."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write to this file, and not to standard output.", dir_okay=False
        ),
    ] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Write one of a watch's SBOMs, byte for byte as it was given."""
    from concelier_pipeline.queries.watches.stored import kept_sbom

    # The bytes are not escaped, and may be gzip or XML.
    if not output and (as_json or sys.stdout.isatty()):
        raise UsageError("name the file to write with -o FILE")
    with open_store(load_settings(), tenant) as store, store.snapshot():
        kept = kept_sbom(store, name, number)
    if not output:
        sys.stdout.buffer.write(kept.data)
        return
    with atomic_write(output_file(output)) as file:
        file.write(kept.data)
    if as_json:
        print_json({"file": path_text(output), "givenAs": kept.file})
    else:
        say(f"Wrote {path_text(output)}, which was given as {kept.file}.")
