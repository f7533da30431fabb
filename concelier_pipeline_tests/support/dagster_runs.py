"""Runs that Dagster's UI launches, made without the UI, and the check results that sensors report."""

import dagster as dg

from concelier_pipeline.definitions import defs


def execute_all(instance, asset=None):
    """Does what "Execute all" on an asset's Checks tab does: it runs the asset's checks with no partition."""
    job = defs.resolve_implicit_global_asset_job_def()
    checks = {key for key in job.asset_layer.asset_graph.asset_check_keys if asset in (None, key.asset_key.path[-1])}
    return job.get_subset(asset_selection=set(), asset_check_selection=checks).execute_in_process(instance=instance)


def results_without_run(instance):
    events = instance.all_logs("", of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    return [event.dagster_event.event_specific_data for event in events]
