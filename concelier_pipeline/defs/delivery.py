"""Defines the check that warns of undelivered events and messages, and the sensor and job that send the events."""

import json
from contextlib import suppress
from time import monotonic

import dagster as dg
import msgspec

from concelier_pipeline.defs.checks.per_tenant import WARN, CheckResult, tenant_check
from concelier_pipeline.defs.checks.shown_results import report_without_run
from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.instance.killed_runs import UNFINISHED
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.operations.resend import Flushed, flush, tenants_to_flush
from concelier_pipeline.queries.delivery import DeliveryStatus, delivery_status
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.notify.outbox import destination_statuses, troubles_of
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.protocol import Store

CHECK = "events_delivered"
# How long the sensor keeps trying further tenants in one tick. Dagster aborts a tick after a minute.
_TICK_SECONDS = 20


def _result(store: Store, settings: Settings) -> CheckResult:
    status, destinations = delivery_status(store, settings), destination_statuses(store, settings)
    counts = {"unsent": status.unsent, "spooled": status.spooled, "set aside": status.refused_count}
    counts |= (
        {"messages waiting": sum(len(destination.waiting) for destination in destinations)} if destinations else {}
    )
    causes = [(literal(entry.advisory_id), literal(entry.cause)) for entry in status.refused]
    refused = {"refused": table(("event", "cause"), causes)} if causes else {}
    troubles = [literal(line) for line in (status.trouble(store.tenant), *troubles_of(destinations)) if line]
    return CheckResult(
        not troubles, "\n\n".join(troubles) or None, {"broker": status.broker or "none", **counts, **refused}
    )


def check(names: Names) -> dg.AssetChecksDefinition:
    return tenant_check(
        names.asset("emitted_events"),
        CHECK,
        "The broker, if one is set, has acked every released event, and no message waits for a destination. "
        "A failure is a warning, and stops nothing.",
        lambda run, _: _result(run.store, run.settings),
        WARN,
    )


def report_delivery(instance: dg.DagsterInstance, settings: Settings, names: Names, tenant: str) -> None:
    """Evaluates the check for a tenant without a run, so that a sensor can raise or lift the warning."""
    with open_store(settings, tenant) as store:
        result = _result(store, settings)
    key = dg.AssetCheckKey(names.asset("emitted_events"), CHECK)
    report_without_run(instance, result.for_tenant(instance, key, tenant, WARN))


def _try_flush(settings: Settings, tenant: str, most: int | None = None) -> Flushed:
    """Flushes one tenant's events. An error is returned rather than raised, so that the other tenants still go on."""
    try:
        return flush(settings, tenant, most=most)
    except (ConcelierError, OSError) as error:
        return Flushed(error=str(error))


def flush_tenants(context: dg.OpExecutionContext, concelier: Concelier) -> None:
    settings = concelier.settings()
    reports = {tenant: _try_flush(settings, tenant) for tenant in tenants_to_flush(settings)}
    context.add_output_metadata({"tenants": dg.MetadataValue.json(msgspec.to_builtins(reports))})
    if errors := {report.error for report in reports.values() if report.error}:
        raise dg.Failure("\n".join(sorted(errors)), allow_retries=False)


def flush_job(names: Names, executor: dg.ExecutorDefinition) -> dg.JobDefinition:
    step = dg.op(name=names.of("flush_tenants"))(flush_tenants)

    @dg.job(name=names.of("flush_events"), executor_def=executor)
    def flush_events() -> None:
        """Sends the events that wait for the broker, by tenant and then by observation id."""
        step()

    return flush_events


def _statuses(settings: Settings) -> dict[str, DeliveryStatus]:
    statuses = {}
    for tenant in list_tenants(settings):
        with suppress(ConcelierError), open_store(settings, tenant) as store:
            statuses[tenant] = delivery_status(store, settings)
    return statuses


def _reason_not_to_flush(settings: Settings, tenants: list[str]) -> str | None:
    """Returns the reason why no flush job should start now, or None if one should.

    It probes the broker by sending the first waiting event of each tenant in turn, because a broker that accepts
    connections may still accept no events. A job should start once an event was dealt with and more are waiting.
    """
    cause, deadline = "No events wait.", monotonic() + _TICK_SECONDS
    for tenant in tenants:
        report = _try_flush(msgspec.structs.replace(settings, lease_wait_seconds=0), tenant, most=1)
        if report.waiting and report.sent + report.duplicates + report.refused:
            return None
        cause = report.error or cause
        if monotonic() > deadline:
            break
    return cause


def flush_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("flush_when_broker_is_back"),
        job_name=names.of("flush_events"),
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
        """Flushes waiting events once the broker has acked one of them, and then lifts the tenant's warning."""
        return _tick(context, concelier.settings(), names)

    return sensor


def _tick(context: dg.SensorEvaluationContext, settings: Settings, names: Names) -> dg.SensorResult:
    if not settings.bus_url:
        return dg.SensorResult(skip_reason="No broker is set.")
    statuses = _statuses(settings)
    waiting = [tenant for tenant in tenants_to_flush(settings) if tenant not in statuses or statuses[tenant].waiting]
    if waiting and context.instance.get_runs(
        dg.RunsFilter(job_name=names.of("flush_events"), statuses=UNFINISHED), limit=1
    ):
        skip_reason: str | None = "A flush is under way."
    else:
        skip_reason = _reason_not_to_flush(settings, waiting)
    warned = json.loads(context.cursor or "[]")
    for tenant, status in statuses.items():
        if tenant in warned and not status.trouble(tenant):
            report_delivery(context.instance, settings, names, tenant)
    return dg.SensorResult(
        run_requests=[] if skip_reason else [dg.RunRequest()],
        skip_reason=skip_reason,
        cursor=json.dumps([tenant for tenant, status in statuses.items() if status.trouble(tenant)]),
    )
