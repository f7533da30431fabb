"""What a feed has delivered, and so which advisory databases it can vouch for."""

from msgspec import Struct, field

# It stands where an ecosystem would, for the records that name products by CPE.
CPE = "cpe"
# `export osv` writes this file at the top of a mirror.
MIRROR_SUMMARY = "concelier-export.json"

# An ecosystem and one of its releases, such as ("deb/debian", "12"). The empty release means the ecosystem itself.
Place = tuple[str, str]


class FeedContents(Struct):
    """Counts the active records of one read of a feed."""

    records: int = 0
    # The keys are an ecosystem, a release and the record's role there (see `queries.coverage`), with tabs between.
    counts: dict[str, int] = {}

    def add(self, other: "FeedContents") -> None:
        """Adds another share of the same read."""
        self.records += other.records
        for label, count in other.counts.items():
            self.counts[label] = self.counts.get(label, 0) + count

    def updated(self, changes: "FeedContents") -> "FeedContents":
        """Includes a later read. That read may repeat records, so the higher count is kept and not the sum."""
        labels = self.counts.keys() | changes.counts.keys()
        counts = {label: max(self.counts.get(label, 0), changes.counts.get(label, 0)) for label in labels}
        return FeedContents(max(self.records, changes.records), counts)


class FeedHolding(Struct, frozen=True):
    """Says what the tenant holds of one feed."""

    contents: FeedContents = field(default_factory=FeedContents)
    # The tenant has been given all that the feed carries.
    complete: bool = False
    # It is a live feed, whose name may tell its ecosystem. The user chooses a snapshot's name freely.
    live: bool = False
    # The feed is known to be whole for these places at most, as a mirror or a filtered address is. None is no limit.
    limit: tuple[Place, ...] | None = None


class MirrorCoverage(Struct, frozen=True, rename="camel"):
    """The part of a mirror's summary that tells its readers how far they can rely on it."""

    # Earlier releases guessed their coverage and did not write this key, so their mirrors vouch for nothing.
    covered: tuple[Place, ...] = ()
