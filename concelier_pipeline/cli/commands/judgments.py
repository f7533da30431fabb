"""`concelier judgments`: lists and withdraws the accepted risks and ruled-out flaws of watches."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import AsJson, AsOf, Author, Tenant
from concelier_pipeline.cli.render.output import console, print_json, say, table, text, text_lines
from concelier_pipeline.model.text import first_few
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.queries.judgments.listing import Judgment

app = typer.Typer(
    name="judgments", help="List or withdraw the accepted risks and ruled-out flaws of watches.", no_args_is_help=True
)

OneWatch = Annotated[str | None, Option(metavar="NAME", help="List only the judgments of this watched product.")]
_MOST_PACKAGES = 3


@app.command("list")
def list_judgments(
    watch: OneWatch = None, as_of: AsOf = None, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False
) -> None:
    """List each judgment, and whether it still stands."""
    from concelier_pipeline.queries.judgments.listing import listed_judgments

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        judgments = listed_judgments(catalog_of(store, as_of), settings, watch)
    if as_json:
        print_json(judgments)
    elif not judgments:
        say("There are no judgments. `concelier accept` and `concelier rule-out` make them.")
    else:
        listing = table("Id>", "Watch", "Flaw", "Packages", "Judgment", "State")
        for judgment in judgments:
            packages = text_lines(first_few(map(readable_purl, judgment.packages), _MOST_PACKAGES))
            names = map(text, (judgment.id, judgment.watch, judgment.advisory_id))
            listing.add_row(*names, packages, text_lines(_statement(judgment)), text(_state(judgment)))
        console().print(listing)


def _statement(judgment: "Judgment") -> list[str]:
    until = f", until {judgment.expires_at[:10]}" if judgment.expires_at else ""
    return [f"{judgment.in_words} by {judgment.author} on {judgment.at[:10]}{until}", judgment.why]


def _state(judgment: "Judgment") -> str:
    if withdrawal := judgment.withdrawal:
        return f"withdrawn by {withdrawal.author}: {withdrawal.why}"
    return f"reopened: {judgment.reopened_because}" if judgment.reopened_because else judgment.state


@app.command()
def withdraw(
    judgment: Annotated[
        int, Argument(metavar="ID", help="The id that `concelier judgments list` shows.", show_default=False)
    ],
    why: Annotated[str, Option(help="Why the judgment no longer holds.", show_default=False)],
    watch: OneWatch = None,
    author: Author = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Withdraw a judgment, so that its findings are open again. The log keeps the judgment."""
    from concelier_pipeline.operations.withdraw_judgments import withdraw_judgment

    with open_store(load_settings(), tenant) as store:
        withdrawn = withdraw_judgment(store, judgment, why, author or getpass.getuser(), watch)
    if as_json:
        print_json(withdrawn)
    else:
        say(f"Judgment {judgment} is withdrawn from: {', '.join(withdrawn.watches)}")
