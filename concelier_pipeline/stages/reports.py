"""What each stage says that it did."""

from msgspec import Struct, field

from concelier_pipeline.store.tables import ProblemRow

# A report names this many cases, and counts the rest.
MOST_EXAMPLES = 20


class Report(Struct, rename="camel"):
    pass


class Repaired(Report):
    # The damaged rows and indexes that were derived again, and the rows that could not be.
    mended: int = 0
    lost: int = 0
    losses: list[str] = []

    def note(self, name: str, loss: str | None) -> None:
        self.mended += not loss
        self.lost += bool(loss)
        keep_examples(self.losses, [f"{name}: {loss}"] if loss else [])


class Observed(Report):
    # Each record read is added, revised, stale or unchanged. `added` includes those restored after a removal.
    read: int = 0
    added: int = 0
    revised: int = 0
    stale: int = 0
    removed: int = 0
    rejected: int = 0
    # Those of the rejected that a live feed can do without. They are among the warnings, and not in `rejections`.
    bad_records: int = field(default=0, name="setAside")
    # Files that are no advisories.
    skipped: int = 0
    # Records that a replay now reads otherwise.
    rederived: int = 0
    dismissed: int = 0
    warned: int = 0
    changes_by_source: dict[str, int] = {}
    rejections: list[str] = []
    warnings: list[str] = []
    # By feed, why its snapshot removed nothing.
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

    def warn_of_bad_records(self, feed: str, rows: list[ProblemRow]) -> None:
        self.rejected += len(rows)
        self.bad_records += len(rows)
        if rows:
            self.warned += 1
            first = f"{rows[0].name}: {rows[0].cause}"
            self.warnings.insert(0, f"{feed}: records set aside: {len(rows):,}, such as {first}")

    @property
    def unchanged(self) -> int:
        # Finishing a killed run can change more records than this one read.
        return max(0, self.read - self.added - self.revised - self.stale)


class Checked(Report):
    checked: int = 0
    total: int = 0
    # False where a sample stood in for part of the store.
    everything: bool = True
    failed: int = 0
    # By linkset or event, what is wrong with it.
    faults: dict[str, str] = {}

    def extent(self, unit: str) -> str:
        """Such as "1,075 of 47,595 linksets (a sample)"."""
        if self.everything or self.checked >= self.total:
            return f"all {self.total:,} {unit}"
        return f"{self.checked:,} of {self.total:,} {unit} (a sample)"

    def include(self, checked: int, faults: dict[str, str]) -> None:
        self.checked += checked
        self.failed += len(faults)
        self.faults.update(list(faults.items())[: MOST_EXAMPLES - len(self.faults)])


class Linked(Report):
    # Linksets that were built; those of them that were published, since they differ; and those that are gone.
    examined: int = 0
    written: int = 0
    removed: int = 0
    # Cache entries of changed linksets, and those whose id now leads elsewhere.
    entries_dropped: int = 0
    # By name, the checks that ran between building and publishing.
    checks: dict[str, Checked] = {}


class Cached(Report):
    # The entries of linksets that changed: new ones, and those that publishing has already replaced.
    entries_written: int = 0
    entries_replaced: int = 0
    by_source: dict[str, int] = {}


def keep_examples(examples: list[str], more: list[str]) -> None:
    examples += more[: MOST_EXAMPLES - len(examples)]
