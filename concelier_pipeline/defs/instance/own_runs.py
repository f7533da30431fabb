"""Distinguishes the pipeline's own runs from those of another project that shares Dagster's database."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import dagster as dg

from concelier_pipeline.defs.build import build_definitions

FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE_SIZE = 100


@cache
def own_definitions() -> dg.Definitions:
    return build_definitions(automation=False)


def own_runs(instance: dg.DagsterInstance, **filters: Any) -> Iterator[dg.DagsterRun]:
    """Yields our runs that match the filters, which are `RunsFilter`'s. The caller may delete each run as it comes.

    Another project may use the same job names. So a run counts as ours only if its job has the `concelier` resource,
    and all of its steps are ours.
    """
    # Most calls find nothing, and need not wait for the jobs to be resolved.
    if not instance.get_run_records(dg.RunsFilter(**filters), limit=1):
        return
    jobs = own_definitions().resolve_all_job_defs()
    steps = {node.name for job in jobs for node in job.nodes}

    @cache
    def is_own_job(snapshot_id: str) -> bool:
        job = instance.get_job_snapshot(snapshot_id)
        resources = {resource.name for mode in job.mode_def_snaps for resource in mode.resource_def_snaps}
        return "concelier" in resources and steps.issuperset(job.node_names)

    for job in jobs:
        for run in _runs(instance, dg.RunsFilter(job_name=job.name, **filters)):
            if run.job_snapshot_id and is_own_job(run.job_snapshot_id):
                yield run


def _runs(instance: dg.DagsterInstance, wanted: dg.RunsFilter) -> Iterator[dg.DagsterRun]:
    page = instance.get_run_records(wanted, limit=_PAGE_SIZE)
    while page:
        # The next page is read first, because its cursor is a run that the caller may delete.
        following = instance.get_run_records(wanted, limit=_PAGE_SIZE, cursor=page[-1].dagster_run.run_id)
        yield from (record.dagster_run for record in page)
        page = following
