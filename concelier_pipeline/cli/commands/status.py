"""`concelier status`: shows a tenant's sources, its input problems and the work that is pending."""

from collections.abc import Iterator
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import console, print_json, say, table, text
from concelier_pipeline.operations.status import Status, status_of
from concelier_pipeline.queries.feeds import named_faults
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


def _time(moment: str | None) -> str:
    return f"{moment[:10]} {moment[11:19]} UTC" if moment else "never"


def _lines(status: Status) -> Iterator[str]:
    waiting, delivery = status.waiting, status.delivery
    if waiting.why:
        yield (
            f"A run is due, since {waiting.why}: {waiting.revisions:,} revisions to publish, "
            f"{waiting.staged_linksets:,} linksets staged, {waiting.events:,} events to release."
        )
    elif not waiting.backfill:
        yield "Nothing is waiting to be built."
    if waiting.backfill:
        yield waiting.backfill
    for name in waiting.failing_checks:
        yield f"The check {name} is failing; `concelier verify --tenant {status.tenant}` says where."
    if status.epss_date:
        yield f"The EPSS scores are of {status.epss_date}."
    for feed in status.feeds:
        if feed.problems or feed.last_success:
            yield f"feed {feed.name}: " + ("; ".join(feed.problems) or f"last succeeded {_time(feed.last_success)}")
        yield from (f"feed {feed.name}: set aside: {fault}" for fault in named_faults(feed.bad_files))
    if trouble := delivery.trouble(status.tenant):
        yield from f"broker {delivery.broker or ''}: {trouble}".split("\n")
    elif delivery.broker or delivery.last_error:
        yield f"broker {delivery.broker or ''}: {delivery.last_error or 'every event is sent.'}"
    yield from (f"set aside: {event.advisory_id} ({event.event_id}): {event.cause}" for event in delivery.refused)
    for destination in status.messages:
        yield from destination.troubles or [f"No message waits for {destination.destination}."]
    yield from (f"rejected: {rejection.name}: {rejection.cause}" for rejection in status.rejections)
    if more := sum(source.rejected for source in status.sources) - len(status.rejections):
        yield f"rejected: and {more:,} more, which --all-rejections lists"
    yield from (f"doubtful: {file.name}: {file.cause}" for file in status.doubtful)
    if status.rejections or status.doubtful or any(feed.bad_files for feed in status.feeds):
        yield "The packages that this input may concern count as not checked."
        yield f"Mend and read these again, or close them with `concelier dismiss --tenant {status.tenant} NAME`."
    yield from (f"skipped: {file.name}: {file.cause}" for file in status.skipped)
    if status.skipped_count and not status.skipped:
        yield f"Files that were skipped: {status.skipped_count:,}. --skipped lists them."


@app.command()
def status(
    all_rejections: Annotated[
        bool,
        typer.Option(
            "--all-rejections",
            help="List every open rejection, and not only the latest 20. Dismissed rejections are never listed.",
        ),
    ] = False,
    skipped: Annotated[bool, typer.Option("--skipped", help="List the files that held no advisory, and why.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show each source's records and rejected input, the state of the feeds, and the work that is waiting."""
    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        tenant_status = status_of(store, settings, all_rejections, skipped)
    if as_json:
        print_json(tenant_status)
        return
    say(f"Tenant {tenant}: {tenant_status.linksets:,} linksets, last published {_time(tenant_status.published_at)}")
    say(f"digest {tenant_status.digest}", "")
    sources = table("Source", "Records>", "Last arrival", "Rejected>")
    for source in tenant_status.sources:
        sources.add_row(text(source.source), f"{source.records:,}", _time(source.last_arrival), f"{source.rejected:,}")
    console().print(sources, "")
    for line in _lines(tenant_status):
        say(line)
