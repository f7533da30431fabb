"""Turns a flaw's standing corrections into a change to each wrong source's OSV record."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec

from concelier_pipeline.formats.curated import corrected_entry
from concelier_pipeline.formats.osv_output import shape
from concelier_pipeline.formats.osv_output.correcting import is_about, with_corrected_entries
from concelier_pipeline.formats.osv_output.entries import NotExpressibleError, entry_of
from concelier_pipeline.formats.reader import derive
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.curation import Correction
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.packages.databases import is_of_database
from concelier_pipeline.packages.identity.package import ecosystem_of
from concelier_pipeline.packages.ranges.corrections import covers_release, says_the_same
from concelier_pipeline.queries.corrections.listing import Corrections, PlacedCorrection
from concelier_pipeline.queries.match.corrected import entries_about
from concelier_pipeline.snapshot.catalog import Catalog, look_up
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.stored_records import upstream_records
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.tables import LinksetRow


class RecordChange(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    original: Annotated[Json, shown("The source's record, as the tenant has it.")]
    corrected: Annotated[Json, shown("The same record, with only the entries of the corrected packages changed.")]


class UnchangedRecord(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    package: str
    cause: str


class UpstreamChanges(WritesEveryKey, frozen=True):
    advisory_id: str
    changes: list[RecordChange]
    not_exported: Annotated[list[UnchangedRecord], shown("The wrong records that get no change, each with the cause.")]
    notices: list[str]


class _Draft(NamedTuple):
    observation: Observation
    original: Json
    corrected: Json


def upstream_changes(catalog: Catalog, flaw: str) -> UpstreamChanges:
    """Raises NotFoundError unless the flaw has a standing correction. Call this inside `store.snapshot()`."""
    corrections = Corrections(catalog)
    row = look_up(catalog, corrections.flaw_meant(flaw)[0])
    live = [(placed, corrections.stated(placed)) for placed in corrections.by_flaw.get(row.key, ())]
    reopened = [stated for _, stated in live if stated.state == "reopened"]
    notices = [f"The correction of {made.place} is left out, since {made.reopened_because}." for made in reopened]
    if not (standing := [placed for placed, stated in live if stated.state == "standing"]):
        raise NotFoundError(f"{row.advisory_id} has no standing correction", *notices)
    drafts = _Drafts(catalog, corrections, row)
    for placed in standing:
        drafts.correct(placed)
    for placed in standing:
        drafts.add_where_missing(placed)
    changes = [
        RecordChange(draft.observation.source, draft.observation.advisory_id, draft.original, draft.corrected)
        for _, draft in sorted(drafts.by_record.items())
        if draft.corrected != draft.original
    ]
    notices += [notice for change in changes for notice in _notices(change, standing)]
    return UpstreamChanges(row.advisory_id, changes, drafts.not_exported, notices)


def _entry(correction: Correction) -> Affected:
    return corrected_entry(correction.package, correction.release, correction.range)


class _Drafts:
    def __init__(self, catalog: Catalog, corrections: Corrections, row: LinksetRow) -> None:
        self._store, self._view = catalog.store, View(catalog.store, catalog.revision)
        self._corrections, self._key, self._linkset = corrections, row.key, unpack_linkset(row.body)
        self.by_record: dict[tuple[str, str], _Draft] = {}
        self.not_exported: list[UnchangedRecord] = []

    def _draft(self, source: str, advisory_id: str) -> _Draft:
        if (source, advisory_id) not in self.by_record:
            [name] = self._view.current([record_key(source, advisory_id)]).values()
            observation = load_observations(self._store, [name])[name]
            stated = (
                msgspec.json.decode(upstream_records(self._store, [name])[name]) if observation.format == "osv" else {}
            )
            self.by_record[source, advisory_id] = _Draft(observation, stated, dict(stated))
        return self.by_record[source, advisory_id]

    def correct(self, placed: PlacedCorrection) -> None:
        """Corrects each record that says something else of the package."""
        key, made, mentions = placed.package_key, placed.record, self._corrections.mentions(placed.package_key)
        for mention, claim in mentions.claims(self._key, made.release):
            source, advisory_id = claim.source, claim.advisory_id
            if says_the_same(key, entries_about(mention, key, made.release), [_entry(made)]):
                continue
            draft, replacing = self._draft(source, advisory_id), mentions.replacing(source, advisory_id, made.release)
            affected = draft.corrected.get("affected")
            if not draft.original:
                cause = f"it is no OSV record; its format is {draft.observation.format}"
            elif not replacing:
                cause = "it has one range for several flaws, and not all of them are corrected"
            elif not (isinstance(affected, list) and any(is_about(entry, key, made.release) for entry in affected)):
                cause = "it has no entry of `affected` for just this package and release"
            else:
                draft.corrected["affected"] = with_corrected_entries(affected, list(map(_entry, replacing)))
                continue
            self.not_exported.append(UnchangedRecord(source, advisory_id, made.package, cause))
        for claim in made.product_claims:
            cause = "it is no OSV record, and its product's range was disputed too"
            self.not_exported.append(UnchangedRecord(claim.source, claim.advisory_id, made.package, cause))

    def add_where_missing(self, placed: PlacedCorrection) -> None:
        """Adds an affected package to the records of its ecosystem's databases that ought to name it.

        If no source names the package, every record of those databases gets it. Otherwise only the records that the
        corrections have left with no package get it.
        """
        made, ecosystem = placed.record, ecosystem_of(placed.package_key)
        try:
            entry = entry_of([_entry(made)])
        except NotExpressibleError:
            return
        for member in self._linkset.members if entry else ():
            draft = self._draft(member.source, member.advisory_id)
            affected = draft.corrected.get("affected")
            is_database = (
                member.status == "active" and not member.bundle and is_of_database(draft.observation, ecosystem)
            )
            is_of_ecosystem = any(
                ecosystem_of(own.key or "") == ecosystem for own in draft.observation.general.affected
            )
            if is_database and is_of_ecosystem and isinstance(affected, list) and not (made.claims and affected):
                draft.corrected["affected"] = [*affected, entry]


def _notices(change: RecordChange, standing: list[PlacedCorrection]) -> Iterator[str]:
    if not change.corrected["affected"]:
        yield f"{change.advisory_id} is left with no package. Correct the right package too, or ask for a withdrawal."
    if not shape.fits(change.corrected["affected"], list[shape.OsvEntry]):
        yield f"{change.advisory_id} has entries that do not fit OSV's schema. They came so, and are left as they are."
    read_back = derive(canonical_json(change.corrected), change.source).general.affected
    for placed in standing:
        made = placed.record
        own = [
            entry
            for entry in read_back
            if entry.key == placed.package_key and covers_release(made.release, entry.release.partition(":")[0])
        ]
        if own and not says_the_same(placed.package_key, own, [_entry(made)]):
            yield (
                f"{change.advisory_id} does not say exactly {made.range} of {made.package}. "
                "For example, OSV cannot start a range just above a version, so it includes that version."
            )
