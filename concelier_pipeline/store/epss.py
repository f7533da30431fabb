"""Stores the one day of EPSS scores that readers see, and the next day while it waits to be published."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.epss import Scores
from concelier_pipeline.store.protocol import OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import load_document
from concelier_pipeline.store.tables import EPSS, EpssRow

EPSS_KEY = "epss"

_decode_scores = msgspec.json.Decoder(Scores).decode


class HeldDay(Struct, frozen=True):
    date: str
    model: str | None
    count: int
    # The hash of the day's date and scores. The keys of the day's rows start with it.
    hash: str
    # When the day was published, and by which run.
    published_at: str = ""
    run_id: str = ""


class EpssState(Struct):
    current: HeldDay | None = None
    waiting: HeldDay | None = None


def load_epss_state(store: Store) -> EpssState:
    return load_document(store, EPSS_KEY, EpssState)


def _row_key(day: HeldDay, cve: str) -> str:
    return f"{day.hash}\t{cve[:-2]}"


def write_scores(store: Store, day: HeldDay, scores: Scores) -> None:
    groups: dict[str, Scores] = defaultdict(dict)
    for cve, values in scores.items():
        groups[_row_key(day, cve)][cve] = values
    store.add(EPSS, [EpssRow(key, canonical_json(groups[key])) for key in sorted(groups)])


def delete_scores(store: Store, day: HeldDay) -> None:
    store.delete(EPSS, *starting_with("key", f"{day.hash}\t"))


def scores_of(store: Store, day: HeldDay, cves: Collection[str]) -> Scores:
    found: Scores = {}
    for row in store.find(EPSS, OneOf("key", {_row_key(day, cve) for cve in cves})):
        found |= _decode_scores(row.scores)
    return {cve: found[cve] for cve in cves if cve in found}


def every_score(store: Store, day: HeldDay) -> Iterator[tuple[str, tuple[float, float]]]:
    for page in pages(store, EPSS, *starting_with("key", f"{day.hash}\t")):
        for row in page:
            yield from _decode_scores(row.scores).items()
