"""Rebuilds the linksets of an earlier moment from the revision log, with the same linking code that a run uses."""

from collections.abc import Collection, Iterator
from functools import cached_property
from heapq import merge
from itertools import groupby
from operator import attrgetter

import msgspec

from concelier_pipeline.linking.build import RULES_VERSION, Built, build
from concelier_pipeline.linking.match_index import match_index_of
from concelier_pipeline.linking.summary import tags_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.snapshot.batches import row_batches
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import Stamp, build_row
from concelier_pipeline.snapshot.moments import Moment
from concelier_pipeline.snapshot.view import View, record_pages
from concelier_pipeline.store.packing import pack_match_index
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, column_pages, get
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import EVENTS, LINKSETS, LinksetRow, PublicationRow

_EVENTS = EVENTS[LINKSET_UPDATED]


def _packed_index(built: Built) -> tuple[str, bytes | None]:
    return fold(built.linkset.advisory_id), pack_match_index(match_index_of(built))


class Past:
    def __init__(
        self, store: Store, publication: PublicationRow, is_latest: bool = False, moment: Moment | None = None
    ) -> None:
        self.store = store
        self.is_latest = is_latest
        self.moment = moment
        self.publication = publication
        self.revision = publication.revision
        self.policy = msgspec.json.decode(publication.policy, type=Policy)

    def last_publication(self) -> PublicationRow:
        return self.publication

    def leads_to(self, name: str) -> list[tuple[str, str]]:
        view = View(self.store, self.revision)
        rows = self.rows(view.graph.keys_of(view.tagged([tags.name(name)]))).values()
        found = [row for row in rows if row.key == name]
        for tag in tags.LOOKUP_ORDER:
            found = found or [row for row in rows if tag(name) in row.tags]
        return sorted((row.key, row.advisory_id) for row in found)

    def rows(self, keys: Collection[str]) -> dict[str, LinksetRow]:
        return {row.key: row for row in self._built(keys)}

    def _built(self, keys: Collection[str]) -> Iterator[LinksetRow]:
        stamps, fallback = self._stamps(keys), Stamp(self.publication.at, self.publication.run_id)
        for linkset_input in sorted(linkset_inputs(View(self.store, self.revision), keys), key=attrgetter("key")):
            yield build_row(linkset_input, self.policy, stamps.get(linkset_input.key, fallback))

    def match_indexes(self, keys: Collection[str]) -> list[tuple[str, bytes | None]]:
        stored = self._unchanged_indexes(OneOf("key", keys))
        builds = self.built_for_match(View(self.store, self.revision), set(keys) - stored.keys())
        return sorted([*stored.items(), *map(_packed_index, builds)])

    def match_indexes_about(self, wanted: Collection[str]) -> list[tuple[str, bytes | None]]:
        view, stored = View(self.store, self.revision), self._unchanged_indexes(OneOf("tags", wanted))
        keys, wanted_tags = view.graph.keys_of(view.tagged(wanted)), set(wanted)
        builds = self.built_for_match(view, keys - stored.keys())
        rebuilt = [_packed_index(built) for built in builds if not wanted_tags.isdisjoint(tags_of(built))]
        return sorted([*((key, stored[key]) for key in keys & stored.keys()), *rebuilt])

    def _unchanged_indexes(self, which: OneOf) -> dict[str, bytes]:
        """Returns, by key, the stored match indexes of the linksets that have not changed since this publication."""
        if not (which.values and self._has_current_rows):
            return {}
        stored = dict(self.store.select(LINKSETS, ("key", "match_index"), which))
        log = self.store.select(_EVENTS, ("cursor", "subject"), OneOf("subject", stored))
        changed = {key for cursor, key in log if cursor > self.publication.linkset_events}
        return {key: index for key, index in stored.items() if index and key not in changed}

    @cached_property
    def _has_current_rows(self) -> bool:
        """Tells whether all the stored linksets were built by today's readers and rules."""
        state = load_state(self.store)
        is_settled = not (state.relink_all or state.building) and state.published_build == state.build
        return is_settled and (state.reader_version, state.linked_rules) == (READER_VERSION, RULES_VERSION)

    def built_for_match(self, view: View, keys: Collection[str]) -> Iterator[Built]:
        """Builds these linksets as far as a match reads them, which is without their duplicates and stamps."""
        inputs = linkset_inputs(view, keys, with_duplicates=False)
        return (build(linkset_input, self.policy) for linkset_input in sorted(inputs, key=attrgetter("key")))

    def pages(self) -> Iterator[list[LinksetRow]]:
        # The events' index has the keys in order, so that they need not all be held and sorted.
        announced = (key for page in column_pages(self.store, _EVENTS, ["subject"]) for (key,) in page)
        keys = (key for key, _ in groupby(merge(announced, sorted(self._unannounced_keys()))))
        for batch in batched(keys, PAGE_SIZE):
            yield from row_batches(self._built(batch))

    def _unannounced_keys(self) -> set[str]:
        """Returns the keys of the linksets that no event ever announced.

        There are none unless today's readers or rules treat old records differently than at the time.
        """
        found = set()
        for records in record_pages(self.store):
            view = View(self.store, self.revision)
            keys = view.graph.keys_of(view.nodes_of(records))
            found |= keys - {key for (key,) in self.store.select(_EVENTS, ["subject"], OneOf("subject", keys))}
        return found

    def _stamps(self, keys: Collection[str]) -> dict[str, Stamp]:
        """Returns when and by which run each linkset was published, from its last event up to this publication."""
        log = self.store.select(_EVENTS, ("cursor", "subject"), OneOf("subject", keys))
        last = {key: cursor for cursor, key in sorted(log) if cursor <= self.publication.linkset_events}
        events = get(self.store, _EVENTS, list(last.values())).values()
        envelopes = {event.subject: msgspec.json.decode(event.body) for event in events}
        return {key: Stamp(envelope["occurred_at"], envelope["trace"]["run_id"]) for key, envelope in envelopes.items()}
