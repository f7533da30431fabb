"""Lists a tenant's watches with their counts."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated

from msgspec.structs import replace

from concelier_pipeline.model.shapes import RequiredTime, WritesEveryKey, shown
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.queries.watches.findings import decode_finding, decode_summary, rows_of
from concelier_pipeline.queries.watches.freshness import NOT_MATCHED_YET, matched_afresh, outdated_watches
from concelier_pipeline.queries.watches.inventory import Inventories
from concelier_pipeline.queries.watches.judgment_log import uploaded_documents
from concelier_pipeline.queries.watches.stored import damage_of, watch_row
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.tables import MATCHED_WATCHES, WATCH_LOG, WATCHES


class ListedWatch(WritesEveryKey, frozen=True):
    """Describes a watch. Its counts are null if the last run's are out of date, and it was not matched afresh."""

    name: str
    product: str | None
    changed_at: RequiredTime
    vex: list[str]
    pending: Annotated[bool, shown("Whether the watch, its judgments or the advisories changed after its last run.")]
    # What is damaged, and how to replace it. Until it is replaced, no run updates the numbers.
    damage: str | None = None
    open: int | None = None
    known_exploited: int | None = None
    suppressed: int | None = None
    checked: int | None = None
    # By reason, how many components were not checked.
    unchecked: dict[str, int] | None = None

    @property
    def counts(self) -> tuple[int | None, ...]:
        unchecked = None if self.unchecked is None else sum(self.unchecked.values())
        return self.open, self.known_exploited, self.suppressed, self.checked, unchecked


def listed_watches(store: Store, settings: Settings) -> list[ListedWatch]:
    """Returns each watch with the counts of the last run. If those may be out of date, it is matched afresh."""
    summaries, pending = dict(store.select(MATCHED_WATCHES, ("name", "summary"))), outdated_watches(store)
    fresh = matched_afresh(store, settings, Inventories(store), pending) if pending else {}
    listed = []
    for (name,) in sorted(store.select(WATCHES, ["name"], OneOf("removed", [0]))):
        row, vex = watch_row(store, name), list(uploaded_documents(store, name))
        watch = ListedWatch(name, row.product or None, row.at, vex, name in pending, damage_of(store, row))
        if matched := fresh.get(name):
            unchecked = Counter(reason for _, reason in matched.unchecked)
            watch = _with_counts(watch, matched.findings.values(), matched.checked, unchecked)
        elif not watch.pending:
            summary, findings = decode_summary(summaries[name]), [decode_finding(r.body) for r in rows_of(store, name)]
            watch = _with_counts(watch, findings, summary.checked, summary.unchecked)
        listed.append(watch)
    return listed


def _with_counts(
    watch: ListedWatch, findings: Collection[WatchedFinding], checked: int, unchecked: dict[str, int]
) -> ListedWatch:
    still_open = [finding for finding in findings if not finding.suppressed_by]
    return replace(
        watch,
        open=len(still_open),
        known_exploited=sum(finding.known_exploited for finding in still_open),
        suppressed=len(findings) - len(still_open),
        checked=checked,
        unchecked=dict(unchecked),
    )


def gaps_of_last_run(store: Store) -> Iterator[tuple[str, str]]:
    """Yields each reason why a watch's stored findings may be incomplete, with the watch's name."""
    summaries, pending = dict(store.select(MATCHED_WATCHES, ("name", "summary"))), outdated_watches(store)
    for (name,) in sorted(store.select(WATCHES, ["name"], OneOf("removed", [0]))):
        unchecked = decode_summary(summaries.get(name, b"{}")).unchecked
        yield from ((name, f"{count:,} not checked: {reason}") for reason, count in unchecked.items())
        if name in pending:
            yield name, NOT_MATCHED_YET


def removed_watches(store: Store) -> list[str]:
    """Returns the names of the products that were once watched, and are not now."""
    removed = {key.partition("\t")[0] for (key,) in store.select(WATCH_LOG, ["key"], Compare("sbom", "<", 1))}
    return sorted(removed.difference(name for (name,) in store.select(WATCHES, ["name"], OneOf("removed", [0]))))
