"""`concelier events`: prints, sends, resends and verifies events."""

import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from typer import Argument, Option

from concelier_pipeline.bus.spool import spool_root
from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import json_array, json_lines, print_json, say, warn, write_json
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.model.canonical import JSON_DECODER, decode_text
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED, Event
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import UnknownTenantError, open_store
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import SIGNATURES

app = typer.Typer(name="events", help="Read, send and verify events.", no_args_is_help=True)

_DEFAULT_TAIL = 10
_POLL_SECONDS = 0.25


class TypeName(StrEnum):
    OBSERVATION = OBSERVATION_UPDATED
    LINKSET = LINKSET_UPDATED
    FINDING = FINDING_UPDATED


TypeOption = Annotated[
    TypeName, Option("--type", help="The type of events. Each type has its own log and its own cursors.")
]


@app.command()
def tail(
    after: Annotated[
        int | None,
        Option(
            min=0, help="Start after this cursor. Give 0 for the whole log.", show_default=f"the last {_DEFAULT_TAIL}"
        ),
    ] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep running, and print new events as they come.")] = False,
    event_type: TypeOption = TypeName.OBSERVATION,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Print events from the log as JSON Lines, each with its cursor, which is its position in the log."""
    from concelier_pipeline.stages.emit.deliver import released_span

    if follow and as_json:
        raise UsageError("--json is one value, and --follow never ends. Without --json, each line is JSON.")
    with open_store(load_settings(), tenant) as store:

        def released() -> int:
            return load_state(store).released.get(event_type, 0)

        cursor = max(0, released() - _DEFAULT_TAIL) if after is None else after
        while True:
            end = max(cursor, released())
            entries = map(Event.with_cursor, released_span(store, event_type.value, cursor, end))
            write_json(json_array(entries) if as_json else json_lines(entries))
            if not follow:
                return
            cursor = end
            time.sleep(_POLL_SECONDS)


def _format_counts(counts: dict[str, Any]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


@app.command()
def flush(
    folder: Annotated[
        Path | None,
        Argument(
            exists=True,
            file_okay=False,
            help="Send the events in this `spool` folder, which was copied from another machine.",
        ),
    ] = None,
    tenant: Annotated[
        str | None,
        Option(envvar="CONCELIER_TENANT", help="Send only this tenant's events.", show_default="every tenant"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send the events that wait for the broker, in order of tenant and then of observation id."""
    from concelier_pipeline.operations import resend

    settings = load_settings()
    tenants = resend.tenants_to_flush(settings, folder)
    if folder and not tenants and any(folder.rglob("*.jsonl")):
        raise UsageError(f"{folder} is not a spool, which holds one folder a tenant. Give the `spool` folder itself.")
    if tenant:
        if (
            checked_slug(tenant, "tenant") not in tenants
            and not (folder or spool_root(settings.home) / tenant).exists()
        ):
            raise UnknownTenantError(tenant)
        tenants = [name for name in tenants if name == tenant]
    with progress_bar():
        reports = [resend.flush(settings, name, folder) for name in tenants]
    names = ("sent", "duplicates", "refused", "waiting", "torn")
    totals = {name: sum(getattr(report, name) for report in reports) for name in names}
    error = next((report.error for report in reports if report.error), None)
    if as_json:
        print_json(totals | {"error": error})
    else:
        say(_format_counts(totals))
        if not (folder or any(totals.values())):
            say("Nothing waits. `concelier events replay --tenant NAME` sends events from before the broker was set.")
    if totals["refused"]:
        warn("Refused events are set aside: see `concelier status --tenant NAME`, or a spool's .refused files.")
    if totals["torn"]:
        warn("Some spool files were damaged, and are kept as .damaged. The machine that wrote them has every event.")
    if error:
        warn(f"error: {error}. The events stay in the spool.")
    raise typer.Exit(1 if error else DONE_WITH_PROBLEMS if totals["refused"] or totals["torn"] else 0)


@app.command()
def replay(
    after: Annotated[int, Option(min=0, help="Start after this cursor.")] = 0,
    through: Annotated[int | None, Option(min=0, help="End at this cursor.", show_default="the last")] = None,
    topic: Annotated[
        str | None,
        Option(
            help="Send the events to this topic, where they are delivered even if the broker has seen them before.",
            show_default=False,
        ),
    ] = None,
    only_refused: Annotated[
        bool, Option("--set-aside", help="Send only the events that the broker refused, whatever their type.")
    ] = False,
    event_type: TypeOption = TypeName.OBSERVATION,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Send part of the event log to the broker again.

    The events keep their ids, so the broker drops any event whose id it still remembers.
    """
    from concelier_pipeline.operations import resend

    if only_refused and (after or through is not None or topic):
        raise UsageError("--set-aside takes no --after, --through or --topic")
    settings = load_settings()
    with open_store(settings, tenant) as store, progress_bar():
        if only_refused:
            report = resend.resend_refused(settings, store)
        else:
            report = resend.resend(settings, store, event_type.value, after, through, topic)
    if as_json:
        print_json(report)
    else:
        say(_format_counts(msgspec.structs.asdict(report)))
    raise typer.Exit(DONE_WITH_PROBLEMS if report.refused else 0)


def _read_json(file: Path) -> Any:
    try:
        return JSON_DECODER.decode(decode_text(sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not one JSON value: {error}") from None


@app.command()
def verify(
    file: Annotated[
        Path,
        Argument(help="A file with one event, or with one line of `concelier events tail`. Give - for standard input."),
    ],
    key: Annotated[Path, Option(help="The signer's public key.")],
    envelope: Annotated[
        Path | None,
        Option(help="A file with the event's signature, as a DSSE envelope.", show_default="the tenant's store"),
    ] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Check that the holder of a key signed exactly this event."""
    from concelier_pipeline.bus.keys import load_public_key
    from concelier_pipeline.bus.signing import signature_digest, verify_event

    public_key, event = load_public_key(key), _read_json(file)
    if isinstance(event, dict) and event.keys() == {"cursor", "event"}:
        event = event["event"]
    digest = signature_digest(event)
    if envelope:
        dsse = _read_json(envelope)
    else:
        with open_store(load_settings(), tenant) as store:
            stored = get_one(store, SIGNATURES, digest)
        if not stored:
            raise NotFoundError(f"tenant {tenant} has no DSSE envelope with the event's digest; give --envelope")
        dsse = JSON_DECODER.decode(stored.envelope)
    verify_event(event, dsse, public_key)
    if as_json:
        print_json({"verified": True, "eventId": event["event_id"], "keyId": public_key.keyid})
    else:
        say(f"Verified: {event['event_id']} is signed by key {public_key.keyid}")
