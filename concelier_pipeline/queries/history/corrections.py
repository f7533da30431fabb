"""Gives the entries of a flaw's history that tell of its corrections."""

from collections.abc import Iterator
from functools import partial

from concelier_pipeline.model.curation import OWN_SOURCE, Correction, StatedCorrection
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.queries.corrections.listing import Corrections, PlacedCorrection
from concelier_pipeline.queries.history.entries import Entry
from concelier_pipeline.queries.history.steps import Publications, Step
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.view import revisions_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import PublicationRow, RevisionRow


def correction_entry(store: Store, publication: PublicationRow, row: RevisionRow) -> Entry | None:
    """Returns the entry for a revision, if the revision makes or withdraws a correction."""
    if row.feed != OWN_SOURCE:
        return None
    record = load_observations(store, [row.observation_id])[row.observation_id].curated
    if not isinstance(record, Correction):
        return None
    words = (StatedCorrection.of(record, record.flaw).statement,)
    entry = partial(
        Entry,
        at=publication.at,
        run_id=publication.run_id,
        advisory_id=record.record_id,
        source=OWN_SOURCE,
        observation_id=row.observation_id,
        revision=row.number,
        author=record.author,
        why=record.why,
    )
    if record.is_withdrawn:
        return entry(change="correction-withdrawn", before=words)
    return entry(change="corrected", after=words)


def reopening_entries(
    catalog: Catalog, publications: Publications, key: str, steps: list[Step]
) -> Iterator[tuple[int, Entry]]:
    """Yields each moment at which a correction reopened or came back into force, with the publication's number."""
    corrections = Corrections(catalog)
    if not (placed := corrections.by_flaw.get(key)):
        return
    # An erratum has a linkset of its own, so its changes are no steps of this flaw.
    records = {record for own in placed for record in _records_of(corrections, own, key)}
    changes = (publications.of_revision(row.cursor) for row in revisions_of(catalog.store, records))
    moments = {row.number: row for row in (*(step.publication for step in steps), *filter(None, changes))}
    own_log = revisions_of(catalog.store, [record_key(OWN_SOURCE, own.record.record_id) for own in placed])
    ids, states = {own.record.record_id for own in placed}, dict[str, str]()
    for number, publication in sorted(moments.items()):
        then = Corrections(Past(catalog.store, publication))
        for own in then.placed if publication.revision >= own_log[0].cursor else ():
            if own.record.record_id not in ids:
                continue
            # Each revision of a correction starts out standing, and has an entry of its own.
            made, was = then.stated(own), states.get(own.observation_id, "standing")
            states[own.observation_id] = made.state
            entry = partial(Entry, publication.at, publication.run_id, advisory_id=made.id, before=(made.statement,))
            if made.state == "reopened" != was:
                yield number, entry("correction-reopened", why=made.reopened_because)
            elif made.state == "standing" != was:
                yield number, entry("correction-restored")


def _records_of(corrections: Corrections, placed: PlacedCorrection, key: str) -> set[str]:
    present = (claim for _, claim in corrections.mentions(placed.package_key).claims(key, placed.record.release))
    return {record_key(claim.source, claim.advisory_id) for claim in (*placed.record.claims, *present)}
