"""`concelier watch`: manages watches, which keep the findings of a product's SBOM current."""

import getpass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Product, Tenant, VexFiles, sbom_input
from concelier_pipeline.cli.render.output import console, print_json, say, table, text, warn
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import list_tenants, open_store

app = typer.Typer(
    name="watch", help="Keep products' findings current, with an event for each change.", no_args_is_help=True
)

Name = Annotated[str, Argument(help="The product's name here, such as shop-api.", show_default=False)]


def _report_saved(name: str, tenant: str, as_json: bool, what: str) -> None:
    if as_json:
        print_json({"name": name})
    else:
        say(f"{what}. The sensor or `concelier run --tenant {tenant}` updates its findings, and emits the events.")


@app.command()
def add(
    name: Name,
    sbom: Annotated[Path, Argument(metavar="FILE", help="CycloneDX or SPDX; - is standard input.", show_default=False)],
    vex: VexFiles = None,
    product: Product = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Watch a product's SBOM, or replace it. Its VEX documents stay."""
    from concelier_pipeline.formats.sbom import read_sbom
    from concelier_pipeline.operations.watch import put_watch, vex_files

    settings, (file, data), documents = load_settings(), sbom_input(sbom), vex_files(vex or ())
    # Check the name and the SBOM first, so that bad input does not create a tenant.
    checked_slug(name, "watch")
    read_sbom(data, file)
    if is_new := tenant not in list_tenants(settings):
        warn(f"notice: the tenant {tenant!r} is new, and has no advisories to check against yet.")
    with open_store(settings, tenant, create=is_new) as store:
        put_watch(store, name, data, documents, getpass.getuser(), product)
    _report_saved(name, tenant, as_json, f"Watching {name}")


@app.command()
def vex(
    name: Name,
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    remove: Annotated[bool, Option("--remove", help="Withdraw the documents with these names.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add VEX documents to a watch. Each replaces any with the same file name."""
    from concelier_pipeline.operations.watch import put_watch, vex_files

    documents = dict.fromkeys(file.name for file in files) if remove else vex_files(files)
    with open_store(load_settings(), tenant) as store:
        put_watch(store, name, None, documents, getpass.getuser())
    _report_saved(name, tenant, as_json, f"Changed the VEX of {name}")


@app.command("list")
def list_watches(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Each watch, with its counts as of the last run."""
    from concelier_pipeline.queries.watches.findings import listed_watches

    with open_store(load_settings(), tenant) as store, store.snapshot():
        watches = listed_watches(store)
    if as_json:
        print_json(watches)
    elif not watches:
        say("Nothing is watched. `concelier watch add NAME FILE` takes an SBOM.")
    else:
        listing = table("Watch", "Open>", "Exploited>", "Suppressed>", "Checked>", "Not checked>", "VEX", "Changed")
        for watch in watches:
            counts = watch.open, watch.known_exploited, watch.suppressed, watch.checked, sum(watch.unchecked.values())
            changed = watch.changed_at[:10] + ", and waits for a run" * watch.pending
            listing.add_row(
                *map(text, (watch.name, *(f"{count:,}" for count in counts), ", ".join(watch.vex), changed))
            )
        console().print(listing)
    if damage := [f"damaged: {watch.damage}" for watch in watches if watch.damage]:
        warn(*damage)
        raise typer.Exit(DONE_WITH_PROBLEMS)


@app.command()
def show(name: Name, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """A watch's findings as of now, as `match` gives them."""
    from concelier_pipeline.cli.render.match import print_report, warn_of_gaps
    from concelier_pipeline.queries.watches.stored import match_watch

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        report = match_watch(store, settings, name)
    (print_json if as_json else print_report)(report)
    warn_of_gaps(report.notices, report.stale_feeds, tenant)


@app.command()
def remove(name: Name, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Stop watching a product, and close its findings."""
    from concelier_pipeline.operations.watch import remove_watch

    with open_store(load_settings(), tenant) as store:
        remove_watch(store, name, getpass.getuser())
    _report_saved(name, tenant, as_json, f"No longer watching {name}")
