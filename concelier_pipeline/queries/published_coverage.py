"""The coverage that a publication keeps, so that an answer about the past rests on what was known then."""

from collections import Counter
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.coverage import Place
from concelier_pipeline.queries.coverage import Holding, change_of_counts, ecosystems_by_name, holdings_of
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import added_counts, load_documents
from concelier_pipeline.store.tables import PublicationRow

# By store and publication, the holdings of publications that the first release made without any.
_counted_late: dict[object, list[Holding]] = {}


class PublishedCoverage(Struct, frozen=True):
    holdings: tuple[Holding, ...] = ()


@lru_cache(maxsize=32)
def decode_coverage(text: str) -> PublishedCoverage | None:
    """Returns None for a publication of an earlier release, which has a bare list of holdings or nothing."""
    return msgspec.json.decode(text, type=PublishedCoverage) if text.startswith("{") else None


def holdings(catalog: Catalog) -> dict[Place, Holding]:
    publication = catalog.last_publication()
    published = decode_coverage(publication.coverage)
    found = published.holdings if published else _of_earlier_release(catalog, publication)
    return {(holding.ecosystem, holding.release): holding for holding in found}


def _of_earlier_release(catalog: Catalog, publication: PublicationRow) -> tuple[Holding, ...]:
    """Earlier releases took a large count for a whole database, so their word is not believed.

    Until the next run publishes, a database is whole if a live feed that is named after it has succeeded.
    """
    fetches = load_documents(catalog.store, FETCH_PREFIX, FetchState) if catalog.is_latest else {}
    succeeded = (feed for feed, state in fetches.items() if state.last_attempt and state.last_success)
    fetched = {ecosystem for feed in succeeded for ecosystem in ecosystems_by_name(feed) or ()}
    return tuple(
        holding
        if holding.extent == "strays"
        else replace(holding, extent="whole" if holding.ecosystem in fetched else "part")
        for holding in _stored_or_counted(catalog.store, publication)
    )


def _stored_or_counted(store: Store, publication: PublicationRow) -> list[Holding]:
    if publication.coverage:
        return msgspec.json.decode(publication.coverage, type=list[Holding])
    if (key := (store.address, publication)) not in _counted_late:
        counts: Counter[str] = Counter()
        for cursors in cursor_spans(0, publication.revision):
            counts.update(change_of_counts(store, cursors))
        _counted_late[key] = holdings_of(added_counts({}, counts), ())
    return _counted_late[key]
