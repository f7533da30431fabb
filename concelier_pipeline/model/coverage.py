"""Records what a feed has delivered, which tells the advisory databases that the feed covers."""

from msgspec import Struct, field

# This name takes the place of an ecosystem for the records that name products by CPE.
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
        """Adds the counts from another part of the same read."""
        self.records += other.records
        for label, count in other.counts.items():
            self.counts[label] = self.counts.get(label, 0) + count

    def subtract(self, other: "FeedContents") -> None:
        self.add(FeedContents(-other.records, {label: -count for label, count in other.counts.items()}))
        self.counts = {label: count for label, count in self.counts.items() if count > 0}

    def updated(self, changes: "FeedContents") -> "FeedContents":
        """Returns these counts combined with those of a later read.

        The later read may repeat records, so the higher count is kept and not the sum.
        """
        labels = self.counts.keys() | changes.counts.keys()
        counts = {label: max(self.counts.get(label, 0), changes.counts.get(label, 0)) for label in labels}
        return FeedContents(max(self.records, changes.records), counts)


class FeedHolding(Struct, frozen=True):
    """Says what the tenant holds of one feed."""

    contents: FeedContents = field(default_factory=FeedContents)
    # True if the tenant has been given everything that the feed carries.
    complete: bool = False
    # True for a live feed, whose name may tell its ecosystem. A snapshot's name tells nothing, as the user chooses it.
    live: bool = False
    # The only places for which the feed can be complete, as with a mirror or a filtered address. None means no limit.
    limit: tuple[Place, ...] | None = None


class MirrorCoverage(Struct, frozen=True, rename="camel"):
    """Holds the part of a mirror's summary that tells readers which ecosystems and releases the mirror covers."""

    # Earlier releases guessed their coverage and did not write this key, so their mirrors count as covering nothing.
    covered: tuple[Place, ...] = ()
