"""`concelier token`: creates, lists and revokes the HTTP API's bearer tokens."""

from typing import Annotated, Any

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.render.output import console, print_json, say, table, text, warn
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.web.access.token_file import Token, TokenFile

app = typer.Typer(name="token", help="Make, list and revoke the HTTP API's bearer tokens.", no_args_is_help=True)

OnlyTenant = Annotated[str | None, typer.Option("--tenant", help="Consider only the tokens that may read this tenant.")]


def _without_hash(token: Token) -> dict[str, Any]:
    return {
        "id": token.id,
        "name": token.name,
        "tenants": token.tenants,
        "createdAt": token.created_at,
        "mayWrite": token.may_write,
    }


@app.command()
def create(
    tenants: Annotated[
        list[str] | None,
        typer.Option("--tenant", envvar="CONCELIER_TENANT", help="A tenant that the token may read. May be repeated."),
    ] = None,
    name: Annotated[str, typer.Option(help="A name that says who or what uses the token.")] = "",
    write: Annotated[
        bool,
        typer.Option(
            "--write",
            help="Let the token also make decisions and change watches. Its --name is recorded as the author.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create a token and print its secret, which is never shown again.

    Once a token exists, every request to the server needs a token.
    """
    if write and not name.strip():
        raise UsageError("a token that writes needs a --name, which is the author of its decisions")
    token, secret = TokenFile(load_settings().home).create(tenants or [DEFAULT_TENANT], name, write)
    if as_json:
        print_json(_without_hash(token) | {"token": secret})
        return
    say(secret)
    rights = "read and write to" if write else "read"
    warn(f"Token {token.id} may {rights}: {', '.join(token.tenants)}. Keep it now: it cannot be shown again.")


@app.command("list")
def list_tokens(tenant: OnlyTenant = None, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    tokens = [token for token in TokenFile(load_settings().home).tokens() if tenant in (None, *token.tenants)]
    if as_json:
        print_json({"tokens": [_without_hash(token) for token in tokens]})
        return
    listing = table("id", "name", "tenants", "may", "created")
    for token in tokens:
        may = "read, write" if token.may_write else "read"
        listing.add_row(*map(text, (token.id, token.name, ", ".join(token.tenants), may, token.created_at[:10])))
    console().print(listing if tokens else "No tokens.")


@app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="The token's id, as `concelier token list` shows it.")],
    tenant: OnlyTenant = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a token. Running servers refuse it from their next request."""
    file = TokenFile(load_settings().home)
    token = file.revoke(token_id, tenant)
    if as_json:
        print_json(_without_hash(token))
        return
    say(f"Revoked token {token.id}.")
    if not file.tokens():
        warn(
            "No token is left, and requests still need one. "
            f"To let anyone on this machine read advisories again, delete {file.path}"
        )
