"""How grave a finding is, counting the flaws that its advisory comes from."""

from collections.abc import Iterable

from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.queries.catalog import Catalog
from concelier_pipeline.queries.match_candidates import Outline, outline_of
from concelier_pipeline.queries.match_report import MatchSeverity


class Origins:
    """It remembers what it has fetched, so make one for each batch of purls."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_name: dict[str, list[Outline]] = {}

    def gravity(self, outline: Outline, package: str) -> tuple[list[MatchSeverity], bool]:
        """The bands of active members, and whether it is known exploited."""
        lineage = self._lineage(outline) if outline.relationships or outline.covers else [outline]
        severities = [
            MatchSeverity(member.source, member.advisory_id, band)
            for one in lineage
            for member in one.members
            for band in member.bands
        ]
        if package.startswith("pkg:rpm/almalinux/"):
            # Its errata name the CVEs that they fix in `related`. That may raise an alarm, but must not lower one:
            # a band from the few CVEs that a tenant holds would let an unrated erratum pass a threshold.
            lineage += self._named(filter(is_cve, _targets(outline, "related")))
        return severities, any(one.known_exploited for one in lineage)

    def _lineage(self, outline: Outline) -> list[Outline]:
        found = {outline.advisory_id: outline}
        names = [*outline.covers, *_targets(outline, "upstream")]
        while names:
            fresh = {one.advisory_id: one for one in self._named(names) if one.advisory_id not in found}
            found |= fresh
            names = [name for one in fresh.values() for name in (*one.covers, *_targets(one, "upstream"))]
        return list(found.values())

    def _named(self, names: Iterable[str]) -> list[Outline]:
        folded = sorted(set(map(fold, names)))
        if missing := [name for name in folded if name not in self._by_name]:
            own = self._catalog.rows(missing)
            for name in missing:
                rows = [own[name]] if name in own else []
                # A CVE that anyone names has a linkset of its own.
                if not rows and not is_cve(name):
                    by_key = self._catalog.rows([key for key, _ in self._catalog.leads_to(name)])
                    rows = [by_key[key] for key in sorted(by_key)]
                self._by_name[name] = list(map(outline_of, rows))
        return [one for name in folded for one in self._by_name[name]]


def _targets(outline: Outline, kind: str) -> list[str]:
    """A linkset also lists what others say of it, and what its withdrawn members once said."""
    active = {member.advisory_id for member in outline.members if member.status == "active"}
    return [edge.target for edge in outline.relationships if edge.type == kind and edge.source in active]
