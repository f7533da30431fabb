"""Brings watched products' findings up to date with the published linksets. The cost depends on what has changed."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched, cursor_spans
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.errors import NotReadyError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.times import now
from concelier_pipeline.model.watch import FindingsProgress
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import search_keys
from concelier_pipeline.queries.coverage.unread_packages import EVERY_ECOSYSTEM
from concelier_pipeline.queries.match.assessment import Assessment
from concelier_pipeline.queries.watches.coverage import CoverageLevels
from concelier_pipeline.queries.watches.findings import decode_summary
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError
from concelier_pipeline.queries.watches.progress import (
    PROGRESS_KEY,
    expired_by,
    has_watches,
    progress_due,
    progress_made,
)
from concelier_pipeline.snapshot.catalog import Present, catalog_of
from concelier_pipeline.snapshot.linksets import leads_to, load_observations
from concelier_pipeline.stages.findings.earlier_acceptances import migrate_earlier_acceptances
from concelier_pipeline.stages.findings.packages import decode_package, save_packages
from concelier_pipeline.stages.findings.products import match_product, note_damage, update_watches_of_packages
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import Compare, OneOf, Store, get, pages
from concelier_pipeline.store.tables import (
    DECISIONS,
    DOCUMENTS,
    EVENTS,
    INVENTORIES,
    LINKSETS,
    MATCHED_WATCHES,
    REVISIONS,
    WATCHED_PACKAGES,
    WATCHES,
    DocumentRow,
)

_PACKAGES_AT_ONCE = 500


class Watched(Report):
    opened: int = 0
    changed: int = 0
    closed: int = 0
    # The numbers of whole products and of single packages that were matched again.
    products: int = 0
    packages: int = 0
    # The watches that could not be matched, each with its cause. They keep their earlier findings.
    damaged: list[str] = []


def update_findings(run: Run) -> Watched:
    store = run.store
    if not has_watches(store):
        return Watched()
    with run.lease():
        catalog = catalog_of(store)
        if not isinstance(catalog, Present) or not catalog.state.publications:
            raise NotReadyError("the linksets are not published. Materialize `linksets` first.")
        # The progress is read before any matching, so a change that someone makes from here on is left to the next run.
        made, due, levels = (
            progress_made(store),
            progress_due(catalog, run.settings),
            CoverageLevels(catalog, run.settings),
        )
        if made.code != due.code:
            migrate_earlier_acceptances(run)
        products, packages = _outdated(run, made, due, levels)
        counts, damaged = Counter[str](), []
        for done, name in enumerate(sorted(products)):
            report_progress("Matching watched products", done, len(products))
            try:
                counts += match_product(run, catalog, levels, name)
            except DamagedWatchError as error:
                damaged.append(str(error))
                note_damage(store, name)
        for keys in batched(sorted(packages), _PACKAGES_AT_ONCE):
            stored = {
                key: decode_package(row.body).components for key, row in get(store, WATCHED_PACKAGES, keys).items()
            }
            components = Sbom(tuple({component for same in stored.values() for component in same}), (), 0)
            save_packages(store, stored, Assessment(catalog, components, []).outcomes)
        for rows in pages(store, WATCHED_PACKAGES, OneOf("untold", [1]), size=_PACKAGES_AT_ONCE):
            counts += update_watches_of_packages(run, catalog, rows)
            store.put(WATCHED_PACKAGES, [replace(row, untold=0) for row in rows])
        if due != made:
            store.put(DOCUMENTS, [DocumentRow(PROGRESS_KEY, canonical_json(due))])
    return Watched(counts["opened"], counts["changed"], counts["closed"], len(products), len(packages), damaged)


def _outdated(
    run: Run, made: FindingsProgress, due: FindingsProgress, levels: CoverageLevels
) -> tuple[set[str], set[str]]:
    """Returns the names of the watches to match whole, and the keys of the packages to match again."""
    store, expired = run.store, expired_by(now())
    if run.full or made.code != due.code or not store.select(MATCHED_WATCHES, ["name"], limit=1):
        return {name for (name,) in store.select(WATCHES, ["name"])}, set()
    products = {name for (name,) in store.select(WATCHES, ["name"], Compare("version", ">", made.watches))}
    products.update(name for (name,) in store.select(MATCHED_WATCHES, ["name"], *expired))
    products.update(_without_sound_inventory(store))
    packages = {key for (key,) in store.select(WATCHED_PACKAGES, ["key"], *expired)}
    if made.coverage != due.coverage:
        products.update(_with_other_coverage(store, levels))
    if ecosystems := {ecosystem for ecosystem, _ in made.unread.items() ^ due.unread.items()}:
        products.update(_with_packages_of(store, ecosystems))
    for touched in touched_tags(store, made, due):
        products.update(name for (name,) in store.select(MATCHED_WATCHES, ["name"], OneOf("tags", touched)))
        packages.update(key for (key,) in store.select(WATCHED_PACKAGES, ["key"], OneOf("tags", touched)))
    return products, packages


def _without_sound_inventory(store: Store) -> set[str]:
    sound = store.select(INVENTORIES, ["watch"], OneOf("is_damaged", [0]))
    return {name for (name,) in set(store.select(WATCHES, ["name"])).difference(sound)}


def _with_other_coverage(store: Store, levels: CoverageLevels) -> list[str]:
    summaries = store.select(MATCHED_WATCHES, ("name", "summary"))
    return [name for name, summary in summaries if levels.of(had := decode_summary(summary).coverage) != had]


def _with_packages_of(store: Store, ecosystems: set[str]) -> list[str]:
    return [
        name
        for name, summary in store.select(MATCHED_WATCHES, ("name", "summary"))
        if EVERY_ECOSYSTEM in ecosystems
        or any(place.partition(":")[0] in ecosystems for place in decode_summary(summary).coverage)
    ]


def touched_tags(store: Store, made: FindingsProgress, due: FindingsProgress) -> Iterator[set[str]]:
    for cursors in cursor_spans(made.linkset_events, due.linkset_events):
        keys = {key for (key,) in store.select(EVENTS[LINKSET_UPDATED], ["subject"], OneOf("cursor", cursors))}
        yield _tags_of_linksets(store, keys)
    # A package or id that a record no longer names is in no linkset's tags, so the replaced copies are read too.
    for cursors in cursor_spans(made.revision, due.revision):
        log = store.select(REVISIONS, ("change", "observation_id", "supersedes", "feed"), OneOf("cursor", cursors))
        gone = {current if change == "removed" else earlier for change, current, earlier, _ in log} - {None}
        # An unlink takes an id away in the same manner, and has that id among its aliases.
        gone.update(current for _, current, _, feed in log if feed == OWN_SOURCE)
        records = load_observations(store, gone).values()
        yield {tags.name(fold(name)) for record in records for name in (record.advisory_id, *record.aliases)}
        statements = [record.everything() for record in records]
        keys = search_keys(entry for stated in statements for entry in stated.affected)
        yield {*map(tags.package, keys), *(tags.cpe(key) for stated in statements for key in cpe_keys(stated))}
    decided = store.select(DECISIONS, ["linkset"], Compare("number", ">", made.decisions))
    # A decision is logged under the key that its flaw had at the time, which may since have changed.
    yield {
        tags.name(name)
        for (key,) in set(decided)
        for name in (key, *(current_key for current_key, _ in leads_to(store, key)))
    }


def _tags_of_linksets(store: Store, keys: set[str]) -> set[str]:
    names, found = set(keys), set[str]()
    for row in get(store, LINKSETS, keys).values():
        found.update(tag for tag in row.tags if tag[0] in (tags.Kind.PACKAGE, tags.Kind.CPE))
        # An advisory with this flaw as its upstream has not changed itself, but its findings use this linkset's data.
        inbound = (edge.source for edge in unpack_linkset(row.body).relationships if edge.type == "upstream")
        names.update(tags.names_in(row.tags), map(fold, inbound))
    return found.union(map(tags.name, names))
