"""Defines the sensors that start runs. At each tick, they ask the store and the inboxes what work is left.

They do not use Dagster's run keys, for two reasons: data that changes from A to B and back to A would repeat a key,
and a run that failed would never be tried again.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import dagster as dg
import msgspec

from concelier_pipeline.defs.instance.killed_runs import UNFINISHED, close_killed_runs
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.text import listed, printable
from concelier_pipeline.operations.due_work import why_a_run_is_due
from concelier_pipeline.queries.watches.progress import has_watches, progress_due, why_findings_are_due
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.stages.observe.inbox.folder import inbox_names, mark_stray_files, ready_drops
from concelier_pipeline.store.epss import load_epss_state
from concelier_pipeline.store.opening import NotUpgradedError, list_tenants, open_store
from concelier_pipeline.store.state import load_state

# The seconds to wait before each retry of the same work. After the last retry, a run starts only when the work changes
# or a person launches one.
RETRY_DELAYS = (30, 300)

_TICK_SECONDS = 5
_MOST_NAMED = 10


class Tries(msgspec.Struct, frozen=True):
    work: str
    count: int = 0
    last_at: float = 0


def _busy_tenants(instance: dg.DagsterInstance) -> set[str | None]:
    close_killed_runs(instance)
    return {run.tags.get("dagster/partition") for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))}


class Work(NamedTuple):
    why: str
    # The values that identify the work, so that the sensor can count the runs that failed at the same work.
    inputs: object


def _tries_at(work: Work, last: Tries | None) -> Tries:
    digest = sha256_hex(canonical_json(work.inputs))[:16]
    return last if last and last.work == digest else Tries(digest)


def _reason_to_wait(tries: Tries) -> str | None:
    if tries.count > len(RETRY_DELAYS):
        return f"gave up after {tries.count} runs; see the last one for the cause"
    if tries.count and time.time() < tries.last_at + RETRY_DELAYS[tries.count - 1]:
        return "the last run left its work undone, and will be tried again"
    return None


def _reconcile(
    context: dg.SensorEvaluationContext,
    settings: Settings,
    names: list[str],
    find_work: Callable[[Settings, str], Work | None],
    remarks: Sequence[str] = (),
) -> dg.SensorResult:
    history = msgspec.json.decode(context.cursor or "{}", type=dict[str, Tries])
    history = {name: tries for name, tries in history.items() if name in names}
    busy = _busy_tenants(context.instance)
    tenants, requests, notes = [], [], list(remarks)
    for name in names:
        try:
            tenants.append(checked_slug(name, "tenant"))
            # Changes that arrive during a run are picked up by one more run after it.
            if name in busy:
                notes.append(f"{name}: a run is under way")
                continue
            work = find_work(settings, name)
        except Exception as error:  # An error in one tenant must not stop the others.
            notes.append(f"{name if name in tenants else 'ignored'}: {error}")
            # The same error is logged only once, not at every tick.
            if (fault := _tries_at(Work("fault", str(error)), None)) != history.get(name):
                history[name] = fault
                context.log.warning(notes[-1])
            continue
        if not work:
            history.pop(name, None)
        elif reason := _reason_to_wait(tries := _tries_at(work, history.get(name))):
            notes.append(f"{name}: {reason}")
        else:
            history[name] = Tries(tries.work, tries.count + 1, time.time())
            tags = {"concelier/why": work.why, "concelier/try": str(tries.count + 1)}
            requests.append(dg.RunRequest(partition_key=name, tags=tags))
    new = sorted(set(tenants).difference(context.instance.get_dynamic_partitions(str(TENANTS.name))))
    return dg.SensorResult(
        requests,
        skip_reason=None if requests else "\n".join(notes) or "Nothing is waiting.",
        cursor=canonical_json(history).decode(),
        dynamic_partitions_requests=[TENANTS.build_add_request(new)] if new else [],
    )


def observation_hash_sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
    """Rebuilds a tenant whose observations, policy or reader changed since it was published, or that has work left."""
    settings = concelier.settings()
    return _reconcile(context, settings, list_tenants(settings), unpublished_work)


def inbox_sensor(context: dg.SensorEvaluationContext, concelier: Concelier) -> dg.SensorResult:
    """Reads the files in each tenant's inbox folder, once they are completely written."""
    settings = concelier.settings()
    strays = listed((printable(path_text(path.name)) for path in mark_stray_files(settings)), _MOST_NAMED)
    remarks = [f"Not read, because they lie in inbox/ and not in inbox/TENANT/: {strays}"] if strays else []
    return _reconcile(context, settings, inbox_names(settings), inbox_work, remarks)


def sensors(names: Names) -> list[dg.SensorDefinition]:
    return [
        dg.sensor(
            name=names.of(tick.__name__),
            job_name=names.of(job),
            minimum_interval_seconds=_TICK_SECONDS,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )(tick)
        for tick, job in ((observation_hash_sensor, "pipeline"), (inbox_sensor, "inbox"))
    ]


def unpublished_work(settings: Settings, tenant: str) -> Work | None:
    try:
        return _work_in_store(settings, tenant)
    except NotUpgradedError:
        return Work("an earlier release wrote the tenant", (READER_VERSION, RULES_VERSION))


def _work_in_store(settings: Settings, tenant: str) -> Work | None:
    with open_store(settings, tenant) as store:
        state, epss, policy = load_state(store), load_epss_state(store), settings.policy(tenant)
        if state.restoring:
            raise ConcelierError("a restore has begun and not ended")
        if not (why := why_a_run_is_due(state, policy, epss) or why_findings_are_due(store, settings)):
            return None
        watched = (progress_due(Present(store), settings), state.finding_events) if has_watches(store) else None
    return Work(
        why, (state.revisions, state.observation_sum, policy, epss.waiting, watched, READER_VERSION, RULES_VERSION)
    )


def inbox_work(settings: Settings, tenant: str) -> Work | None:
    drops = ready_drops(settings, tenant)
    return Work("files are in the inbox", [(bytes(drop.path), drop.version) for drop in drops]) if drops else None
