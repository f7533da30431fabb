"""Applies a tenant's links and unlinks to the aliases of OSV records, by which scanners group and ignore findings."""

from collections import defaultdict
from collections.abc import Collection

from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.queries.history.steps import Publications
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.edit_log import LoggedEdit, edit_log
from concelier_pipeline.snapshot.view import View


def _names_of(observation: Observation) -> set[str]:
    return set(map(fold, (observation.advisory_id, *observation.aliases)))


class EditedAliases:
    """Holds the edits that concern one batch of records."""

    def __init__(self, catalog: Catalog, observations: Collection[Observation]) -> None:
        self._publications = Publications(catalog.store, None)
        self._by_record: dict[str, list[LoggedEdit]] = defaultdict(list)
        self._view = View(catalog.store, catalog.revision)
        if self._view.has_edits:
            for logged in edit_log(catalog, set().union(*map(_names_of, observations))):
                if logged.edit.action != "refusal":
                    self._by_record[fold(logged.edit.record)].append(logged)

    def applied_to(self, record: Json, own: Observation, is_linked: bool) -> Json:
        """Returns the record without its ignored aliases and, if a link holds it in a flaw, with that flaw's id."""
        log = sorted(logged for name in _names_of(own) for logged in self._by_record.get(name, ()))
        if not log:
            return record
        standing = [edit for edit in {edit.record_id: edit for _, edit in log}.values() if not edit.is_withdrawn]
        [node] = self._view.nodes_of([record_key(own.source, own.advisory_id)])
        ignored = node.ignored
        aliases = [name for name in record.get("aliases", ()) if fold(name) not in ignored]
        links = (edit for edit in standing if edit.action == "link" and fold(edit.record) not in ignored)
        aliases += (link.flaw for link in links if is_linked and fold(link.flaw) not in _names_of(own))
        # Mirrors fetch a record again only when its date has changed, so a withdrawal changes the date too.
        publication = self._publications.of_revision(log[-1].cursor)
        modified = max(parse_time(record["modified"]), publication.at if publication else "")
        return record | {"aliases": list(dict.fromkeys(aliases)), "modified": modified}
