"""Sends each destination the messages that wait for it. The callers of these functions must hold the lease."""

from contextlib import suppress

from msgspec.structs import replace

from concelier_pipeline.bus.messenger import send_message
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.notify.outbox import Outbox, destination_statuses, troubles_of
from concelier_pipeline.stages.notify.positions import recipients_of, save_positions
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Store


class Notified(Report):
    # The numbers of messages, over all destinations.
    sent: int = 0
    waiting: int = 0
    troubles: list[str] = []


def register_destinations(store: Store, settings: Settings, run_id: str) -> None:
    """Gives each new destination its position.

    A run calls this before it releases events, so that a new destination gets the run's events.
    """
    save_positions(store, recipients_of(store, settings, run_id))


def send_messages(store: Store, settings: Settings) -> Notified:
    """Sends the waiting messages in order. A destination's first failure ends its turn, and raises no error.

    The position is saved after each message, so a kill repeats at most one message, and loses none.
    """
    outbox, sent = Outbox(store, settings), 0
    recipients = outbox.recipients
    for number, recipient in enumerate(recipients):
        # The destination's status reports the damage.
        with suppress(DamagedError):
            for message, position in outbox.steps(recipient):
                error = send_message(recipient.destination, message) if message else None
                reached = replace(recipients[number].position, last_error=error) if error else position
                recipients[number] = recipient._replace(position=reached)
                if message:
                    save_positions(store, recipients)
                if error:
                    break
                sent += bool(message)
    save_positions(store, recipients)
    statuses = destination_statuses(store, settings)
    return Notified(sent, sum(len(status.waiting) for status in statuses), troubles_of(statuses))
