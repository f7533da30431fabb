"""The reports in which each stage says what it did."""

from msgspec import Struct, field

from concelier_pipeline.store.tables import ProblemRow

# A report names this many cases, and counts the rest.
MOST_EXAMPLES = 20


class Report(Struct, rename="camel"):
    pass


class Repaired(Report):
    # The number of damaged rows and indexes that were derived again.
    mended: int = 0
    # The number of damaged rows that could not be derived.
    lost: int = 0
    losses: list[str] = []

    def note(self, name: str, loss: str | None) -> None:
        self.mended += not loss
        self.lost += bool(loss)
        keep_examples(self.losses, [f"{name}: {loss}"] if loss else [])


class Observed(Report):
    # Each record that is read is added, revised, stale or unchanged. `added` includes records restored after a removal.
    read: int = 0
    added: int = 0
    revised: int = 0
    stale: int = 0
    removed: int = 0
    rejected: int = 0
    # The number of rejected records that do not fail their live feed. They are in `warnings`, and not in `rejections`.
    bad_records: int = field(default=0, name="setAside")
    # The number of files that hold no advisory.
    skipped: int = 0
    # The number of records from which a replay derived a different observation.
    rederived: int = 0
    dismissed: int = 0
    warned: int = 0
    changes_by_source: dict[str, int] = {}
    rejections: list[str] = []
    warnings: list[str] = []
    # The versions of a git repository's files that could not be read, whether or not a later commit mended them.
    broken: int = 0
    broken_versions: list[str] = []
    # The reason why a snapshot removed nothing, by feed.
    held: dict[str, str] = {}
    # The skipped files that the user had named, with their causes.
    skipped_by_name: list[str] = []
    repaired: Repaired = field(default_factory=Repaired)

    def warn(self, warnings: list[str]) -> None:
        self.warned += len(warnings)
        keep_examples(self.warnings, warnings)

    def reject(self, rows: list[ProblemRow]) -> None:
        self.rejected += len(rows)
        keep_examples(self.rejections, [f"{row.name}: {row.cause}" for row in rows])

    def note_broken(self, lines: list[str]) -> None:
        self.broken += len(lines)
        keep_examples(self.broken_versions, lines)

    def warn_of_bad_records(self, feed: str, rows: list[ProblemRow]) -> None:
        self.rejected += len(rows)
        self.bad_records += len(rows)
        if rows:
            self.warned += 1
            first = f"{rows[0].name}: {rows[0].cause}"
            self.warnings.insert(0, f"{feed}: records set aside: {len(rows):,}, such as {first}")

    @property
    def unchanged(self) -> int:
        # A run that finishes a killed run's work can change more records than it has read itself.
        return max(0, self.read - self.added - self.revised - self.stale)


class Checked(Report):
    checked: int = 0
    total: int = 0
    # False if part of the store was only sampled.
    everything: bool = True
    failed: int = 0
    # The fault of each failing linkset or event, by its name.
    faults: dict[str, str] = {}

    def extent(self, unit: str) -> str:
        """Describes how much was checked, such as "1,075 of 47,595 linksets (a sample)"."""
        if self.everything or self.checked >= self.total:
            return f"all {self.total:,} {unit}"
        return f"{self.checked:,} of {self.total:,} {unit} (a sample)"

    def include(self, checked: int, faults: dict[str, str]) -> None:
        self.checked += checked
        self.failed += len(faults)
        self.faults.update(list(faults.items())[: MOST_EXAMPLES - len(self.faults)])


class Linked(Report):
    # The numbers of linksets that were built, that differed and so were published, and that were removed.
    examined: int = 0
    written: int = 0
    removed: int = 0
    # The number of cache entries that were dropped because their linkset changed, or their id now leads elsewhere.
    entries_dropped: int = 0
    # The results of the checks that ran between building and publishing, by name.
    checks: dict[str, Checked] = {}


class Cached(Report):
    # The number of cache entries that this stage wrote.
    entries_written: int = 0
    # The number of changed linksets whose entry was there already, because publishing had replaced it.
    entries_replaced: int = 0
    by_source: dict[str, int] = {}


def keep_examples(examples: list[str], more: list[str]) -> None:
    examples += more[: MOST_EXAMPLES - len(examples)]
