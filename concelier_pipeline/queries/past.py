"""The linksets of an earlier moment, built again from the revision log by the same linking code."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.queries.rows import Stamp, build_row
from concelier_pipeline.queries.view import View, record_pages
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, OneOf, Store
from concelier_pipeline.store.tables import EVENTS, PUBLICATIONS, LinksetRow, PublicationRow


def publication_at(store: Store, as_of: str) -> PublicationRow:
    """What readers saw at a time, or once a run had published."""
    by_run = store.find(PUBLICATIONS, OneOf("run_id", [as_of])) if is_advisory_id(as_of) else []
    if by_run:
        return max(by_run, key=lambda row: row.number)
    try:
        moment = parse_time(as_of)
    except ValueError:
        raise UsageError(
            f"{as_of[:100]!r} is neither an ISO 8601 time nor the id of a run that published for this tenant"
        ) from None
    if found := store.find(PUBLICATIONS, Compare("at", "<=", moment), order=["-at", "-number"], limit=1):
        return found[0]
    raise NotFoundError(f"nothing had been published by {moment}")


class Past:
    def __init__(self, store: Store, publication: PublicationRow) -> None:
        self.store = store
        self.publication = publication
        self.revision = publication.revision
        self.policy = msgspec.json.decode(publication.policy, type=Policy)

    def leads_to(self, name: str) -> list[tuple[str, str]]:
        view = View(self.store, self.revision)
        rows = self.rows(_home_keys(view, view.tagged([tags.name(name)]))).values()
        found = [row for row in rows if row.key == name]
        for tag in tags.LOOKUP_ORDER:
            found = found or [row for row in rows if tag(name) in row.tags]
        return sorted((row.key, row.advisory_id) for row in found)

    def rows(self, keys: Collection[str]) -> dict[str, LinksetRow]:
        stamps = self._stamps(keys)
        fallback = Stamp(self.publication.at, self.publication.run_id)
        materials = View(self.store, self.revision).materials(keys)
        return {one.key: build_row(one, self.policy, stamps.get(one.key, fallback))[1] for one in materials}

    def about_packages(self, package_keys: Collection[str]) -> list[LinksetRow]:
        view = View(self.store, self.revision)
        wanted = {tags.package(key) for key in package_keys}
        return [
            row for row in self.rows(_home_keys(view, view.tagged(wanted))).values() if wanted.intersection(row.tags)
        ]

    def pages(self) -> Iterator[list[LinksetRow]]:
        keys: set[str] = set()
        for records in record_pages(self.store):
            view = View(self.store, self.revision)
            keys |= _home_keys(view, view.nodes_of(records))
        for batch in batched(sorted(keys), PAGE_SIZE):
            rows = self.rows(batch)
            yield [rows[key] for key in batch]

    def _stamps(self, keys: Iterable[str]) -> dict[str, Stamp]:
        """Each linkset's last event by then tells when and by which run it was published."""
        events = self.store.select(EVENTS[LINKSET_UPDATED], ("cursor", "subject", "body"), OneOf("subject", list(keys)))
        bodies = {key: body for cursor, key, body in sorted(events) if cursor <= self.publication.linkset_events}
        envelopes = {key: msgspec.json.decode(body) for key, body in bodies.items()}
        return {key: Stamp(said["occurred_at"], said["trace"]["run_id"]) for key, said in envelopes.items()}


def _home_keys(view: View, nodes: list[Node]) -> set[str]:
    return {fold(home) for homes in view.graph.homes(nodes).values() for home in homes}
