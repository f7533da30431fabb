"""A snapshot that had to set a file aside still has that file's records: their stored copies stand in for it."""

import re
from collections.abc import Collection, Iterator

from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.stages.observe.carriers import carrier_prefix
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import OneOf, Store, column_pages, starting_with
from concelier_pipeline.store.tables import CARRIERS, OBSERVATIONS, UPSTREAM

_UNSAFE = re.compile(r"[^a-z0-9+-]+")


def stored_copies(store: Store, feed: str, spared: Collection[str]) -> Iterator[InputFile]:
    """`spared` holds file names, or their starts. A record goes by its id, and by the file that it came in."""
    starts = set(map(_as_file_name, spared))
    lengths = set(map(len, starts))
    if not starts:
        return
    for page in column_pages(store, CARRIERS, ("key", "observation_id"), *starting_with("key", carrier_prefix(feed))):
        carried = OneOf("id", [copy for _, copy in page])
        for copy, advisory_id, origin in store.select(OBSERVATIONS, ("id", "advisory_id", "origin"), carried):
            names = _as_file_name(f"{advisory_id}.json"), _as_file_name(base_name(origin))
            if any(name[:length] in starts for name in names for length in lengths):
                (upstream,) = store.find(UPSTREAM, OneOf("id", [copy]))
                yield InputFile(f"{feed}/stored copy of {advisory_id}.json", decompress(upstream.data))


def _as_file_name(text: str) -> str:
    """As CSAF spells an id in a file's name."""
    return _UNSAFE.sub("_", text.lower())
