"""Gives a tenant's linksets as readers see them now, or as readers saw them at an earlier time."""

from collections.abc import Collection, Iterator
from typing import Protocol

from concelier_pipeline.model.errors import AmbiguousError, NotFoundError
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.text import shortened
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.linksets import leads_to
from concelier_pipeline.snapshot.moments import Moment, moment_of
from concelier_pipeline.snapshot.readiness import last_whole_publication, require_first_run_finished, require_restored
from concelier_pipeline.store.protocol import OneOf, Store, get, key_pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import LINKSETS, PUBLICATIONS, LinksetRow, PublicationRow


class Catalog(Protocol):
    """Gives a tenant's linksets at one moment.

    Read a catalog inside `store.snapshot()` to get consistent answers while a run publishes.
    """

    store: Store
    # False where the reader asked about an earlier time.
    is_latest: bool
    # The time that the reader asked about, if any.
    moment: Moment | None

    @property
    def revision(self) -> int:
        """Returns the point of the revision log that the catalog shows."""

    @property
    def policy(self) -> Policy: ...

    def last_publication(self) -> PublicationRow:
        """Returns the latest publication that the catalog shows. Call it only if something has been published."""

    def leads_to(self, name: str) -> list[tuple[str, str]]:
        """Returns the key and id of each linkset that the folded id leads to."""

    def rows(self, keys: Collection[str]) -> dict[str, LinksetRow]: ...

    def match_indexes(self, keys: Collection[str]) -> list[tuple[str, bytes | None]]:
        """Returns the key and the packed `MatchIndex` of each of these linksets that exists."""

    def match_indexes_about(self, wanted: Collection[str]) -> list[tuple[str, bytes | None]]:
        """Works like `match_indexes`, for the linksets that have any of these package or CPE tags."""

    def pages(self) -> Iterator[list[LinksetRow]]:
        """Yields every linkset, in pages, in the order of the keys."""


class Present:
    is_latest = True
    moment: Moment | None = None

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = load_state(store)

    @property
    def revision(self) -> int:
        return self.state.published_through

    @property
    def policy(self) -> Policy:
        return self.state.linked_policy

    def last_publication(self) -> PublicationRow:
        return self.store.find(PUBLICATIONS, OneOf("number", [self.state.publications]))[0]

    def require_linksets(self) -> None:
        require_first_run_finished(self.store, self.state)

    def leads_to(self, name: str) -> list[tuple[str, str]]:
        self.require_linksets()
        return leads_to(self.store, name)

    def rows(self, keys: Collection[str]) -> dict[str, LinksetRow]:
        self.require_linksets()
        return get(self.store, LINKSETS, keys)

    def match_indexes(self, keys: Collection[str]) -> list[tuple[str, bytes | None]]:
        self.require_linksets()
        return self.store.select(LINKSETS, ("key", "match_index"), OneOf("key", keys))

    def match_indexes_about(self, wanted: Collection[str]) -> list[tuple[str, bytes | None]]:
        self.require_linksets()
        return self.store.select(LINKSETS, ("key", "match_index"), OneOf("tags", wanted))

    def pages(self) -> Iterator[list[LinksetRow]]:
        self.require_linksets()
        batches = key_batches(self.store, key_pages(self.store, LINKSETS))
        return (self.store.find(LINKSETS, OneOf("key", keys), order=["key"]) for keys in batches)


def catalog_of(store: Store, as_of: str | None = None) -> Catalog:
    """Returns the tenant's catalog at `as_of`, which is a time or a run id, or else at present.

    If a run is half way through publishing, the present catalog shows the state before that run.
    """
    present = Present(store)
    require_restored(store, present.state)
    publication = last_whole_publication(store, present.state) if as_of is None else None
    if as_of is None and not publication:
        return present
    from concelier_pipeline.snapshot.past import Past

    if publication:
        return Past(store, publication, is_latest=True)
    moment = moment_of(store, as_of or "")
    return Past(store, moment.publication, moment=moment)


def asked_time(catalog: Catalog) -> str | None:
    """Returns the past time that the reader asked about, or None if the reader asked about the present."""
    return catalog.moment.at if catalog.moment else None


def resolve(catalog: Catalog, asked: str) -> str:
    """Returns the key of the one linkset that an id leads to. The id may be in any letter case."""
    name = asked.strip()
    found = catalog.leads_to(fold(name)) if is_advisory_id(name) else []
    if not found:
        raise NotFoundError(f"no linkset has the id or alias {shortened(asked, 300)!r}")
    if len(found) > 1:
        raise AmbiguousError(name, [advisory_id for _, advisory_id in found])
    return found[0][0]


def look_up(catalog: Catalog, asked: str) -> LinksetRow:
    key = resolve(catalog, asked)
    return catalog.rows([key])[key]
