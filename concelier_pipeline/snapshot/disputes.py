"""Reads what decisions are about from a stored linkset: its claims, and the spans of its range conflict."""

import threading
from collections.abc import Collection

import msgspec
from cachetools import LRUCache, cached

from concelier_pipeline.linking.decisions import DisputedFacts
from concelier_pipeline.linking.ranges.disputed_spans import disputed_spans
from concelier_pipeline.model import tags
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.linkset import Claim, Conflict, Consequence
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.packages.ranges.product_verdicts import product_key
from concelier_pipeline.store.packing import unpack, unpack_match_index
from concelier_pipeline.store.tables import LinksetRow

_MOST_KEPT_SPANS = 50_000


class _MemberId(WritesEveryKey, frozen=True):
    advisory_id: str
    bundle: bool


class Disputes(WritesEveryKey, frozen=True):
    """Holds the fields of a linkset that decisions are about."""

    members: tuple[_MemberId, ...]
    conflicts: tuple[Conflict, ...]
    claims: tuple[Claim, ...]
    consequences: tuple[Consequence, ...] = ()


_decode_disputes = msgspec.json.Decoder(Disputes).decode


def disputes_of(row: LinksetRow) -> Disputes:
    return unpack(_decode_disputes, row.body)


def facts_of(row: LinksetRow, disputes: Disputes, reasons: Collection[str]) -> DisputedFacts:
    """Returns the facts that a decision depends on, for each conflict whose reason code is in `reasons`."""
    return DisputedFacts(
        disputes.claims,
        spans_of(row) if "range-disagree" in reasons else (),
        any(consequence.caveat == "retired" for consequence in disputes.consequences),
        _named_packages(row) if "status-disagree" in reasons else (),
    )


def _named_packages(row: LinksetRow) -> tuple[str, ...]:
    upstream = (record for record in unpack_match_index(row.match_index).records if not record.correction)
    keys = (key for record in upstream for key in (*record.packages, *map(product_key, record.product_keys)))
    return tuple(sorted(set(keys)))


def spans_of(row: LinksetRow) -> tuple[DisputedSpan, ...]:
    return _spans_of_conflict(row) if tags.reason("range-disagree") in row.tags else ()


# The queue of open conflicts needs the spans of every decided conflict, at each request.
@cached(
    LRUCache(_MOST_KEPT_SPANS, getsizeof=lambda spans: len(spans) + 1),
    key=lambda row: (row.content_hash, hash(row.match_index)),
    lock=threading.Lock(),
)
def _spans_of_conflict(row: LinksetRow) -> tuple[DisputedSpan, ...]:
    return disputed_spans(disputes_of(row).claims, unpack_match_index(row.match_index))
