"""One flaw across sources, and the part of it that the cache holds."""

from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType

from concelier_pipeline.model.observation import OmitsDefaults, Status

Reason = Literal["cvss-disagree", "range-disagree", "reference-disagree", "severity-disagree", "status-disagree"]
Rule = Literal["status", "rank", "range", "confidence", "lexical"]

REASONS: tuple[Reason, ...] = get_args(Reason)
FIELD_OF_REASON = {
    "cvss-disagree": "cvss",
    "range-disagree": "ranges",
    "reference-disagree": "references",
    "severity-disagree": "severity",
    "status-disagree": "status",
}


class WritesEveryKey(Struct, frozen=True, rename="camel", gc=False):
    """Every key is always written, so that readers need not test for it."""


class Member(WritesEveryKey, frozen=True):
    observation_id: str
    source: str
    advisory_id: str
    status: Status
    bundle: bool
    published_at: str | None
    modified_at: str | None
    confidence: float
    # The severity bands that it gives this flaw, lowest first.
    bands: tuple[str, ...]
    # The highest band of any word or score that it gives the flaw as a whole, and not one package. Few members need
    # this key or the next, so they are left out where the last of `bands` says the same, and where there is no tag.
    highest_band: str | UnsetType | None = UNSET
    tags: tuple[str, ...] | UnsetType = UNSET


class Place(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    # What put it ahead of the next; None for the last.
    decided_by: Rule | None


class Conflict(WritesEveryKey, frozen=True):
    field: str
    reason: str
    values: tuple[str, ...]


class Claim(OmitsDefaults, frozen=True):
    """Who said one of a conflict's values."""

    reason: str
    value: str
    observation_id: str
    source: str
    advisory_id: str
    scorer: str = ""
    # For `range-disagree`, whose value is the package at the witness version.
    verdict: str | None = None


class Relationship(WritesEveryKey, frozen=True, order=True):
    type: str
    # Advisory ids: the one that states the relationship, and the one it names.
    source: str
    target: str


class Score(OmitsDefaults, frozen=True):
    source: str
    advisory_id: str
    system: str
    score: float
    vector: str | None = None
    scorer: str = ""


class PackageRange(OmitsDefaults, frozen=True):
    source: str
    type: str
    events: tuple[dict[str, str], ...]
    purl: str | None = None
    # Given where there is no purl.
    package: str | None = None
    release: str = ""
    repo: str | None = None
    status: str = "affected"


class Normalized(WritesEveryKey, frozen=True):
    purls: tuple[str, ...]
    versions: tuple[str, ...]
    ranges: tuple[PackageRange, ...]
    severities: tuple[Score, ...]


class Provenance(WritesEveryKey, frozen=True):
    observation_hashes: tuple[str, ...]


class Linkset(WritesEveryKey, frozen=True):
    """Holds no stamp: the same observations and policy give the same bytes."""

    advisory_id: str
    source: str
    title: str | None
    known_exploited: bool
    aliases: tuple[str, ...]
    observations: tuple[str, ...]
    members: tuple[Member, ...]
    precedence: tuple[Place, ...]
    normalized: Normalized
    conflicts: tuple[Conflict, ...]
    claims: tuple[Claim, ...]
    covers: tuple[str, ...]
    relationships: tuple[Relationship, ...]
    provenance: Provenance
