"""Answers "which of our products have this package, or this flaw?", and says which products could not be checked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.inventory import InventoryItem
from concelier_pipeline.model.severity import band_rank
from concelier_pipeline.model.shapes import Band, WritesEveryKey, shown
from concelier_pipeline.model.text import counted, listed
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.watches.findings import component_in_words, decode_finding, package_key_prefix
from concelier_pipeline.queries.watches.freshness import (
    NOT_MATCHED_YET,
    FreshFindings,
    matched_afresh,
    outdated_watches,
)
from concelier_pipeline.queries.watches.inventory import Inventories
from concelier_pipeline.queries.watches.questions import Question, QuestionKind, about_flaws, question_of
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import FINDINGS

# The states are in the order in which an answer lists them.
HitState = Literal["open", "pending", "unchecked", "suppressed", "unaffected"]
_STATES: dict[HitState, str] = {
    "open": "Open",
    "pending": "Waits for a run",
    "unchecked": "Not checked",
    "suppressed": "Suppressed",
    "unaffected": "No finding",
}
_SUPPRESSED = {
    "acceptance": "suppressed as an accepted risk",
    "vex": "suppressed by VEX",
    "decision": "suppressed by a decision",
    "correction": "suppressed by a correction",
    "packaging": "suppressed by the distribution's packaging",
}
_KEYS_AT_ONCE = 5000


class HitFinding(WritesEveryKey, frozen=True, gc=False):
    advisory_id: str
    verdict: str
    band: Band
    known_exploited: bool
    fixed_in: tuple[str, ...]
    suppressed_by: Annotated[
        Literal["acceptance", "vex", "correction", "decision", "packaging"] | None,
        shown("Why the finding is not open. With `acceptance` the product is affected, and the risk is accepted."),
    ]

    @property
    def suppression(self) -> str | None:
        return _SUPPRESSED.get(self.suppressed_by or "")


class WhereHit(WritesEveryKey, frozen=True, gc=False):
    """Describes one component of one watched product."""

    watch: str
    purl: Annotated[str, shown("For a component without a purl, its CPE, or else its name and version.")]
    name: str
    version: str | None
    state: Annotated[HitState, shown("`pending` means that its findings are not known until the next run.")]
    reason: Annotated[str | None, shown("Why the component was not checked.")]
    findings: Annotated[list[HitFinding], shown("Its findings, gravest first. For a flaw, only that flaw's.")]

    @property
    def component(self) -> str:
        return component_in_words(self.purl)

    @property
    def state_in_words(self) -> str:
        return _STATES[self.state]

    @property
    def in_words(self) -> str:
        still_open = [finding for finding in self.findings if not finding.suppressed_by]
        parts = [f"open: {_in_words(still_open)}"] if still_open else []
        for cause, words in _SUPPRESSED.items():
            if suppressed := [finding for finding in self.findings if finding.suppressed_by == cause]:
                parts.append(f"{words}: {_in_words(suppressed)}")
        return "; ".join([*parts, *[f"not checked: {self.reason}"] * bool(self.reason)]) or "no finding"


def _in_words(findings: list[HitFinding]) -> str:
    first = findings[0]
    facts = (first.verdict != "affected" and first.verdict, first.band, first.known_exploited and "known exploited")
    details = ", ".join(fact for fact in facts if fact)
    return (
        first.advisory_id + f" ({details})" * bool(details) + f" and {len(findings) - 1:,} more" * (len(findings) > 1)
    )


class UncheckedWatch(WritesEveryKey, frozen=True):
    watch: str
    reason: str
    is_damaged: bool = False


class WhereAnswer(WritesEveryKey, frozen=True):
    text: str
    kind: Annotated[QuestionKind, shown("What the text was taken for.")]
    watches: Annotated[int, shown("How many products are watched.")]
    items: list[WhereHit]
    unchecked: Annotated[list[UncheckedWatch], shown("The products that may have it, or more of it, unnoticed.")]
    notices: list[str]

    @property
    def in_words(self) -> str:
        of_all = f"of {counted(self.watches, 'watched product')}"
        if not self.watches:
            return "Nothing is watched. `concelier watch add NAME FILE` takes an SBOM."
        if self.kind != "flaw":
            return f"{self.text} is in {len({hit.watch for hit in self.items}):,} {of_all}."
        hit_watches = {hit.watch for hit in self.items if hit.findings}
        unknown = {hit.watch for hit in self.items if hit.reason} - hit_watches
        doubt = f" {len(unknown):,} more may have it, but could not be checked." * bool(unknown)
        return f"{self.text} has a finding in {len(hit_watches):,} {of_all}.{doubt}"

    def watches_by_state(self) -> dict[str, list[str]]:
        """Groups the watches under the most serious state of their components, in words."""
        gravest = {hit.watch: hit.state_in_words for hit in reversed(self.items)}
        groups = {words: sorted(watch for watch in gravest if gravest[watch] == words) for words in _STATES.values()}
        groups["Damaged"] = [watch.watch for watch in self.unchecked if watch.is_damaged]
        return {words: watches for words, watches in groups.items() if watches}


def where(catalog: Catalog, settings: Settings, text: str) -> WhereAnswer:
    """Searches the watched products for a name, a purl, a CPE or a flaw. Call it inside `store.snapshot()`."""
    if catalog.moment:
        raise UsageError("`where` answers only for the present; `watch show --as-of` and `components` have the past")
    # Text that is copied from a list or a sentence may bring quotes and commas along.
    text = text.strip().strip(",;\"'`").strip()
    return _answer(catalog.store, settings, text, question_of(catalog, text))


def where_flaw(catalog: Catalog, settings: Settings, advisory_id: str) -> WhereAnswer:
    """Works like `where`, for a linkset's own id."""
    return _answer(catalog.store, settings, advisory_id, about_flaws(catalog, [fold(advisory_id)]))


def _answer(store: Store, settings: Settings, text: str, question: Question) -> WhereAnswer:
    inventories = Inventories(store)
    candidates = list(inventories.search(question.names, question.parts))
    outdated = outdated_watches(store).union(inventories.suspects)
    fresh = matched_afresh(store, settings, inventories, outdated.intersection(watch for watch, _ in candidates))
    by_part = _fresh_findings(fresh, question)
    # A fresh match may find the flaw in a component that the search did not lead to.
    with_flaw = {
        (watch, item.label): item
        for watch, item in inventories.items_of(fresh if question.flaws else ())
        if package_key_prefix(watch, item.label) in by_part
    }
    by_label = {(watch, item.label): item for watch, item in candidates} | with_flaw
    reasons = {(watch, label): reason for watch, matched in fresh.items() for label, reason in matched.unchecked}
    meant = []
    for (watch, label), item in sorted(by_label.items()):
        if watch in outdated:
            reason = reasons.get((watch, label)) if watch in fresh else inventories.damage.get(watch, NOT_MATCHED_YET)
            item = replace(item, unchecked=reason)
        if (watch, label) in with_flaw or question.means(item):
            meant.append((watch, item))
    found = [
        (watch, item, package_key_prefix(watch, item.label)) for watch, item in meant if question.fits_version(item)
    ]
    by_part |= _stored_findings(store, {part for watch, _, part in found if watch not in outdated}, question)
    hits = [_hit(watch, item, by_part.get(part, [])) for watch, item, part in found]
    hits = [hit for state in _STATES for hit in hits if hit.state == state]
    others = sorted({item.version or "" for _, item in meant if not question.fits_version(item)})
    notices = [f"Watched products have other versions of it: {listed(others, 10)}."] * bool(others)
    if len(cves := sorted(filter(is_cve, question.flaws))) > 1:
        notices.append(f"{text} stands for several flaws, and a finding of any counts: {listed(cves, 10)}.")
    if question.kind == "name" and not meant:
        notices.append(f"{text} was taken for a package's name, and no component has such a name.")
    if question.kind == "flaw" and not (question.names or hits):
        notices.append(f"No record names a package or a product for {text}, so a match cannot find it in any SBOM.")
    notices += _stale_feed_notices(store, settings)
    unchecked = list(_unchecked(inventories, question, outdated - fresh.keys(), fresh))
    return WhereAnswer(text, question.kind, len(inventories.watches), hits, unchecked, notices)


def _stale_feed_notices(store: Store, settings: Settings) -> list[str]:
    # Most answers have no stale feed, and are spared the time that it takes to import the matcher.
    if not any(status.stale for status in feed_statuses(store, settings)):
        return []
    from concelier_pipeline.queries.match.gaps import stale_feeds

    stale = stale_feeds(store, settings)
    return [f"The feed {feed.name} is past its age limit, so findings may be missing." for feed in stale]


def _fresh_findings(fresh: dict[str, FreshFindings], question: Question) -> dict[str, list[WatchedFinding]]:
    by_part = defaultdict(list)
    for key, finding in (pair for matched in fresh.values() for pair in matched.findings.items()):
        part, _, flaw = key.rpartition("\t")
        if not question.flaws or flaw in question.flaws:
            by_part[part].append(finding)
    return by_part


def _stored_findings(store: Store, parts: set[str], question: Question) -> dict[str, list[WatchedFinding]]:
    keys = (f"{part}\t{flaw}" for part in parts for flaw in question.flaws)
    column, values = ("key", keys) if question.flaws else ("part", iter(parts))
    by_part = defaultdict(list)
    for batch in batched(values, _KEYS_AT_ONCE):
        for part, body in store.select(FINDINGS, ("part", "body"), OneOf(column, batch)):
            by_part[part].append(decode_finding(body))
    return by_part


def _hit(watch: str, item: InventoryItem, findings: list[WatchedFinding]) -> WhereHit:
    described = [
        HitFinding(
            found.advisory_id,
            found.verdict,
            found.band,
            found.known_exploited,
            found.fixed_in,
            "acceptance" if found.vex_status == "affected" else found.suppressed_by,
        )
        for found in sorted(findings, key=_gravest_first)
        if found.advisory_id
    ]
    state: HitState = "suppressed" if described else "unaffected"
    if any(not finding.suppressed_by for finding in described):
        state = "open"
    elif item.unchecked:
        state = "pending" if item.unchecked == NOT_MATCHED_YET else "unchecked"
    return WhereHit(watch, item.label, item.name, item.version, state, item.unchecked, described)


def _gravest_first(finding: WatchedFinding) -> tuple[object, ...]:
    band = band_rank(finding.band)
    return bool(finding.suppressed_by), not finding.known_exploited, -band, finding.advisory_id or ""


def _unchecked(
    inventories: Inventories, question: Question, unmatched: set[str], fresh: dict[str, FreshFindings]
) -> Iterator[UncheckedWatch]:
    """Yields the watches in which the answer may have missed something.

    A package can hide only in a component that is not identified. A flaw can hide in any that was not checked.
    """
    for watch in inventories.watches:
        if damage := inventories.damage.get(watch):
            yield UncheckedWatch(watch, damage, is_damaged=True)
            continue
        row = inventories.rows[watch]
        count = len(fresh[watch].unchecked) if watch in fresh else row.unchecked
        if question.flaws and watch in unmatched:
            yield UncheckedWatch(watch, NOT_MATCHED_YET)
        elif question.flaws and count:
            yield UncheckedWatch(watch, f"{count:,} of its {row.components:,} components could not be checked")
        elif row.unidentified:
            lacking = "gives no purl or no source package"
            yield UncheckedWatch(
                watch, f"for {row.unidentified:,} of its {row.components:,} components, the SBOM {lacking}"
            )
