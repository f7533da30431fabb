"""What may have changed for findings since the stage last ran, as the tags that their rows are found by."""

from collections.abc import Iterator

from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.watch import FindingsProgress
from concelier_pipeline.packages.cpes import cpe_keys
from concelier_pipeline.packages.identity import search_keys
from concelier_pipeline.snapshot.linksets import leads_to, load_observations
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import Compare, OneOf, Store, get
from concelier_pipeline.store.tables import DECISIONS, EVENTS, LINKSETS, REVISIONS


def touched_tags(store: Store, made: FindingsProgress, due: FindingsProgress) -> Iterator[set[str]]:
    for cursors in cursor_spans(made.linkset_events, due.linkset_events):
        keys = {key for (key,) in store.select(EVENTS[LINKSET_UPDATED], ["subject"], OneOf("cursor", cursors))}
        yield _of_linksets(store, keys)
    # What a record no longer names is in no linkset's tags.
    for cursors in cursor_spans(made.revision, due.revision):
        log = store.select(REVISIONS, ("change", "observation_id", "supersedes"), OneOf("cursor", cursors))
        gone = {current if change == "removed" else earlier for change, current, earlier in log} - {None}
        records = load_observations(store, gone).values()
        yield {tags.name(fold(name)) for record in records for name in (record.advisory_id, *record.aliases)}
        statements = [record.everything() for record in records]
        keys = search_keys(entry for one in statements for entry in one.affected)
        yield {*map(tags.package, keys), *(tags.cpe(key) for one in statements for key in cpe_keys(one))}
    decided = store.select(DECISIONS, ["linkset"], Compare("number", ">", made.decisions))
    # A decision is logged under the key that its flaw had then.
    yield {tags.name(name) for (key,) in set(decided) for name in (key, *(now for now, _ in leads_to(store, key)))}


def _of_linksets(store: Store, keys: set[str]) -> set[str]:
    names, found = set(keys), set[str]()
    for row in get(store, LINKSETS, keys).values():
        found.update(tag for tag in row.tags if tag[0] in (tags.Kind.PACKAGE, tags.Kind.CPE))
        # An advisory that passes this flaw on has not changed itself, but its findings take from this linkset.
        inbound = (edge.source for edge in unpack_linkset(row.body).relationships if edge.type == "upstream")
        names.update(tags.names_in(row.tags), map(fold, inbound))
    return found.union(map(tags.name, names))
