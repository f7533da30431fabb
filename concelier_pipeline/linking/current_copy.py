"""Which copy of a record is current."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple


class Copy(NamedTuple):
    """Ordered so that the greatest wins: by its `recency`, then a withdrawn or rejected one, then by hash."""

    # False for a stub, which holds only ids and dates.
    full: bool
    # False if it is dated well after it arrived.
    sanely_dated: bool
    # Empty where it is undated, which is older than any date.
    modified_at: str
    retracted: bool
    content_hash: str
    observation_id: str
    feed: str

    @property
    def recency(self) -> tuple[bool, bool, str]:
        return self.full, self.sanely_dated, self.modified_at


def choose(
    current: Copy, offers: Sequence[Copy], brought_before: Mapping[str, str], ever_current: Container[str]
) -> Copy:
    """`offers` has each feed's best copy of this run; `brought_before` has the id of each feed's last."""
    best = max(offers)
    # A copy dated far in the future becomes current once. After it is corrected, an old file must not bring it back.
    is_misdated_edit = best.full >= current.full and not best.sanely_dated and current.sanely_dated
    if is_misdated_edit and best.observation_id not in ever_current:
        return best
    contenders = []
    superseded = False
    for offer in offers:
        last = brought_before.get(offer.feed)
        if offer.recency > current.recency:
            contenders.append(offer)
        # If feeds A and B hold different copies with the same date, the first choice stands until one of them changes
        # its copy. Otherwise the two would replace each other at every run.
        elif offer.recency == current.recency and offer.observation_id not in (last, current.observation_id):
            contenders.append(offer)
            # Sources edit without changing the date. So if the current copy's own feed brings another, that one wins.
            superseded |= offer.feed == current.feed or last == current.observation_id
    return max(contenders if superseded else [current, *contenders])
