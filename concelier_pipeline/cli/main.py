"""Loads and runs the requested command, and turns errors into messages and exit statuses."""

import io
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from concelier_pipeline.cli.render.output import print_json, warn
from concelier_pipeline.model.errors import OUT_OF_MEMORY, AmbiguousError, ConcelierError, UsageError
from concelier_pipeline.model.progress import sending_notices_to
from concelier_pipeline.model.text import printable
from concelier_pipeline.settings import load_settings
from concelier_pipeline.store.opening import UnknownTenantError, list_tenants

# The commands, grouped by task, in the order in which the help lists them. Each name is a module in `commands/`.
COMMANDS = {
    "Bring advisories in": ("run", "backfill", "ingest", "dismiss", "take_back", "status", "examples"),
    "Look into flaws": ("show", "search", "history", "sql", "export"),
    "Check your software": ("match", "backtest", "watch", "where", "notify", "accept", "rule_out", "judgments"),
    "Settle conflicts": ("decide", "correct", "corrections", "link", "unlink", "duplicates", "policy"),
    "Serve": ("ui", "serve", "daemon", "worker", "token", "events", "keys"),
    "Look after tenants": ("verify", "replay", "dump", "restore", "tenant"),
}


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print("concelier", version("concelier-pipeline"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version number.")
    ] = False,
) -> None:
    pass


def build_app(asked: str | None = None) -> typer.Typer:
    app = typer.Typer(
        help="Links vulnerability advisories across sources, and shows where they disagree.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    groups = {name: group for group, names in COMMANDS.items() for name in names}
    for name in [asked] if asked in groups else groups:
        command_app = import_module(f"concelier_pipeline.cli.commands.{name}").app
        if command_app.info.name == name:
            app.add_typer(command_app, rich_help_panel=groups[name])
        else:
            command_app.registered_commands[0].rich_help_panel = groups[name]
            app.registered_commands += command_app.registered_commands
    return app


def _fail(error: Exception, status: int) -> NoReturn:
    message = str(error) if isinstance(error, ConcelierError) else printable(str(error))
    warn(*f"error: {message}".split("\n"))
    if isinstance(error, UnknownTenantError) and (tenants := list_tenants(load_settings())):
        warn(f"With --tenant, choose from: {', '.join(tenants)}")
    if "--json" in sys.argv:
        choices = {"choices": error.choices} if isinstance(error, AmbiguousError) else {}
        print_json({"error": message, **choices})
    sys.exit(status)


def run_command() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Advisories may be written in any script, and the terminal may support only ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with sending_notices_to(warn):
            build_app(sys.argv[1].replace("-", "_") if len(sys.argv) > 1 else None)(prog_name="concelier")
    except UsageError as error:
        _fail(error, 2)
    except (ConcelierError, OSError) as error:
        _fail(error, 1)
    except MemoryError:
        _fail(ConcelierError(OUT_OF_MEMORY), 1)
