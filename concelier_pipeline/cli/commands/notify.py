"""`concelier notify`: tests the destinations of messages, and shows or sends the messages that wait."""

import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.operations.notify import require_destinations, send_test, send_waiting
from concelier_pipeline.settings import DEFAULT_TENANT, Settings, load_settings
from concelier_pipeline.stages.notify.outbox import destination_statuses
from concelier_pipeline.store.opening import open_store

app = typer.Typer(name="notify", help="Send messages about findings to chat, mail and webhooks.", no_args_is_help=True)


def _settings_with_destinations(tenant: str) -> Settings:
    require_destinations(settings := load_settings(), tenant)
    return settings


@app.command("test")
def try_destinations(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Send a test message to each destination."""
    settings = _settings_with_destinations(tenant)
    results = send_test(settings, tenant)
    if as_json:
        print_json(results)
    else:
        say(*(f"{tried.destination}: {f'failed: {tried.error}' if tried.error else 'sent'}" for tried in results))
    if not settings.pages_url:
        warn("notice: messages have no links until `pages_url` gives the address at which readers reach the pages.")
    if any(tried.error for tried in results):
        raise typer.Exit(DONE_WITH_PROBLEMS)


@app.command()
def pending(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Show the messages that wait for each destination, and send nothing."""
    settings = _settings_with_destinations(tenant)
    with open_store(settings, tenant, for_upkeep=True) as store, store.snapshot():
        statuses = destination_statuses(store, settings)
    if as_json:
        print_json(statuses)
        return
    for status in statuses:
        say(*status.troubles or [f"No message waits for {status.destination}."])
        for message in status.waiting:
            say("", *(f"    {line}".rstrip() for line in (message.title, "", *message.body.split("\n"))), "")


@app.command()
def send(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Send the messages that wait, without a run."""
    report = send_waiting(_settings_with_destinations(tenant), tenant)
    if as_json:
        print_json(report)
    else:
        say(f"Messages sent: {report.sent:,}")
    if report.troubles:
        warn(*report.troubles)
        raise typer.Exit(DONE_WITH_PROBLEMS)
