"""Extends dagster-celery's executor to queue a step again when its worker dies. Our steps are safe to run twice.

Dagster has no public way to do this, which is why the `celery` extra pins its release.
"""

# Celery and dagster-celery have no types.
# mypy: disable-error-code="import-untyped, no-untyped-call"

import warnings
from collections.abc import Iterator
from functools import partial
from time import monotonic
from typing import Any

import dagster as dg
from celery.exceptions import WorkerLostError
from dagster._core.execution.plan.objects import StepFailureData, UserFailureData
from dagster._core.execution.retries import RetryMode
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from dagster_shared.error import SerializableErrorInfo

from concelier_pipeline.defs.scale.broker import celery_options, is_queued_or_running
from concelier_pipeline.settings import Settings

# dagster-celery declares its task anew for each step.
warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")

# The most times that a step is tried. A step that kills its worker, for example by using all memory, must not go on
# to kill every other worker.
_MOST_TRIES = 3
# How long a step may be missing before it counts as lost. On its way from the queue to a worker's process, a step is
# briefly neither queued nor running.
_HANDOVER_SECONDS = 5


class _WatchedStep:
    """Stands in for Celery's `AsyncResult` in dagster-celery's loop, and submits the step again if it is lost.

    This relies on the internals of that loop, whose release is pinned.
    """

    def __init__(self, app: Any, context: Any, step: Any, *routing: Any) -> None:
        self._redis = app.backend.client
        self._context = context.for_step(step)
        self._send = partial(_submit_task, app, context, step, *routing)
        self._tries = 0
        # The events to report in place of a worker's, once the step was given up or revoked. None until then.
        self._ending: list[str] | None = None
        self._try()

    def _try(self) -> None:
        self._result, self._seen_at = self._send(), monotonic()
        self._tries += 1

    def _is_lost(self) -> bool:
        if self._result.ready():
            return isinstance(self._result.result, WorkerLostError)
        if is_queued_or_running(self._redis, self._result.id):
            self._seen_at = monotonic()
        return monotonic() - self._seen_at > _HANDOVER_SECONDS

    def ready(self) -> bool:
        # Read this before checking for a lost step. Otherwise a WorkerLostError that arrived just after that check
        # would be taken for the step's result.
        finished = self._result.ready()
        if self._ending is None and self._is_lost():
            self._result.revoke()
            if self._tries < _MOST_TRIES:
                self._context.log.warning("The worker that had this step is gone, so the step is queued again.")
                self._try()
                return False
            self._ending = [self._failure()]
        return self._ending is not None or bool(finished)

    def _failure(self) -> str:
        cause = f"{_MOST_TRIES} workers died in step {self._context.step.key}, perhaps out of memory. Nothing is lost."
        failure = StepFailureData(SerializableErrorInfo(cause, [], None), UserFailureData("workers-died", cause))
        return dg.serialize_value(dg.DagsterEvent.step_failure_event(self._context, failure))

    def get(self) -> Any:
        return self._result.get() if self._ending is None else self._ending

    def revoke(self) -> None:
        self._result.revoke(terminate=True)
        self._ending = []


class _WatchingExecutor(CeleryExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        yield from core_celery_execution_loop(plan_context, execution_plan, _WatchedStep)


def on_celery(settings: Settings) -> dg.ExecutorDefinition:
    @dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
    def executor(_: dg.InitExecutorContext) -> dg.Executor:
        """Runs each step on a Celery worker. The broker is in the settings, so no credential is in a run's config."""
        return _WatchingExecutor(RetryMode.DISABLED, **celery_options(settings))

    return executor
