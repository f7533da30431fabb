"""Gives what a match reads of one package: each flaw's statements, with the states of the corrections among them."""

from collections.abc import Iterator
from functools import cached_property

from concelier_pipeline.model.curation import BoundClaim, Correction
from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.identity.package import Package
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery
from concelier_pipeline.queries.match.assessment import cache_key_of
from concelier_pipeline.queries.match.candidates import candidates_of
from concelier_pipeline.queries.match.corrected import entries_about, sources_claims
from concelier_pipeline.queries.match.findings import statements_by_flaw
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.verdicts import Mention
from concelier_pipeline.snapshot.catalog import Catalog


class PackageMentions:
    def __init__(self, catalog: Catalog, package_key: str) -> None:
        self.key = package_key
        query = PackageQuery(Package(None, package_key, ""), None, (Lookup(package_key, None),))
        by_key = candidates_of(catalog, [package_key], cache_key_of(catalog))
        self.by_flaw = dict(statements_by_flaw(query, by_key, Origins(catalog)))

    def claims(self, flaw: str, release: str) -> list[tuple[Mention, BoundClaim]]:
        """Returns the sources' claims that a correction of this flaw and release is bound to."""
        found = sources_claims(self.by_flaw, flaw, self.key, release, found_under=self.key)
        return [(mention, claim) for claim, mention in found.items()]

    def of_record(self, source: str, advisory_id: str) -> list[tuple[str, Mention]]:
        """Returns each flaw for which a record's statement counts, with that statement."""
        return self._by_record.get((source, advisory_id), [])

    @cached_property
    def _by_record(self) -> dict[tuple[str, str], list[tuple[str, Mention]]]:
        found: dict[tuple[str, str], list[tuple[str, Mention]]] = {}
        for flaw, mentions in self.by_flaw.items():
            for mention in mentions:
                record = mention.speaker.record
                found.setdefault((record.source, record.advisory_id), []).append((flaw, mention))
        return found

    def replacing(self, source: str, advisory_id: str, release: str) -> list[Correction]:
        """Returns the corrections that together take the place of all that a record says of the package.

        A record about several flaws has one range for all of them. So nothing replaces that range until each of those
        flaws has a standing correction.
        """
        found = []
        for flaw, mention in self.of_record(source, advisory_id):
            covered = mention.candidate.outline.covers if mention.candidate.key == flaw else ()
            by_flaw = [list(self._standing(flaw, release))]
            if covered and not by_flaw[0]:
                by_flaw = [list(self._standing(fold(name), release)) for name in covered]
            if not (all(by_flaw) and entries_about(mention, self.key, release)):
                return []
            found += [correction for of_flaw in by_flaw for correction in of_flaw]
        return list(dict.fromkeys(found))

    def _standing(self, flaw: str, release: str) -> Iterator[Correction]:
        for mention in self.by_flaw.get(flaw, ()):
            stated, record = mention.correction, mention.speaker.record.correction
            if stated and record and stated.state == "standing" and stated.release == release:
                yield record
