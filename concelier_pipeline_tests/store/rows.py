"""Small steps that the tests of stores share."""

from concelier_pipeline.settings import load_settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.tables import LINK_QUEUE, QueueRow


def opened(tenant="default"):
    return open_store(load_settings(), tenant, create=True)


def enqueue(store, *names):
    store.add(LINK_QUEUE, map(QueueRow, names))


def queued(store):
    return [row.key for row in store.find(LINK_QUEUE, order=["key"])]
