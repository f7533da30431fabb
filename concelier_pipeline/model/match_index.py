"""Defines the match index: the parts of one linkset that `match` needs.

The index is derived when the linkset is built, and is stored beside the linkset, so that a match unpacks no
observation. The shapes are encoded as arrays, which are small and quick to decode. So a change to any of the shapes
needs a new `RULES_VERSION`.
"""

from typing import Literal

from msgspec import Raw, Struct

from concelier_pipeline.model.curation import Correction
from concelier_pipeline.model.linkset import Rule
from concelier_pipeline.model.observation import Severity


class _Array(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pass


class FlawOutline(_Array, frozen=True):
    """Holds the facts about the flaw that a finding shows."""

    advisory_id: str
    title: str | None
    # For each member that rates the whole flaw: its source, its id and its band.
    ratings: tuple[tuple[str, str, str], ...]
    known_exploited: bool = False
    # The reason codes of the linkset's conflicts.
    conflicts: tuple[str, ...] = ()
    # For a bundle, the ids of the flaws that it is about.
    covers: tuple[str, ...] = ()
    # The ids of the flaws that the linkset's active members name as upstream.
    upstream: tuple[str, ...] = ()
    # What the CVE list or NVD says of the CVE itself.
    cve_status: Literal["rejected", "disputed"] | None = None


class StatingRecord(_Array, frozen=True):
    """Holds one member, with those of its statements about packages and products that count in the linkset."""

    source: str
    advisory_id: str
    # The record's `Affected` entries by package key, without the source's own text. A package's entries stay encoded
    # until they are needed.
    packages: dict[str, Raw]
    # The ecosystems whose own database the record belongs to.
    databases: tuple[str, ...] = ()
    # The precedence rule that put the record ahead of the next.
    decided_by: Rule | None = None
    # The record's title. It is the empty string if it equals the linkset's title.
    title: str | None = ""
    # Maps each extra key under which a package is found, such as a binary's name, to the keys in `packages`.
    variants: dict[str, tuple[str, ...]] = {}
    is_erratum: bool = False
    # A distribution's own rating of the flaw or the erratum.
    own_ratings: tuple[Severity, ...] = ()
    # In a linkset that is under no CVE: the ids of the flaws that the record passes on or fixes.
    flaws_behind: tuple[str, ...] = ()
    # The `Cpe.key` of each product that the record calls vulnerable, and the encoded `Statements` about those products.
    product_keys: tuple[str, ...] = ()
    products: bytes = b""
    # True if the record is converted from another publisher's record, and names a package.
    converted: bool = False
    correction: Correction | None = None


class OutlineOnly(_Array, frozen=True):
    """Decodes just the start of a `MatchIndex`."""

    outline: FlawOutline


class MatchIndex(OutlineOnly, frozen=True):
    # The records, in order of precedence.
    records: tuple[StatingRecord, ...] = ()
