"""A snapshot that had to set a file aside still has that file's records, and so must not remove them."""

import re
from collections.abc import Collection

from concelier_pipeline.model.origins import base_name
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, CarrierRow

_UNSAFE = re.compile(r"[^a-z0-9+-]+")


def not_spared(store: Store, absent: list[CarrierRow], spared: Collection[str]) -> list[CarrierRow]:
    """`spared` holds file names, or their starts. A record goes by its id, and by the file that it came in."""
    if not (absent and spared):
        return absent
    starts = set(map(as_file_name, spared))
    lengths = set(map(len, starts))
    carried, kept = OneOf("id", [carrier.observation_id for carrier in absent]), set()
    for copy, advisory_id, origin in store.select(OBSERVATIONS, ("id", "advisory_id", "origin"), carried):
        names = as_file_name(f"{advisory_id}.json"), as_file_name(base_name(origin))
        if any(name[:length] in starts for name in names for length in lengths):
            kept.add(copy)
    return [carrier for carrier in absent if carrier.observation_id not in kept]


def as_file_name(text: str) -> str:
    """As CSAF spells an id in a file's name."""
    return _UNSAFE.sub("_", text.lower())
