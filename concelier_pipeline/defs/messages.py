"""Defines the sensor that sends messages between runs: after an outage, and when a feed goes stale."""

import json
import random
from time import monotonic

import dagster as dg
from msgspec.structs import replace

from concelier_pipeline.defs.delivery import report_delivery
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.operations.notify import send_waiting
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import list_tenants

# How long the sensor keeps trying further tenants in one tick. Dagster aborts a tick after a minute.
_TICK_SECONDS = 20


def message_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("send_waiting_messages"),
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
        """Sends the messages that wait. It starts no run, so a stale feed is told even while every run fails."""
        return _tick(context, replace(concelier.settings(), lease_wait_seconds=0), names)

    return sensor


def _tick(context: dg.SensorEvaluationContext, settings: Settings, names: Names) -> dg.SensorResult:
    # The cursor has the troubles that were last reported for each tenant.
    reported: dict[str, list[str]] = json.loads(context.cursor or "{}")
    wanted = {tenant for tenant, configured in settings.tenants.items() if configured.notify} | reported.keys()
    tenants = [tenant for tenant in list_tenants(settings) if tenant in wanted] if wanted else []
    notes, deadline = [], monotonic() + _TICK_SECONDS
    # The order is random, so that slow destinations do not use up the time of the same other tenants at every tick.
    for tenant in random.sample(tenants, len(tenants)):
        try:
            report = send_waiting(settings, tenant)
            if report.sent or report.troubles != reported.get(tenant, []):
                report_delivery(context.instance, settings, names, tenant)
        except (ConcelierError, OSError) as error:
            notes.append(f"{tenant}: {error}")
            continue
        reported[tenant] = report.troubles
        notes += [f"{tenant}: messages sent: {report.sent:,}"] * bool(report.sent)
        notes += [f"{tenant}: {trouble}" for trouble in report.troubles]
        if monotonic() > deadline:
            break
    cursor = json.dumps({tenant: reported[tenant] for tenant in tenants if reported.get(tenant)})
    return dg.SensorResult(skip_reason="\n".join(notes) or "No message waits.", cursor=cursor)
