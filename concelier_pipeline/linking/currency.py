"""Which copy of a record is current."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Copy(NamedTuple):
    """Ordered so that the greatest wins: the latest, then a withdrawn or rejected one, then by hash."""

    # Empty where it is undated, which is older than any date.
    modified_at: str
    retracted: bool
    content_hash: str
    observation_id: str
    feed: str


def choose(current: Copy | None, offers: Sequence[Copy], brought_before: Mapping[str, str]) -> Copy:
    """`offers` has each feed's best copy of this run; `brought_before` has the id of each feed's last."""
    if current is None:
        return max(offers)
    contenders = []
    superseded = False
    for offer in offers:
        last = brought_before.get(offer.feed)
        if offer.modified_at > current.modified_at:
            contenders.append(offer)
        # A feed that repeats itself has had its turn. Were it heard again, two feeds could swap for ever.
        elif offer.modified_at == current.modified_at and offer.observation_id not in (last, current.observation_id):
            contenders.append(offer)
            # Sources edit without changing the date, so the current copy's feed is believed over its own past.
            superseded |= offer.feed == current.feed or last == current.observation_id
    return max(contenders if superseded else [current, *contenders])
