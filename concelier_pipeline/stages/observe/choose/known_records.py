"""Loads what the store knows of the records in a batch of arrivals, and applies the rules for the current copy."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.current_copy import Copy, choose, choose_after_commits, choose_first
from concelier_pipeline.model.origins import common_place
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.stages.observe.choose.stored_copies import (
    ever_current,
    id_after,
    logs_of,
    standing_revisions,
    stored_copies,
)
from concelier_pipeline.stages.observe.remove.carriers import carrier_row
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import CARRIERS, TAKEN_BACK, CarrierRow, RevisionRow


class KnownRecord(NamedTuple):
    """Describes one record as it was before this run. The defaults describe a record that is new."""

    last_revision: RevisionRow | None = None
    # The revisions that no take-back has undone.
    standing: list[RevisionRow] = []
    # The copy that is current or, for a removed record, the copy that was current last.
    last_copy: Copy | None = None
    # Both are by feed. The copies are loaded only for a record that a git repository has changed.
    carriers: Mapping[str, CarrierRow] = {}
    carried_copies: Mapping[str, Copy] = {}

    @property
    def current(self) -> Copy | None:
        return self.last_copy if self.last_revision and id_after(self.last_revision) else None

    def winner(self, offers: Mapping[str, Copy], changed_repositories: Collection[str]) -> Copy | None:
        """Returns the copy that is current after this run, or None if git commits have removed the record."""
        if changed_repositories:
            unchanged = {feed: copy for feed, copy in self.carried_copies.items() if feed not in changed_repositories}
            return choose_after_commits(list({**unchanged, **offers}.values()))
        if current := self.current:
            brought_before = {feed: carrier.observation_id for feed, carrier in self.carriers.items()}
            return choose(current, list(offers.values()), brought_before, ever_current(self.standing))
        removed = self.last_copy if self.last_copy and self.last_copy.feed != TAKEN_BACK else None
        return choose_first(list(offers.values()), removed)

    def changed_carriers(
        self, record: str, offers: Mapping[str, Copy], paths: Mapping[tuple[str, str], list[str]], stamp: Stamp
    ) -> Iterator[CarrierRow]:
        """Yields the carriers that these offers add or change. `paths` has the plain files by record and feed."""
        for feed, copy in offers.items():
            before = self.carriers.get(feed)
            origin = common_place(*paths.get((record, feed), ()), before.origin if before else "")
            carrier = carrier_row(feed, record, copy.observation_id, origin)
            if before and before.observation_id == copy.observation_id:
                carrier = replace(before, origin=origin)
            elif self.last_revision or len(offers) > 1:
                earlier_id = before.observation_id if before else ""
                carrier = replace(carrier, run_id=stamp.run_id, at=stamp.at, earlier_id=earlier_id)
            if carrier != before:
                yield carrier


def known_records(store: Store, records: Collection[str], changed_in_git: Collection[str]) -> dict[str, KnownRecord]:
    """Returns those of the records that have any revision."""
    logs = logs_of(store, records)
    carriers: dict[str, dict[str, CarrierRow]] = defaultdict(dict)
    for carrier in store.find(CARRIERS, OneOf("record", logs)):
        carriers[carrier.record][carrier.feed] = carrier
    ids = {log[-1].observation_id for log in logs.values()}
    ids.update(carrier.observation_id for record in changed_in_git for carrier in carriers[record].values())
    stored, known = stored_copies(store, OneOf("id", ids)), {}
    for record, log in logs.items():
        last, standing = log[-1], standing_revisions(log)
        feed = (standing[-1] if id_after(last) else last).feed
        last_copy = stored[last.observation_id].from_feed(feed) if last.observation_id in stored else None
        carried_copies = {
            carrier.feed: stored[carrier.observation_id].from_feed(carrier.feed)
            for carrier in carriers[record].values()
            if record in changed_in_git and carrier.observation_id in stored
        }
        known[record] = KnownRecord(last, standing, last_copy, carriers[record], carried_copies)
    return known
