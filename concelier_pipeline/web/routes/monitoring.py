import asyncio

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response

from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.metrics import read_metrics, read_run_counts, skipping_if_unreadable
from concelier_pipeline.web.operations import Call, Operation, Query, json_response
from concelier_pipeline.web.prometheus import prometheus_text


class Health(Struct):
    status: str


async def health(call: Call, query: Query) -> Response:
    return json_response(Health("ok"))


async def ready(call: Call, query: Query) -> Response:
    await asyncio.to_thread(list_tenants, call.worker.settings)
    return json_response(Health("ready"))


async def metrics(call: Call, query: Query) -> Response:
    settings, by_tenant = call.worker.settings, {}
    for tenant in call.token.tenants if call.token else await asyncio.to_thread(list_tenants, settings):
        with skipping_if_unreadable(tenant):
            by_tenant[tenant] = await call.worker.stores.read(tenant, read_run_counts)
    call.worker.counts.save()
    text = prometheus_text(read_metrics(settings.home, by_tenant))
    return Response(text, headers={"Cache-Control": "no-store"}, media_type=CONTENT_TYPE_PLAIN_0_0_4)


OPERATIONS = (
    Operation("GET", "/health", "The process answers.", health, Health, needs="nothing"),
    Operation("GET", "/ready", "The store can be reached.", ready, Health, needs="nothing"),
    Operation("GET", "/metrics", "Prometheus metrics of the caller's tenants.", metrics, "text/plain", needs="token"),
)
