"""Applies a tenant's corrections to the OSV records that it serves.

A scanner evaluates the ranges itself, and takes the fixed version from them. So a source's record is served with the
corrected versions, and keeps its id and its severity. What the source stated moves to `database_specific`.
"""

from concelier_pipeline.formats.curated import corrected_entry
from concelier_pipeline.formats.osv_output.correcting import is_about, with_corrected_entries
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.curation import Correction
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.queries.corrections.listing import Corrections, PlacedCorrection
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.tables import LinksetRow

NOTES_KEY = "concelier_corrections"


def is_corrected_record(record: Json) -> bool:
    return NOTES_KEY in record.get("database_specific", ()) and "withdrawn" not in record


def _note(correction: Correction) -> Json:
    return {
        "id": correction.record_id,
        "package": correction.package,
        "release": correction.release,
        "range": correction.range,
        "author": correction.author,
        "why": correction.why,
    }


class ServedCorrections:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._corrections = catalog, Corrections(catalog)

    def is_standing(self, own: Observation, home: LinksetRow) -> bool:
        """Tells whether the record is itself a standing correction, which no decision can overrule."""
        return own.curated is not None and own.curated in self._corrections.standing(home.key)

    def applied(self, record: Json, own: Observation, home: LinksetRow) -> tuple[Json, set[str]]:
        """Returns the record as the corrections leave it, and the purls whose entries are all replaced."""
        if isinstance(own.curated, Correction):
            return _with_notes(record, [_note(own.curated)]), set()
        keys = {entry.key for entry in own.everything().affected if entry.key in self._corrections.by_package}
        times, notes, replaced = [], [], set[str]()
        for key in sorted(filter(None, keys)):
            mentions = self._corrections.mentions(key)
            flaws = {flaw for flaw, _ in mentions.of_record(own.source, own.advisory_id)}
            flaws.update(fold(alias) for alias in own.aliases)
            concerned = [placed for placed in self._corrections.by_package[key] if fold(placed.advisory_id) in flaws]
            times += [self._changed_at(placed, home) for placed in concerned]
            for release in sorted({placed.record.release for placed in concerned}):
                replacing = mentions.replacing(own.source, own.advisory_id, release)
                if replacing and (stated := [entry for entry in record["affected"] if is_about(entry, key, release)]):
                    entries = [corrected_entry(made.package, release, made.range) for made in replacing]
                    record = record | {"affected": with_corrected_entries(record["affected"], entries)}
                    notes += [_note(made) | {"stated": stated} for made in replacing]
                replaced.update(made.package for made in replacing if not release)
        if times:
            record = record | {"modified": max(parse_time(record["modified"]), *times)}
        return _with_notes(record, notes), replaced

    def _changed_at(self, placed: PlacedCorrection, home: LinksetRow) -> str:
        """Returns a time that is not before the correction's last change of state.

        Mirrors fetch a record again only when its date has changed. Any linkset with an erratum may have reopened the
        correction, so a reopened one takes the time of the last publication.
        """
        if self._corrections.stated(placed).state == "reopened":
            return self._catalog.last_publication().at
        own_rows = self._catalog.rows([fold(placed.advisory_id)]).values()
        return max(row.created_at for row in (home, *own_rows))


def _with_notes(record: Json, notes: list[Json]) -> Json:
    if not notes:
        return record
    return record | {"database_specific": record.get("database_specific", {}) | {NOTES_KEY: notes}}
