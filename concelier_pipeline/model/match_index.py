"""What a match needs of one linkset. It is stored beside the linkset, so that a match unpacks no observation.

All of it is derived when the linkset is built. The shapes are arrays, which are small and quick to decode, so a change
to any of them needs a new `RULES_VERSION`.
"""

from typing import Literal

from msgspec import Raw, Struct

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
    # The reasons of its conflicts.
    conflicts: tuple[str, ...] = ()
    # For a bundle, the ids of the flaws that it is about.
    covers: tuple[str, ...] = ()
    # The ids of the flaws that its active members pass on.
    upstream: tuple[str, ...] = ()
    # What the CVE list or NVD says of the CVE itself.
    cve_status: Literal["rejected", "disputed"] | None = None


class StatingRecord(_Array, frozen=True):
    """Holds one member, with those of its statements about packages and products that count in the linkset."""

    source: str
    advisory_id: str
    # By package key, the record's `Affected` entries without the source's own text. Each stays encoded until asked for.
    packages: dict[str, Raw]
    # The ecosystems whose own database the record belongs to.
    databases: tuple[str, ...] = ()
    # The precedence rule that put the record ahead of the next.
    decided_by: Rule | None = None
    # Empty where the record has the linkset's title.
    title: str | None = ""
    # By each other key under which a package is found, such as a binary's name, the keys in `packages`.
    variants: dict[str, tuple[str, ...]] = {}
    is_erratum: bool = False
    # A distribution's own rating of the flaw or the erratum.
    own_ratings: tuple[Severity, ...] = ()
    # In a linkset that is under no CVE: the ids of the flaws that the record passes on or fixes.
    flaws_behind: tuple[str, ...] = ()
    # The `Cpe.key` of each product that the record blames, and the encoded `Statements` about all of them.
    product_keys: tuple[str, ...] = ()
    products: bytes = b""


class OutlineOnly(_Array, frozen=True):
    """Decodes just the start of a `MatchIndex`."""

    outline: FlawOutline


class MatchIndex(OutlineOnly, frozen=True):
    # In order of precedence.
    records: tuple[StatingRecord, ...] = ()
