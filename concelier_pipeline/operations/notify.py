"""Sends messages outside a run: the waiting messages, or a test message."""

from concelier_pipeline.bus.messenger import send_message
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import SETTINGS_FILE, Settings
from concelier_pipeline.stages.notify.positions import label_of
from concelier_pipeline.stages.notify.stage import Notified, send_messages
from concelier_pipeline.stages.notify.wording import Links, message_of_test
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.opening import open_store


class TriedDestination(Report):
    destination: str
    # The reason why the test message was not sent, or None if it was.
    error: str | None


def require_destinations(settings: Settings, tenant: str) -> None:
    if not settings.of_tenant(tenant).notify:
        file = settings.home / SETTINGS_FILE
        raise UsageError(f'no destination is set. Add notify = ["APPRISE-URL"] under [tenants.{tenant}] in {file}')


def send_test(settings: Settings, tenant: str) -> list[TriedDestination]:
    """Sends a test message to each destination. It does not open the store, so it works before the first run."""
    links = Links(settings.pages_url, tenant)
    return [
        TriedDestination(label_of(number, destination), send_message(destination, message_of_test(destination, links)))
        for number, destination in enumerate(settings.of_tenant(tenant).destinations, 1)
    ]


def send_waiting(settings: Settings, tenant: str) -> Notified:
    with open_store(settings, tenant, for_upkeep=True) as store, Run(store, settings, "notify").lease():
        return send_messages(store, settings)
