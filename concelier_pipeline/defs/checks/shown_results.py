"""Makes Dagster's UI show each tenant's true check result.

Dagster keeps one row for each execution of a check. It adds a run's rows when the run is created, and fills them in
when the checks end. The UI reads the rows by three rules:

- A tenant's status is that of its newest row.
- That status is "Missing" unless the row points at the tenant's latest materialization of the asset.
- The check's overview and the asset's tile show the newest row of any tenant.
"""

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.instance import RUNLESS_RUN_ID
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord as Row
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus as Status
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as CHECK_ROWS
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from sqlalchemy import ColumnElement

from concelier_pipeline.defs.resources import TENANTS


def latest_materialization(instance: dg.DagsterInstance, asset: dg.AssetKey, tenant: str) -> dg.EventLogRecord | None:
    records = instance.fetch_materializations(dg.AssetRecordsFilter(asset, asset_partitions=[tenant]), limit=1).records
    return records[0] if records else None


def target_of(
    instance: dg.DagsterInstance, asset: dg.AssetKey, tenant: str
) -> AssetCheckEvaluationTargetMaterializationData | None:
    """Returns the pointer to the tenant's latest materialization that a check result needs."""
    if not (latest := latest_materialization(instance, asset, tenant)):
        return None
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
    )


def keep_result_in_view(instance: dg.DagsterInstance, check: dg.AssetCheckKey, tenant: str, run_id: str) -> None:
    """Makes the result that a run has just reported the tenant's newest row.

    For example, "Execute all" passes a tenant while that tenant's run is under way, and the run then fails the check.
    """
    newest = _newest_row(instance, check, tenant)
    if newest and newest.run_id != run_id:
        _make_newest(instance, _row_of(check, tenant, run_id))


def keep_failure_in_view(instance: dg.DagsterInstance, check: dg.AssetCheckKey) -> None:
    """Makes a failing tenant's row the newest if another tenant has passed since, so that the overview is not green."""
    # With one tenant, the newest row is that tenant's own. The queries below would only slow every run.
    newest = _newest_row(instance, check) if len(instance.get_dynamic_partitions(str(TENANTS.name))) > 1 else None
    if not newest or newest.status is not Status.SUCCEEDED:
        return
    for status in instance.event_log_storage.get_asset_check_partition_info([check]):
        tenant, failed = status.partition_key, status.latest_execution_status is Status.FAILED and status.is_current
        if tenant and failed and instance.has_dynamic_partition(str(TENANTS.name), tenant):
            _make_newest(instance, _row_of(check, tenant, status.latest_planned_run_id))
            return


def report_without_run(instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation) -> None:
    """Reports a sensor's check result, replacing the sensor's previous result for the same tenant.

    The previous result is deleted first, because Dagster refuses a second result without a run for one tenant.
    """
    if isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        with storage.index_transaction() as connection:
            earlier = _row_of(evaluation.asset_check_key, evaluation.partition, RUNLESS_RUN_ID)
            connection.execute(CHECK_ROWS.delete().where(earlier))
    instance.report_runless_asset_event(evaluation)
    keep_failure_in_view(instance, evaluation.asset_check_key)


def rows_of(check: dg.AssetCheckKey) -> ColumnElement[bool]:
    return (CHECK_ROWS.c.asset_key == check.asset_key.to_string()) & (CHECK_ROWS.c.check_name == check.name)


def _row_of(check: dg.AssetCheckKey, tenant: str | None, run_id: str) -> ColumnElement[bool]:
    return rows_of(check) & (CHECK_ROWS.c.partition == tenant) & (CHECK_ROWS.c.run_id == run_id)


def _newest_row(instance: dg.DagsterInstance, check: dg.AssetCheckKey, tenant: str | None = None) -> Row | None:
    of_tenant = PartitionKeyFilter(key=tenant) if tenant else None
    return instance.event_log_storage.get_latest_asset_check_execution_by_key([check], of_tenant).get(check)


def _make_newest(instance: dg.DagsterInstance, condition: ColumnElement[bool]) -> None:
    """Reinserts the matching row so that it gets a new id, since Dagster orders by id. Its run and time are kept."""
    if isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        with storage.index_transaction() as connection:
            row = connection.execute(CHECK_ROWS.select().where(condition)).mappings().first()
            # Another step may have moved the row since it was read.
            if row and connection.execute(CHECK_ROWS.delete().where(CHECK_ROWS.c.id == row["id"])).rowcount:
                connection.execute(CHECK_ROWS.insert().values({name: row[name] for name in row if name != "id"}))
