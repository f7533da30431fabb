"""Updates findings by product: matches a whole product again, or passes a package's changes to all its products."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from concelier_pipeline.model import tags
from concelier_pipeline.model.accepted_risk import risk_of
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.times import now
from concelier_pipeline.model.watch import WatchedFinding, WatchSummary, Why
from concelier_pipeline.queries.match.assessment import Asked, Assessment
from concelier_pipeline.queries.match.matching import typed_list
from concelier_pipeline.queries.match.vex import VexJudge
from concelier_pipeline.queries.watches.components import inventory_row
from concelier_pipeline.queries.watches.coverage import SHORTFALLS, CoverageLevels, places_of
from concelier_pipeline.queries.watches.findings import by_key, decode_summary, package_key_prefix, rows_of, with_vex
from concelier_pipeline.queries.watches.stored import Watch, damage_of, read_watch
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.stages.findings.changes import record_changes
from concelier_pipeline.stages.findings.packages import (
    WatchedPackage,
    decode_package,
    flaw_tags,
    next_expiry,
    package_tags,
    packages_of,
    save_packages,
    watched_findings,
)
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Compare, OneOf, Store, get_one
from concelier_pipeline.store.tables import (
    FINDINGS,
    INVENTORIES,
    MATCHED_WATCHES,
    WATCH_UPDATES,
    WATCHED_PACKAGES,
    WATCHES,
    InventoryRow,
    MatchedWatchRow,
    WatchedPackageRow,
)
from concelier_pipeline.store.watch_log import last_entry, update_after_change

_WATCHES_AT_ONCE = 50


def _judge(catalog: Catalog, watch: Watch) -> VexJudge:
    return VexJudge(catalog, watch.vex, [typed_list(), watch.sbom])


def _apply_vex(judge: VexJudge | None, asked: Asked, findings: Iterable[WatchedFinding]) -> Iterator[WatchedFinding]:
    for finding in findings:
        flaw, risk = finding.advisory_id or "", risk_of(finding)
        yield with_vex(finding, *judge.note_on(asked, flaw, finding.records, risk)) if judge else finding


def match_product(run: Run, catalog: Catalog, levels: CoverageLevels, name: str) -> Counter[str]:
    store = run.store
    with store.snapshot():
        row, matched = get_one(store, WATCHES, name), get_one(store, MATCHED_WATCHES, name)
        watch = read_watch(store, row) if row and not row.removed else None
        change = last_entry(store, name)
    seen = [update_after_change(name, change.number, run.id, now())] if change else []
    stored, had = rows_of(store, name), set(matched.tags if matched else ())
    if not watch:
        with store.transaction():
            counts = record_changes(run, stored, {}, {finding_row.part: "unwatched" for finding_row in stored})
            store.add(WATCH_UPDATES, seen)
            store.delete(MATCHED_WATCHES, OneOf("name", [name]))
            store.delete(WATCHES, OneOf("name", [name]), Compare("version", "<=", row.version if row else 0))
            _delete_unused_packages(store, had)
        return counts
    assessment, judge = Assessment(catalog, typed_list(), [watch.sbom]), _judge(catalog, watch)
    outcomes, packages = assessment.outcomes, packages_of(watch.sbom.components)
    findings = [
        finding for asked in outcomes for finding in _apply_vex(judge, asked, watched_findings(outcomes[asked]))
    ]
    first = WatchSummary(first_run=run.id, began_without_findings=all(finding.suppressed_by for finding in findings))
    earlier = decode_summary(matched.summary) if matched else first
    missed = {outcome.label: outcome.unchecked.reason for outcome in outcomes.values() if outcome.unchecked}
    summary = _summary(watch, assessment, missed, levels.of(places_of(watch.sbom)), earlier)
    lost = {place: level for place, level in summary.coverage.items() if level < summary.best_coverage[place]}
    shortfalls = assessment.gaps.unread_reasons | {place: SHORTFALLS[level] for place, level in lost.items()}
    findings += [WatchedFinding(place, None, "unchecked", reason=reason) for place, reason in shortfalls.items()]

    has = set(map(tags.watched_package, packages))
    for product in watch.sbom.by_cpe:
        has.update(flaw_tags(outcomes[1, product]), (tags.cpe(cpe.key) for cpe in product.cpes))
        has.update(package_tags([product.package] if product.package else []))
    # The flaw that a VEX statement is about depends on the aliases of the ids that the statement names.
    has.update(
        tags.name(fold(flaw.strip()))
        for statement in watch.vex.statements
        for flaw in statement.flaws
        if is_advisory_id(flaw.strip())
    )
    causes: dict[str, Why] = {}
    parts = {package_key_prefix(name, outcome.label) for outcome in outcomes.values()}
    if not matched or matched.version != watch.row.version:
        kept = {
            package_key_prefix(name, same[0].purl) for key, same in packages.items() if tags.watched_package(key) in had
        }
        causes = dict.fromkeys(parts.union(finding_row.part for finding_row in stored) - kept, "sbom")
    has_fallen = any(level < earlier.coverage.get(place, 0) for place, level in lost.items())
    in_doubt = {
        package_key_prefix(name, outcome.label) for outcome in outcomes.values() if outcome.unchecked or has_fallen
    }
    causes |= {
        finding_row.part: "coverage"
        for finding_row in stored
        if finding_row.part in in_doubt and (has_fallen or finding_row.part in causes)
    }
    new = MatchedWatchRow(name, watch.row.version, next_expiry(findings), canonical_json(summary), tuple(sorted(has)))
    inventory = inventory_row(name, watch.sbom, missed)
    with store.transaction():
        _save_inventory(store, inventory, watch.row.version)
        store.add(WATCH_UPDATES, seen)
        save_packages(store, packages, outcomes)
        counts = record_changes(run, stored, by_key(name, findings), causes)
        store.put(MATCHED_WATCHES, [new] if new != matched else [])
        _delete_unused_packages(store, had - has)
    return counts


def _save_inventory(store: Store, inventory: InventoryRow, version: int) -> None:
    """Stores the inventory with what could not be checked, unless the watch has changed since the run read it."""
    is_current = store.select(WATCHES, ["version"], OneOf("name", [inventory.watch])) == [(version,)]
    if is_current and inventory != get_one(store, INVENTORIES, inventory.watch):
        store.put(INVENTORIES, [inventory])


def note_damage(store: Store, name: str) -> None:
    """Marks the inventory of a damaged watch, so that a search can name the watch without reading every SBOM."""
    with store.transaction():
        if (row := get_one(store, INVENTORIES, name)) and not row.is_damaged:
            store.put(INVENTORIES, [replace(row, is_damaged=1)])


def _summary(
    watch: Watch, assessment: Assessment, missed: dict[str, str], coverage: dict[str, int], earlier: WatchSummary
) -> WatchSummary:
    outcomes = assessment.outcomes.values()
    return replace(
        earlier,
        checked=len({outcome.label for outcome in outcomes}) - len(missed),
        unchecked=Counter([*missed.values(), *(component.reason for component in watch.sbom.unusable)]),
        coverage=coverage,
        best_coverage={place: max(level, earlier.best_coverage.get(place, 0)) for place, level in coverage.items()},
        has_vex=bool(watch.vex.statements),
    )


def _delete_unused_packages(store: Store, dropped: set[str]) -> None:
    package_tags_dropped = (tag for tag in dropped if tag[0] == tags.Kind.WATCHED_PACKAGE)
    unused = [
        tag.partition(" ")[2] for tag in package_tags_dropped if not store.count(MATCHED_WATCHES, OneOf("tags", [tag]))
    ]
    store.delete(WATCHED_PACKAGES, OneOf("key", unused))


def update_watches_of_packages(run: Run, catalog: Catalog, rows: Sequence[WatchedPackageRow]) -> Counter[str]:
    """Brings the findings on these packages up to date in every watch that has them."""
    store, by_watch, counts = run.store, defaultdict(list), Counter[str]()
    for row in rows:
        package = decode_package(row.body)
        for (name,) in store.select(MATCHED_WATCHES, ["name"], OneOf("tags", [tags.watched_package(row.key)])):
            by_watch[name].append(package)
    for names in batched(sorted(by_watch), _WATCHES_AT_ONCE):
        fresh: dict[str, WatchedFinding] = {}
        parts, expiring = [], dict[str, str]()
        for name, version, expires_at, summary in store.select(
            MATCHED_WATCHES, ("name", "version", "expires_at", "summary"), OneOf("name", names)
        ):
            findings = (
                _judged_findings(catalog, name, version, by_watch[name])
                if decode_summary(summary).has_vex
                else _findings_of(by_watch[name], None)
            )
            if findings is None:
                _note_any_damage(store, name)
            else:
                fresh |= by_key(name, findings)
                parts += [package_key_prefix(name, package.components[0].purl) for package in by_watch[name]]
                soonest = next_expiry(finding for finding in findings if finding.suppressed_by == "vex")
                expiring |= {name: soonest} if soonest and not "" < expires_at <= soonest else {}
        with store.transaction():
            counts += record_changes(run, store.find(FINDINGS, OneOf("part", parts)), fresh, {})
            matched = store.find(MATCHED_WATCHES, OneOf("name", expiring))
            store.put(
                MATCHED_WATCHES, [replace(watch_row, expires_at=expiring[watch_row.name]) for watch_row in matched]
            )
    return counts


def _note_any_damage(store: Store, name: str) -> None:
    if (row := get_one(store, WATCHES, name)) and damage_of(store, row):
        note_damage(store, name)


def _findings_of(packages: list[WatchedPackage], judge: VexJudge | None) -> list[WatchedFinding]:
    pairs = (pair for package in packages for pair in zip(package.components, package.findings, strict=True))
    return [finding for component, findings in pairs for finding in _apply_vex(judge, component, findings)]


def _judged_findings(
    catalog: Catalog, name: str, version: int, packages: list[WatchedPackage]
) -> list[WatchedFinding] | None:
    """Returns the packages' findings with the watch's VEX statements applied.

    Returns None if the watch is damaged, or has just changed. The next run matches the whole of a changed watch.
    """
    with catalog.store.snapshot():
        row = get_one(catalog.store, WATCHES, name)
        watch = (
            read_watch(catalog.store, row)
            if row and row.version == version and not damage_of(catalog.store, row)
            else None
        )
    return _findings_of(packages, _judge(catalog, watch)) if watch else None
