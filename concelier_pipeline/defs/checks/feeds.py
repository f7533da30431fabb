"""Defines the checks for failed, held and stale feeds. None of them blocks, so data that did arrive is published."""

from collections.abc import Callable
from functools import partial

import dagster as dg
import msgspec

from concelier_pipeline.defs.checks.per_tenant import ERROR, CheckResult, tenant_check
from concelier_pipeline.defs.checks.shown_results import report_without_run
from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.no_feeds import nothing_to_fetch
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.queries.feeds import FeedStatus, feed_statuses, named_faults
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import open_store

FRESH = "feeds_fresh"

Cause = Callable[[FeedStatus], str | None]
Judge = Callable[[list[FeedStatus]], CheckResult]


def tenants_with_feeds(settings: Settings) -> list[str]:
    return sorted(tenant for tenant, configured in settings.tenants.items() if configured.feeds)


def _staleness(status: FeedStatus) -> str | None:
    """Says why the feed is stale, if it is. A feed that the tenant does not list is not expected to stay current."""
    return status.staleness if status.listed else None


def _result(statuses: list[FeedStatus], cause: Cause) -> CheckResult:
    faults = [(literal(status.name), literal(why)) for status in statuses if (why := cause(status))]
    shown = {"faults": table(("feed", "cause"), faults)} if faults else {}
    looked_at = f"all feeds and snapshots ({len(statuses):,})" if statuses else "nothing: the tenant has no feeds"
    counts = {"looked at": looked_at, "checked": len(statuses), "failed": len(faults)}
    return CheckResult(not faults, "; ".join(map(": ".join, faults)) or None, counts | shown)


def _fetched(statuses: list[FeedStatus]) -> CheckResult:
    """Fails if the last fetch of any feed failed.

    Bad files that a fetch set aside are listed, but do not fail the check, because a check that is often red gets
    ignored.
    """
    result = _result(statuses, lambda status: status.last_error)
    rows = [(literal(status.name), literal(fault)) for status in statuses for fault in named_faults(status.bad_files)]
    if not rows:
        return result
    count = sum(len(status.bad_files) for status in statuses)
    description = result.description or f"Files set aside: {count:,}, such as {': '.join(rows[0])}"
    return CheckResult(result.passed, description, result.metadata | {"set aside": table(("feed", "file"), rows)})


def checks(names: Names) -> list[dg.AssetChecksDefinition]:
    def check(
        asset: dg.AssetKey, name: str, description: str, judge: Judge, *after: dg.AssetKey
    ) -> dg.AssetChecksDefinition:
        return tenant_check(
            asset, name, description, lambda run, _: judge(feed_statuses(run.store, run.settings)), after=after
        )

    feeds, observations = names.asset("feeds"), names.asset("observations")
    fresh, not_held = partial(_result, cause=_staleness), partial(_result, cause=lambda status: status.held)
    return [
        # The checks for failed and stale feeds run after `observations`, because a feed's success, and the files that
        # it could not get, are recorded only once its download is stored.
        check(feeds, "feeds_fetched", "Each feed's last fetch succeeded.", _fetched, observations),
        check(feeds, FRESH, "Each listed feed has succeeded lately.", fresh, observations),
        check(observations, "no_snapshot_held", "No snapshot's removals are held back.", not_held),
    ]


def freshness_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("feed_freshness_sensor"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
        """Evaluates `feeds_fresh` with no run, so that it also fails when the schedule is off or a queue is stuck."""
        return _freshness(context, concelier.settings(), names.asset("feeds"))

    return sensor


def _freshness(context: dg.SensorEvaluationContext, settings: Settings, feeds: dg.AssetKey) -> dg.SensorResult:
    reported = msgspec.json.decode(context.cursor or "{}", type=dict[str, str | None])
    context.instance.add_dynamic_partitions(str(TENANTS.name), tenants_with_feeds(settings))
    partitions = context.instance.get_dynamic_partitions(str(TENANTS.name))
    # A deleted tenant has no partition, so its entry is dropped from the sensor's cursor here.
    reported = {tenant: cause for tenant, cause in reported.items() if tenant in partitions}
    # A tenant that failed the check and has since dropped its feeds is checked once more, to clear that failure.
    tenants = sorted({*tenants_with_feeds(settings), *(tenant for tenant, cause in reported.items() if cause)})
    for materialization in nothing_to_fetch(context.instance, settings, partitions, feeds):
        context.instance.report_runless_asset_event(materialization)
    check = dg.AssetCheckKey(feeds, FRESH)
    for tenant in tenants:
        try:
            with open_store(settings, tenant) as store:
                result = _result(feed_statuses(store, settings), _staleness)
        except (ConcelierError, OSError) as error:
            result = CheckResult(False, literal(str(error)), {})
        if reported.get(tenant) != result.description:
            reported[tenant] = result.description
            report_without_run(context.instance, result.for_tenant(context.instance, check, tenant, ERROR))
    return dg.SensorResult(cursor=msgspec.json.encode(reported).decode())
