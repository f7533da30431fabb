"""Defines a tenant's policy: its ranking of sources, and the ecosystems that its own records cover completely."""

from typing import Annotated

from msgspec import Meta, Struct

Rank = Annotated[int, Meta(ge=0, le=1000)]
Confidence = Annotated[float, Meta(ge=0, le=1)]

# The sources closest to the flawed code come first. Distributions and CSAF publishers describe only their own builds.
DEFAULT_RANKS = {
    **dict.fromkeys(("ghsa", "pysec", "psf", "go", "rustsec", "hsec", "rsec", "drupal", "curl"), 1),
    "cve": 2,
    "nvd": 3,
    "osv": 3,
    "kev": 5,
}
OTHER_RANK = 4
DEFAULT_CONFIDENCE = 0.5


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """Holds a tenant's overrides of the default ranks and confidences, by source."""

    ranks: dict[str, Rank] = {}
    confidence: dict[str, Confidence] = {}
    # Ecosystems for which the tenant's own records are a complete advisory database, such as `npm` or `deb/debian:12`.
    covers: tuple[str, ...] = ()

    def rank_of(self, source: str) -> int:
        return self.ranks.get(source, DEFAULT_RANKS.get(source, OTHER_RANK))

    def confidence_of(self, source: str, hint: float | None) -> float:
        return self.confidence.get(source, DEFAULT_CONFIDENCE) if hint is None else hint
