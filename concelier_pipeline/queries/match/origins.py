"""Finds the flaws that an erratum fixes or that an advisory passes on. Those flaws are in other linksets."""

from collections.abc import Iterable

from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.match_index import FlawOutline
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack_flaw_outline


class Origins:
    """Looks up the outlines of linksets by id. It keeps all that it fetches, so create one for each batch of purls."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_name: dict[str, list[FlawOutline]] = {}

    def cves_behind(self, names: tuple[str, ...]) -> list[str]:
        """Returns the CVEs among these folded ids, and the CVEs that the other ids lead to."""
        others = self.lineage(self.named(name for name in names if not is_cve(name)))
        reached = (fold(name) for outline in others for name in (outline.advisory_id, *outline.upstream))
        return list(dict.fromkeys(filter(is_cve, (*names, *reached))))

    def lineage(self, outlines: Iterable[FlawOutline]) -> list[FlawOutline]:
        """Returns these outlines, and those of all the flaws that they cover or name as `upstream`, at any depth."""
        found = {outline.advisory_id: outline for outline in outlines}
        fresh = dict(found)
        while names := [name for outline in fresh.values() for name in (*outline.covers, *outline.upstream)]:
            fresh = {outline.advisory_id: outline for outline in self.named(names) if outline.advisory_id not in found}
            found |= fresh
        return list(found.values())

    def named(self, names: Iterable[str]) -> list[FlawOutline]:
        folded = sorted(set(map(fold, names)))
        if missing := [name for name in folded if name not in self._by_name]:
            by_own_id = dict(self._catalog.match_indexes(missing))
            for name in missing:
                found = [(name, by_own_id[name])] if name in by_own_id else []
                # Every CVE that a record names has a linkset under its own id, so only other ids need a search.
                if not found and not is_cve(name):
                    found = sorted(self._catalog.match_indexes([key for key, _ in self._catalog.leads_to(name)]))
                self._by_name[name] = [unpack_flaw_outline(packed) for _, packed in found]
        return [outline for name in folded for outline in self._by_name[name]]
