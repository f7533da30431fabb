"""Removes a deleted tenant from Dagster's database.

Dagster can delete a run, but it keeps the run's check results and each asset's last summary, and it cannot wipe one
partition. So this module edits Dagster's tables. Every step can be repeated.
"""

import json
import re
from typing import cast

import dagster as dg
from dagster._core.instance import RUNLESS_RUN_ID
from dagster._core.scheduler.instigation import SensorInstigatorData
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as CHECK_ROWS
from dagster._core.storage.event_log.schema import AssetEventTagsTable as EVENT_TAGS
from dagster._core.storage.event_log.schema import AssetKeyTable as ASSET_ROWS
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as EVENT_ROWS
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.schedules.schema import JobTickTable as TICK_ROWS
from dagster._core.storage.schedules.sql_schedule_storage import SqlScheduleStorage

from concelier_pipeline.defs.checks.shown_results import keep_failure_in_view
from concelier_pipeline.defs.instance.killed_runs import UNDER_WAY, close_killed_runs
from concelier_pipeline.defs.instance.opening import (
    dagster_home,
    erase_free_pages,
    explaining_history_faults,
    open_instance,
)
from concelier_pipeline.defs.instance.own_runs import own_definitions, own_runs
from concelier_pipeline.defs.instance.pruning import delete_run
from concelier_pipeline.defs.names import ASSETS, Names
from concelier_pipeline.defs.resources import TENANTS
from concelier_pipeline.model.errors import BusyError
from concelier_pipeline.settings import Settings

_ASSET_KEYS = [Names().asset(name) for name in ASSETS]
_OWN_CHECK = CHECK_ROWS.c.asset_key.in_([key.to_string() for key in _ASSET_KEYS])


def _has_history(settings: Settings) -> bool:
    return bool(settings.celery_url) or dagster_home(settings).exists()


def has_partition(settings: Settings, name: str) -> bool:
    if not _has_history(settings):
        return False
    with explaining_history_faults(settings), open_instance(settings) as instance:
        return instance.has_dynamic_partition(str(TENANTS.name), name)


def forget_tenant(settings: Settings, tenant: str) -> bool:
    """Removes all that our runs, sensors and schedules recorded of a tenant. Tells whether Dagster knew of it."""
    if not _has_history(settings):
        return False
    with explaining_history_faults(settings), open_instance(settings) as instance:
        close_killed_runs(instance)
        runs = _runs_about(instance, tenant)
        was_known = bool(runs) or instance.has_dynamic_partition(str(TENANTS.name), tenant)
        for run in runs:
            if run.status not in UNDER_WAY:
                delete_run(instance, settings, run.run_id)
        _forget_events_without_run(instance, tenant)
        was_known |= _forget_check_results(instance, tenant)
        _forget_summaries(instance, tenant)
        _forget_ticks(instance, tenant)
        if any(run.status in UNDER_WAY for run in runs):
            raise BusyError("one of its runs is under way, and may make the tenant again")
        instance.delete_dynamic_partition(str(TENANTS.name), tenant)
        erase_free_pages(settings)
    return was_known


def _events(instance: dg.DagsterInstance) -> SqlEventLogStorage:
    return cast(SqlEventLogStorage, instance.event_log_storage)


def _mentions(text: str, tenant: str) -> bool:
    """Tells whether a text has the tenant's name as a word: `acme: done` names `acme`, and `acme-2` does not."""
    return bool(re.search(rf"(?:^|\\n|[^\w.-]){re.escape(tenant)}(?![\w-]|\.\w)", text))


def _runs_about(instance: dg.DagsterInstance, tenant: str) -> list[dg.DagsterRun]:
    """Returns the runs on the tenant's partition, and those on no partition that checked it or sent its events."""
    with _events(instance).index_connection() as connection:
        results = connection.execute(CHECK_ROWS.select().where(_OWN_CHECK, CHECK_ROWS.c.partition == tenant))
        checked_by = {row.run_id for row in results}

    def is_about(run: dg.DagsterRun) -> bool:
        if partition := run.tags.get("dagster/partition"):
            return partition == tenant
        return run.run_id in checked_by or tenant in _flushed_by(instance, run)

    return list(filter(is_about, own_runs(instance)))


def _flushed_by(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[str]:
    """Returns the tenants that a run of `flush_events` reported on."""
    outputs = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_OUTPUT)
    reports = (entry.get_dagster_event().step_output_data.metadata.get("tenants") for entry in outputs)
    return [tenant for report in reports if report for tenant in cast(dict[str, object], report.value)]


def _forget_events_without_run(instance: dg.DagsterInstance, tenant: str) -> None:
    def is_of_tenant(serialized: str) -> bool:
        data = dg.deserialize_value(serialized, dg.EventLogEntry).get_dagster_event().event_specific_data
        reported = getattr(data, "materialization", data)
        return getattr(reported, "asset_key", None) in _ASSET_KEYS and getattr(reported, "partition", None) == tenant

    events = _events(instance)
    # On SQLite, each event is both in the index and in a database of its run.
    for connecting in (events.run_connection(RUNLESS_RUN_ID), events.index_transaction()):
        with connecting as connection:
            rows = connection.execute(EVENT_ROWS.select().where(EVENT_ROWS.c.run_id == RUNLESS_RUN_ID)).all()
            ids = [row.id for row in rows if is_of_tenant(row.event)]
            connection.execute(EVENT_TAGS.delete().where(EVENT_TAGS.c.event_id.in_(ids)))
            connection.execute(EVENT_ROWS.delete().where(EVENT_ROWS.c.id.in_(ids)))


def _forget_check_results(instance: dg.DagsterInstance, tenant: str) -> bool:
    """Deletes the tenant's check results, and tells whether there were any."""
    with _events(instance).index_transaction() as connection:
        count = connection.execute(CHECK_ROWS.delete().where(_OWN_CHECK, CHECK_ROWS.c.partition == tenant)).rowcount
    for check in own_definitions().resolve_asset_graph().asset_check_keys:
        keep_failure_in_view(instance, check)
    return count > 0


def _forget_summaries(instance: dg.DagsterInstance, tenant: str) -> None:
    """Clears each asset's cached status, and removes the tenant from the asset's summary.

    If an asset's last materialization is this tenant's, the latest one of another tenant takes its place.
    """
    for asset in instance.get_asset_records(_ASSET_KEYS):
        key, last = asset.asset_entry.asset_key, asset.asset_entry.last_materialization_record
        changes: dict[str, str | None] = {"cached_status_data": None}
        if last and last.partition_key == tenant:
            records = instance.fetch_materializations(key, limit=1).records
            others = [record for record in records if record.partition_key != tenant]
            changes["last_materialization"] = dg.serialize_value(others[0]) if others else None
            changes["last_run_id"] = others[0].run_id if others else None
        with _events(instance).index_transaction() as connection:
            connection.execute(ASSET_ROWS.update().where(ASSET_ROWS.c.asset_key == key.to_string()).values(changes))


def _forget_ticks(instance: dg.DagsterInstance, tenant: str) -> None:
    """Removes the ticks of our sensors and schedules that name the tenant, and its entry in each sensor's cursor."""
    for state in instance.all_instigator_state():
        # `concelier ui` and `concelier daemon` name the code location after the module that it loads.
        if state.origin.repository_origin.code_location_origin.location_name != "concelier_pipeline.definitions":
            continue
        if isinstance(data := state.instigator_data, SensorInstigatorData) and data.cursor:
            # A sensor's cursor is a JSON list of tenants, or a JSON object with a key for each tenant.
            cursor = json.loads(data.cursor)
            if tenant in cursor:
                del cursor[cursor.index(tenant) if isinstance(cursor, list) else tenant]
                instance.update_instigator_state(state.with_data(data._replace(cursor=json.dumps(cursor))))
        with cast(SqlScheduleStorage, instance.schedule_storage).connect() as connection:
            candidates = TICK_ROWS.c.selector_id == state.selector_id, TICK_ROWS.c.tick_body.contains(tenant)
            for row in connection.execute(TICK_ROWS.select().where(*candidates)).all():
                if _mentions(row.tick_body, tenant):
                    connection.execute(TICK_ROWS.delete().where(TICK_ROWS.c.id == row.id))
