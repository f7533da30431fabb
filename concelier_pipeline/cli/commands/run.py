"""`concelier run`: reads files or fetches feeds, and then runs the rest of the pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from concelier_pipeline.bus.address import broker_address
from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AllowRemovals, AsJson, Paths, SnapshotName, Source, Tenant
from concelier_pipeline.cli.render.run_summary import report_run
from concelier_pipeline.feeds.live.spec import USAGE, parse_feeds
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.settings import DEFAULT_TENANT, Settings, load_settings
from concelier_pipeline.stages.fetch.choice import chosen_feeds, withholding_addresses
from concelier_pipeline.stages.fetch.stage import base_of
from concelier_pipeline.stages.observe.ingest import Request
from concelier_pipeline.stages.worker_pool import start_early

app = typer.Typer()

# An input file of more than this many bytes is sure to need worker processes, so they are started early.
_LARGE_INPUT = 4 << 20


def input_config(request: Request) -> dict[str, Any]:
    """Checks the request, and returns it as the Dagster run configuration of the `observations` asset."""
    paths = [str(path.absolute()) for path in request.checked().paths]
    return request._asdict() | {"paths": paths, "dismiss": list(request.dismiss), "take_back": list(request.take_back)}


@contextmanager
def _sending_messages_on_failure(settings: Settings, tenant: str) -> Iterator[None]:
    """Sends the waiting messages if the run fails. Without a daemon, nothing else would tell of a stale feed."""
    try:
        yield
    except ConcelierError:
        if settings.of_tenant(tenant).notify:
            from concelier_pipeline.operations.notify import send_waiting

            with suppress(ConcelierError, OSError):
                send_waiting(replace(settings, lease_wait_seconds=0), tenant)
        raise


@app.command()
def run(
    paths: Paths = None,
    feed: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=BASE_URL]", help=f"Fetch a feed: {USAGE}. May be repeated.", show_default=False),
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Read the bundled, invented advisories.")] = False,
    source: Source = None,
    snapshot: SnapshotName = None,
    allow_removals: AllowRemovals = False,
    full: Annotated[
        bool,
        typer.Option(
            "--full", help="Rebuild every linkset and run the self-checks on all, even where no record changed."
        ),
    ] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Read advisories, link them, fill the cache and emit events. With no input, fetch the tenant's own feeds."""
    settings = load_settings()
    if settings.bus_url:
        # Report a malformed address now, and not after all the other stages have run.
        broker_address(settings.bus_url)
    bundled = [Path(str(files("concelier_pipeline") / "fixtures"))] if demo else []
    request = Request((*(paths or ()), *bundled), source, snapshot, allow_removals)
    config = {"observations": input_config(request)}
    with withholding_addresses(parse_feeds(feed or (), Path.cwd())) as names:
        specs = chosen_feeds(settings, tenant, names) if names or not request.paths else []
        if specs:
            if source and not request.paths:
                raise UsageError("--source is for paths; a feed's records keep their own source")
            # A feed with no address is wrong usage, so report it before anything runs.
            for spec in specs:
                base_of(spec)
            config["feeds"] = {"names": names, "allow_removals": allow_removals}
        if is_large := any(path.stat().st_size > _LARGE_INPUT for path in request.paths):
            start_early(settings)
        # With Celery, other machines read the input.
        large_input = request if is_large and settings.workers > 1 and not settings.celery_url else None
        with _sending_messages_on_failure(settings, tenant):
            finished = launch(settings, tenant, "refresh" if specs else "pipeline", config, full, large_input)
    report_run(settings, tenant, finished, as_json)
