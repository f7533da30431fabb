"""Records which feeds carry a record. A record is removed only once no feed carries it."""

from collections.abc import Collection

from concelier_pipeline.model.origins import lies_within
from concelier_pipeline.store.protocol import OneOf, Store, column_pages, starting_with
from concelier_pipeline.store.tables import CARRIERS, PATHS_FEED, CarrierRow


def carrier_prefix(feed: str) -> str:
    return f"{feed}\t"


def carrier_row(feed: str, record: str, observation_id: str, origin: str = "") -> CarrierRow:
    return CarrierRow(carrier_prefix(feed) + record, record, feed, observation_id, origin)


def take_over_plain_paths(store: Store, feed: str, roots: Collection[str]) -> None:
    """Makes this feed the carrier of the records that plain runs read from these paths, and from nowhere else.

    Plain paths never remove anything. So without this, `run DIR` followed by `run DIR --snapshot NAME` could never
    remove a record whose file is deleted.
    """
    if not roots:
        return
    # A shell's `*` can name thousands of files, and no origin should be compared with them all.
    named, lengths = set(roots), {len(root) for root in roots}
    columns = ("key", "record", "observation_id", "origin")
    for page in column_pages(store, CARRIERS, columns, *starting_with("key", carrier_prefix(PATHS_FEED)), size=5000):
        taken = {
            key: carrier_row(feed, record, observation_id)
            for key, record, observation_id, origin in page
            if any(origin[:length] in named and lies_within(origin, origin[:length]) for length in lengths)
        }
        if taken:
            with store.transaction():
                store.add(CARRIERS, taken.values())
                store.delete(CARRIERS, OneOf("key", taken))
