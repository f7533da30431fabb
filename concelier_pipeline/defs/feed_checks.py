"""Checks for failed, held and stale feeds. None blocks: what did arrive is still published."""

from collections.abc import Callable
from typing import Any

import dagster as dg
import msgspec

from concelier_pipeline.defs.markdown import literal, table
from concelier_pipeline.defs.no_feeds import nothing_to_fetch
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.defs.tenant_checks import ERROR, Verdict, tenant_check
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.queries.feeds import FeedStatus, feed_statuses
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.opening import open_store

FRESH = "feeds_fresh"

Cause = Callable[[FeedStatus], str | None]


def tenants_with_feeds(settings: Settings) -> list[str]:
    return sorted(tenant for tenant, configured in settings.tenants.items() if configured.feeds)


def _staleness(status: FeedStatus) -> str | None:
    """Nothing is meant to keep an unlisted feed current."""
    return status.staleness if status.listed else None


def _verdict(statuses: list[FeedStatus], cause: Cause) -> Verdict:
    faults = [(literal(status.name), literal(why)) for status in statuses if (why := cause(status))]
    shown = {"faults": table(("feed", "cause"), faults)} if faults else {}
    looked_at = f"all feeds and snapshots ({len(statuses):,})" if statuses else "nothing: the tenant has no feeds"
    counts = {"looked at": looked_at, "checked": len(statuses), "failed": len(faults)}
    return Verdict(not faults, "; ".join(map(": ".join, faults)) or None, counts | shown)


def _check(
    name: str, asset: str, description: str, cause: Cause, after: tuple[str, ...] = ()
) -> dg.AssetChecksDefinition:
    def evaluate(run: Run) -> Verdict:
        return _verdict(feed_statuses(run.store, run.settings), cause)

    return tenant_check(asset, name, description, evaluate, after=after)


CHECKS = [
    _check("feeds_fetched", "feeds", "Each feed's last fetch succeeded.", lambda status: status.last_error),
    # A feed has succeeded only once its download is stored.
    _check(FRESH, "feeds", "Each listed feed has succeeded lately.", _staleness, after=("observations",)),
    _check("no_snapshot_held", "observations", "No snapshot's removals are held back.", lambda status: status.held),
]


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def feed_freshness_sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
    """Evaluates `feeds_fresh` with no run, so that it fails when the schedule is off or a tenant's queue is stuck."""
    settings = concelier.settings()
    told = msgspec.json.decode(context.cursor or "{}", type=dict[str, str | None])
    tenants = sorted({*tenants_with_feeds(settings), *(tenant for tenant, cause in told.items() if cause)})
    context.instance.add_dynamic_partitions(str(TENANTS.name), tenants)
    partitions = context.instance.get_dynamic_partitions(str(TENANTS.name))
    events: list[Any] = [*nothing_to_fetch(context.instance, settings, partitions)]
    for tenant in tenants:
        try:
            with open_store(settings, tenant) as store:
                verdict = _verdict(feed_statuses(store, settings), _staleness)
        except (ConcelierError, OSError) as error:
            verdict = Verdict(False, literal(str(error)), {})
        if told.get(tenant) != verdict.description:
            told[tenant] = verdict.description
            events.append(verdict.for_tenant(dg.AssetCheckKey(dg.AssetKey("feeds"), FRESH), tenant, ERROR))
    return dg.SensorResult(asset_events=events, cursor=msgspec.json.encode(told).decode())
