"""Tells how far the delivery of a tenant's events to a broker has come."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from concelier_pipeline.bus.address import broker_address
from concelier_pipeline.bus.spool import Spool, spool_root, type_of
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.text import printable
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Compare, Store, key_pages, starting_with
from concelier_pipeline.store.state import load_document, load_state
from concelier_pipeline.store.tables import DOCUMENTS

DELIVERY_KEY = "delivery"
REFUSAL_PREFIX = "delivery/set-aside/"
MOST_SHOWN = 20


class DeliveryState(Struct):
    # The address of the last broker used, without credentials. It is None until the tenant first has a broker.
    broker: str | None = None
    # By event type, the cursor up to which every event is acknowledged, refused or in `spooled`.
    through: dict[str, int] = {}
    # The first and last cursor of each spool file, so that a lost file's events can be sent from the log.
    spooled: dict[str, tuple[int, int]] = {}
    # The number of observation events by result, then by source.
    counts: dict[str, dict[str, int]] = {}
    last_error: str | None = None


class RefusedEvent(Struct, frozen=True, rename="camel"):
    event_type: str
    cursor: int
    event_id: str
    advisory_id: str
    cause: str


class DeliveryStatus(Struct, frozen=True, rename="camel"):
    """Counts are of all event types."""

    # The broker's address, without credentials.
    broker: str | None
    # The number of released events that are neither acknowledged nor refused, including the tenant's spooled events.
    unsent: int
    # The number of events in this machine's spool.
    spooled: int
    refused_count: int = field(name="setAsideCount")
    # The first few refused events.
    refused: list[RefusedEvent] = field(name="setAside")
    # The error of the last attempt. It is None once a later attempt has succeeded.
    last_error: str | None

    @property
    def waiting(self) -> int:
        # A spool that was copied from another machine holds events that this store never released.
        return max(self.unsent, self.spooled)

    def trouble(self, tenant: str) -> str | None:
        """Returns a message on what is not delivered and what to do about it, or None if there is no trouble."""
        lines = []
        if self.broker and self.waiting:
            cause = f" ({self.last_error})" if self.last_error else ""
            lines.append(
                f"Events waiting for the broker: {self.waiting:,}, "
                f"with {self.spooled:,} in the spool{cause}. The sensor or `concelier events flush` sends them."
            )
        if self.refused:
            first = self.refused[0]
            lines.append(
                f"Events that the broker refused, and that are set aside: {self.refused_count:,} "
                f"({first.advisory_id}: {first.cause}). "
                f"`concelier events replay --set-aside --tenant {tenant}` tries them again."
            )
        return "\n".join(map(printable, lines)) or None


def load_delivery(store: Store) -> DeliveryState:
    return load_document(store, DELIVERY_KEY, DeliveryState)


def event_counts(store: Store) -> dict[tuple[str, str], int]:
    """Counts observation events by source and result.

    The results are: released (to the local log), sent, duplicate, spooled and refused.
    """
    by_result = {"released": load_state(store).released_by_source, **load_delivery(store).counts}
    return {(source, result): count for result, counts in by_result.items() for source, count in counts.items()}


def unsent_events(store: Store, settings: Settings, event_type: str) -> int:
    delivery = load_delivery(store)
    if not (settings.bus_url and delivery.broker):
        return 0
    spool = Spool(spool_root(settings.home), store.tenant)
    behind = load_state(store).released.get(event_type, 0) - delivery.through.get(event_type, 0)
    return behind + spool.waiting(name for name in delivery.spooled if type_of(name) == event_type)


def refusal_key(event_type: str, cursor: int) -> str:
    return f"{REFUSAL_PREFIX}{event_type}/{cursor:012}"


def _refusals(event_type: str) -> tuple[Compare, Compare]:
    return starting_with("key", f"{REFUSAL_PREFIX}{event_type}/")


def count_refused(store: Store, event_type: str) -> int:
    return store.count(DOCUMENTS, *_refusals(event_type))


def refused_cursors(store: Store, event_type: str) -> Iterator[list[int]]:
    for keys in key_pages(store, DOCUMENTS, *_refusals(event_type), size=100):
        yield [int(key.rpartition("/")[2]) for key in keys]


def delivery_status(store: Store, settings: Settings) -> DeliveryStatus:
    try:
        broker = str(broker_address(settings.bus_url)) if settings.bus_url else None
        last_error = load_delivery(store).last_error if broker else None
    except UsageError as error:
        broker, last_error = None, str(error)
    spool = Spool(spool_root(settings.home), store.tenant)
    shown = store.find(DOCUMENTS, *starting_with("key", REFUSAL_PREFIX), order=["key"], limit=MOST_SHOWN)
    return DeliveryStatus(
        broker,
        sum(unsent_events(store, settings, event_type) for event_type in EVENT_TYPES),
        spool.waiting(spool.names()),
        sum(count_refused(store, event_type) for event_type in EVENT_TYPES),
        [msgspec.json.decode(row.value, type=RefusedEvent) for row in shown],
        last_error,
    )
