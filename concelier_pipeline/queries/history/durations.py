"""Tells whether a backfilled tenant saw both ends of a conflict, so that the conflict's duration is a measurement.

A tenant without repositories has no true start and end dates. For such a tenant, a duration is only how long the tenant
showed the conflict.
"""

from collections.abc import Collection

from concelier_pipeline.model.ids import record_key
from concelier_pipeline.queries.history.first_seen import FirstSeen
from concelier_pipeline.queries.history.spans import HistorySpan
from concelier_pipeline.queries.history.steps import built_at
from concelier_pipeline.queries.repositories import repositories, repositories_at
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import View, revisions_of
from concelier_pipeline.store.tables import PublicationRow, RevisionRow


class Durations:
    def __init__(self, catalog: Catalog) -> None:
        store = self._store = catalog.store
        self._first_seen = FirstSeen(catalog)
        self._histories = repositories_at(store, catalog.moment.at) if catalog.moment else repositories(store)

    def saw_opening(self, opened: PublicationRow, key: str, reason: str, parties: Collection[str]) -> bool:
        """Tells whether the parties began to disagree at this publication, and not at some unknown earlier time."""
        if not self._histories:
            return True
        publications = self._first_seen.publications
        for revision in self._last_revisions(opened, parties):
            if publications.of_revision(revision.cursor) == opened and self._first_seen.begins_history(revision):
                return False
        if opened.number == 1:
            return True
        # Records that gain a CVE move to another linkset, and take their conflict with them.
        earlier = publications.numbered(opened.number - 1)
        view = View(self._store, earlier.revision)
        former_keys = view.graph.keys_of(view.nodes_of(parties)) - {key}
        for former in built_at(self._store, earlier, former_keys).values():
            claims = [claim for claim in former.linkset.claims if claim.reason == reason]
            sides = former.linkset.members if claims and reason == "reference-disagree" else claims
            if len({record_key(side.source, side.advisory_id) for side in sides}.intersection(parties)) > 1:
                return False
        return True

    def ended_before(self, closed: PublicationRow, parties: Collection[str]) -> list[str]:
        """Returns the parties whose repository has no commit on or after the day of this publication."""
        return [
            revision.record
            for revision in (self._last_revisions(closed, parties) if self._histories else ())
            if (history := self._histories.get(revision.feed))
            and not HistorySpan(history.began_at, history.last_commit_at).reaches(closed.at)
        ]

    def _last_revisions(self, publication: PublicationRow, records: Collection[str]) -> list[RevisionRow]:
        log = revisions_of(self._store, records)
        return list({row.record: row for row in log if row.cursor <= publication.revision}.values())
