"""Connects to Celery on Redis, and tells whether a step is still queued or running.

Celery itself passes a dead worker's task to another worker only after a fixed time, which must be longer than the
longest step. To notice a dead worker sooner, each running step keeps renewing a heartbeat key in Redis.
"""

# Celery and dagster-celery have no types.
# mypy: disable-error-code="import-untyped, no-untyped-call"

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dagster_celery.defaults import task_default_queue
from dagster_celery.executor import CeleryExecutor
from dagster_celery.make_app import make_app
from kombu.transport.redis import PRIORITY_STEPS, Channel
from redis import Redis, RedisError

from concelier_pipeline.defs.scale.servers import redis_address, redis_url
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings

_HEARTBEAT_PREFIX = "concelier:pulse:"
_HEARTBEAT_SECONDS = 2
_HEARTBEAT_EXPIRY_SECONDS = 10
_QUEUES = [f"{task_default_queue}{Channel.sep}{step}" if step else task_default_queue for step in PRIORITY_STEPS]


def celery_options(settings: Settings) -> dict[str, Any]:
    url = redis_url(settings)
    # Prefetching is off. A step that a busy worker had prefetched would wait while other workers are idle, and it
    # would look lost, being neither in a queue nor sending a heartbeat.
    return {"broker": url, "backend": url, "config_source": {"worker_disable_prefetch": True}}


def celery_app(settings: Settings) -> Any:
    """Returns the Celery app. Raises ConcelierError if Redis does not answer."""
    app = make_app(CeleryExecutor.for_cli(**celery_options(settings)).app_args())
    try:
        app.backend.client.ping()
    except RedisError as error:
        address = redis_address(settings)
        raise ConcelierError(f"Celery's broker {address}: {address.without_secret(str(error))}") from None
    return app


@contextmanager
def sending_heartbeats(redis: Redis, task_id: str) -> Iterator[None]:
    """Renews the task's heartbeat key from a background thread, for as long as the block runs."""
    done = threading.Event()

    def pulse() -> None:
        while not done.is_set():
            with suppress(RedisError):
                redis.set(_HEARTBEAT_PREFIX + task_id, 1, ex=_HEARTBEAT_EXPIRY_SECONDS)
            done.wait(_HEARTBEAT_SECONDS)

    threading.Thread(target=pulse, name="pulse", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def is_queued_or_running(redis: Redis, task_id: str) -> bool:
    waiting = (message for queue in _QUEUES for message in redis.lrange(queue, 0, -1))
    return bool(redis.exists(_HEARTBEAT_PREFIX + task_id)) or any(task_id in str(message) for message in waiting)
