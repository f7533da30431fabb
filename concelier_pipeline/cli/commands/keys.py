"""`concelier keys`: generates the key pair that signs events."""

from pathlib import Path
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.files import make_home
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings

app = typer.Typer(name="keys", help="Make keys for signing events.", no_args_is_help=True)


@app.command()
def generate(
    file: Annotated[
        Path | None, typer.Argument(help="Where the private key goes.", show_default="signing-key in the home")
    ] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Make an Ed25519 key pair, with the private key in FILE and the public key in FILE.pub.

    One key signs the events of every tenant.
    """
    from concelier_pipeline.bus.keys import generate_keys, public_path

    private = (file or make_home(load_settings().home) / "signing-key").absolute()
    key_id = generate_keys(private)
    if as_json:
        print_json({"keyId": key_id, "privateKey": str(private), "publicKey": str(public_path(private))})
    else:
        say(f"private key  {private}", f"public key   {public_path(private)}", f"key id       {key_id}")
        say("To sign events, set signing_key in concelier.toml, or CONCELIER_SIGNING_KEY, to the private key's path.")
