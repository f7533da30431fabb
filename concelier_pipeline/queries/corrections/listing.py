"""Lists a tenant's corrections, with their states at a catalog's moment."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from concelier_pipeline.model.curation import OWN_SOURCE, Correction, StatedCorrection
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import fold, is_cve, record_key
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.model.text import listed
from concelier_pipeline.packages.ranges.corrections import covers_release
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.snapshot.catalog import Catalog, look_up, resolve
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack_match_index
from concelier_pipeline.store.protocol import starting_with
from concelier_pipeline.store.tables import REVISIONS, LinksetRow

if TYPE_CHECKING:
    from concelier_pipeline.queries.corrections.statements import PackageMentions

STATES = ("standing", "reopened", "withdrawn")
_MOST_NAMED = 10


class PlacedCorrection(NamedTuple):
    record: Correction
    observation_id: str
    # The id of the linkset that the correction is a member of now.
    advisory_id: str
    package_key: str


class Corrections:
    """Reads the corrections once, and works out a state only when it is asked for. Make one for each query."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._mentions: dict[str, PackageMentions] = {}

    @cached_property
    def placed(self) -> list[PlacedCorrection]:
        """Returns the current revision of each correction, oldest first."""
        store, view = self._catalog.store, View(self._catalog.store, self._catalog.revision)
        log = store.select(REVISIONS, ["record"], *starting_with("record", record_key(OWN_SOURCE, "")))
        if not (nodes := view.nodes_of({record for (record,) in log})):
            return []
        linkset_ids = view.graph.linkset_ids(nodes)
        found = (
            PlacedCorrection(copy.curated, name, linkset_ids[name][0], copy.general.affected[0].key or "")
            for name, copy in load_observations(store, linkset_ids).items()
            if isinstance(copy.curated, Correction)
        )
        return sorted(found, key=lambda placed: (placed.record.at, placed.record.record_id))

    @cached_property
    def by_flaw(self) -> dict[str, list[PlacedCorrection]]:
        """Returns the corrections by the key of their linkset."""
        found = defaultdict(list)
        for placed in self.placed:
            found[fold(placed.advisory_id)].append(placed)
        return dict(found)

    def flaw_meant(self, asked: str) -> tuple[str, LinksetRow | None]:
        """Returns the id under which a match reports the flaw. For example, DEBIAN-CVE-2024-1 gives CVE-2024-1.

        A CVE that only errata name has no linkset, and so no row.
        """
        catalog = self._catalog
        if is_cve(name := fold(asked.strip())) and name not in catalog.rows([name]):
            return name, None
        row = look_up(catalog, asked)
        behind = tuple(name for record in unpack_match_index(row.match_index).records for name in record.flaws_behind)
        cves = Origins(catalog).cves_behind(behind)
        if not cves or row.key in self.by_flaw:
            return row.advisory_id, row
        if len(cves) > 1:
            raise UsageError(f"{row.advisory_id} is about several flaws; give one of: {listed(cves, _MOST_NAMED)}")
        return cves[0], catalog.rows(cves).get(cves[0])

    def mentions(self, package_key: str) -> "PackageMentions":
        # This loads the whole matcher, which `show` and `search` need only if there is a correction.
        from concelier_pipeline.queries.corrections.statements import PackageMentions

        if package_key not in self._mentions:
            self._mentions[package_key] = PackageMentions(self._catalog, package_key)
        return self._mentions[package_key]

    def stated(self, placed: PlacedCorrection) -> StatedCorrection:
        """Returns the correction with the state that a match gives it."""
        record = placed.record
        own = [] if record.is_withdrawn else self.mentions(placed.package_key).of_record(OWN_SOURCE, record.record_id)
        causes = (mention.correction.reopened_because for _, mention in own if mention.correction)
        return StatedCorrection.of(record, placed.advisory_id, next(filter(None, causes), None))

    def of_flaw(self, key: str) -> list[StatedCorrection]:
        return list(map(self.stated, self.by_flaw.get(key, ())))

    def in_state(self, key: str, state: str) -> list[Correction]:
        return [placed.record for placed in self.by_flaw.get(key, ()) if self.stated(placed).state == state]

    def standing(self, key: str) -> list[Correction]:
        return self.in_state(key, "standing")

    @cached_property
    def by_package(self) -> dict[str, list[PlacedCorrection]]:
        found = defaultdict(list)
        for placed in self.placed:
            found[placed.package_key].append(placed)
        return dict(found)

    def overrules(self, key: str, record: Observation, entry: Affected) -> bool:
        """Tells whether standing corrections decide in place of an entry, for all that it says in one linkset."""
        if not entry.key or entry.key not in self.by_package:
            return False
        stated = self.mentions(entry.key).of_record(record.source, record.advisory_id)
        in_linkset = [mention.overruled_in for _, mention in stated if mention.candidate.key == key]
        release = entry.release.partition(":")[0]
        return bool(in_linkset) and all(any(covers_release(own, release) for own in by) for by in in_linkset)


def list_corrections(catalog: Catalog, flaw: str | None = None, state: str | None = None) -> list[StatedCorrection]:
    """Returns the corrections, oldest first, of one flaw or of all."""
    if state not in (None, *STATES):
        raise UsageError(f"a correction's state is one of: {', '.join(STATES)}")
    corrections = Corrections(catalog)
    key = resolve(catalog, corrections.flaw_meant(flaw)[0]) if flaw else None
    found = corrections.of_flaw(key) if key else map(corrections.stated, corrections.placed)
    return [correction for correction in found if state in (None, correction.state)]
