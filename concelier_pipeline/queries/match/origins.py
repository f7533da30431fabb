"""The flaws that an erratum fixes or an advisory passes on, which are other linksets than its own."""

from collections.abc import Iterable

from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.queries.match.candidates import Outline, outline_of
from concelier_pipeline.snapshot.catalog import Catalog


class Origins:
    """It remembers what it has fetched, so make one for each batch of purls."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_name: dict[str, list[Outline]] = {}

    def cves_behind(self, names: tuple[str, ...]) -> list[str]:
        """The CVEs among these folded ids, and those that the others lead to."""
        others = self.lineage(self.named(name for name in names if not is_cve(name)))
        reached = (fold(name) for one in others for name in (one.advisory_id, *_upstream(one)))
        return list(dict.fromkeys(filter(is_cve, (*names, *reached))))

    def lineage(self, outlines: Iterable[Outline]) -> list[Outline]:
        """These, and all that they cover or name as `upstream`, at any depth."""
        found = {outline.advisory_id: outline for outline in outlines}
        fresh = dict(found)
        while names := [name for one in fresh.values() for name in (*one.covers, *_upstream(one))]:
            fresh = {one.advisory_id: one for one in self.named(names) if one.advisory_id not in found}
            found |= fresh
        return list(found.values())

    def named(self, names: Iterable[str]) -> list[Outline]:
        folded = sorted(set(map(fold, names)))
        if missing := [name for name in folded if name not in self._by_name]:
            by_own_id = self._catalog.rows(missing)
            for name in missing:
                rows = [by_own_id[name]] if name in by_own_id else []
                # A CVE that anyone names has a linkset of its own.
                if not rows and not is_cve(name):
                    by_key = self._catalog.rows([key for key, _ in self._catalog.leads_to(name)])
                    rows = [by_key[key] for key in sorted(by_key)]
                self._by_name[name] = list(map(outline_of, rows))
        return [one for name in folded for one in self._by_name[name]]


def _upstream(outline: Outline) -> list[str]:
    """A linkset also lists what others say of it, and what its withdrawn members once said."""
    if not outline.relationships:
        return []
    active = {member.advisory_id for member in outline.members if member.status == "active"}
    return [edge.target for edge in outline.relationships if edge.type == "upstream" and edge.source in active]
