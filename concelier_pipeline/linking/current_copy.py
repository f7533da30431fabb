"""Chooses which copy of a record is current. A run, a take-back and a replay all use these rules."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.times import latest_sane_date


class Copy(NamedTuple):
    """Describes one copy of a record, with its fields ordered so that the greatest copy wins.

    Copies compare by `recency` first. Then a withdrawn or rejected copy beats an active copy. Last, the hash decides.
    """

    # False for a stub, which holds only ids and dates.
    full: bool
    # False if the copy's date is well after the time at which the copy arrived.
    sanely_dated: bool
    # Empty if the copy has no date, so that it sorts as older than any dated copy.
    modified_at: str
    retracted: bool
    content_hash: str
    observation_id: str
    feed: str

    @property
    def recency(self) -> tuple[bool, bool, str]:
        return self.full, self.sanely_dated, self.modified_at


def copy_of(
    observation_id: str, content_hash: str, status: str, modified_at: str | None, stub: int, arrived_at: str, feed: str
) -> Copy:
    date = modified_at or ""
    is_sane = date <= arrived_at or date <= latest_sane_date(arrived_at)
    return Copy(not stub, is_sane, date, status != "active", content_hash, observation_id, feed)


def best_of_feed(copies: Iterable[tuple[str, Copy]]) -> Copy:
    """Returns the copy that a feed offers, out of the feed's copies of one record.

    Each copy is paired with the date of its KEV catalogue, if it has one. The copy from the newest catalogue wins.
    """
    return max(copies)[1]


def choose_first(offers: Sequence[Copy], removed: Copy | None = None) -> Copy:
    """Chooses a copy for a record that has no current copy.

    If the record was removed, and the removed copy is newer than all the offers, the removed copy comes back.
    """
    best = max(offers)
    return removed._replace(feed=best.feed) if removed and removed.recency > best.recency else best


def choose(
    current: Copy, offers: Sequence[Copy], brought_before: Mapping[str, str], ever_current: Container[str]
) -> Copy:
    """Chooses between the current copy and the copies that arrived in this run.

    `offers` has each feed's best copy of this run. `brought_before` has, by feed, the observation id of the copy that
    the feed brought last.
    """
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
        # If feeds A and B hold different copies with the same date, the first choice is kept until one of them changes
        # its copy. Otherwise the two would replace each other at every run.
        elif offer.recency == current.recency and offer.observation_id not in (last, current.observation_id):
            contenders.append(offer)
            # Sources edit records without changing the date. So if the feed that supplied the current copy brings a
            # different copy, the new copy wins.
            superseded |= offer.feed == current.feed or last == current.observation_id
    return max(contenders if superseded else [current, *contenders])


def choose_after_commits(carried: Sequence[Copy]) -> Copy | None:
    """Chooses a copy once a git repository has changed its own. `carried` has the copy that each feed has now.

    The repository's earlier copy is not in `carried`, so commit order decides within a repository, whatever the dates
    say. Dates still decide between feeds: a copy from another feed wins if it is newer than every repository's copy.
    """
    if not (of_repositories := [copy for copy in carried if is_repository(copy.feed)]):
        return max(carried, default=None)
    best = max(of_repositories)
    return max([best, *(copy for copy in carried if copy.recency > best.recency)])


# chosen:  the copy became current.
# lost:    the copy arrived, and never became current.
# imposed: a removal, a take-back or a commit made the copy current, or left the record with no current copy.
Outcome = Literal["chosen", "lost", "imposed"]


def choose_again(history: Iterable[tuple[Outcome, Copy | None]]) -> Copy | None:
    """Goes through a record's history with today's reading of its copies, and returns the copy that should be current.

    The history does not say how ties were broken, so a past choice is kept unless the dates now contradict it.
    """
    current: Copy | None = None
    for outcome, copy in history:
        if outcome == "imposed" or not (current and copy):
            current = current if outcome == "lost" else copy
        elif outcome == "chosen":
            current = choose(current, [copy], {copy.feed: current.observation_id}, ever_current=())
        elif copy.recency > current.recency:
            current = copy
    return current
