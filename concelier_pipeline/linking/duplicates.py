"""Linksets without a CVE that are another linkset's flaw. That is a relationship with evidence, and makes no member."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from concelier_pipeline.linking.clues import declared_originals, linked_ids
from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Relationship
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.ranges.statements import fixed_versions

DUPLICATE = "duplicate"


class DuplicateCandidate(NamedTuple):
    """A linkset, without the bundles that also have linksets of their own."""

    advisory_id: str
    nodes: list[Node]
    records: list[Observation]

    @property
    def names(self) -> set[str]:
        return {name for node in self.nodes for name in (*node.cves, *node.ids)} | {fold(self.advisory_id)}

    @property
    def packages(self) -> dict[str, str]:
        """By key, the purl."""
        entries = (entry for record in self.records for entry in record.general.affected)
        return {entry.key: entry.purl or entry.key for entry in entries if entry.key}

    def fixes(self, package_key: str) -> set[str]:
        entries = (entry for record in self.records for entry in record.general.affected if entry.key == package_key)
        return fixed_versions(entries)


def duplicates(
    suspect: DuplicateCandidate, candidates: Sequence[DuplicateCandidate]
) -> Iterator[tuple[str, Relationship]]:
    """Each with the key of its other end. `candidates` are all the linksets that the suspect's clues lead to."""
    declared = {name: record.advisory_id for record in suspect.records for name in declared_originals(record)}
    for name in sorted(declared.keys() - suspect.names):
        evidence: tuple[str, ...] = (f"{declared[name]} says that it is a duplicate of {name}",)
        # The tenant may not have the original.
        for target in [other.advisory_id for other in candidates if name in other.names] or [name]:
            yield fold(target), Relationship(DUPLICATE, suspect.advisory_id, target, evidence)
    linked = {name for record in suspect.records for name in linked_ids(record)}
    likely = [(other, evidence) for other in candidates if (evidence := _evidence(suspect, linked, other))]
    # What leads to several flaws, as one release's commit may, tells of none in particular.
    if len(likely) == 1 and not declared:
        other, evidence = likely[0]
        yield fold(other.advisory_id), Relationship(DUPLICATE, suspect.advisory_id, other.advisory_id, evidence)


def _evidence(suspect: DuplicateCandidate, linked: set[str], other: DuplicateCandidate) -> tuple[str, ...]:
    packages = suspect.packages
    shared = sorted(packages.keys() & other.packages.keys())
    if not shared:
        return ()
    ours, theirs = ({commit for node in side.nodes for commit in node.commits} for side in (suspect, other))
    clues = [] if _are_twins(suspect, other) else [f"the same commit {one}" for one in sorted(ours & theirs)]
    if not all(_is_follow_up(suspect.fixes(key), other.fixes(key)) for key in shared):
        clues += [f"a link to {name}" for name in sorted(linked & other.names)]
    return (f"the same package {packages[shared[0]]}", *clues) if clues else ()


def _is_follow_up(ours: set[str], theirs: set[str]) -> bool:
    """An advisory about an incomplete fix links to the first one, and has a later fix."""
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _are_twins(suspect: DuplicateCandidate, other: DuplicateCandidate) -> bool:
    """One commit may mend two flaws. A source that publishes both in one week knows that they are two."""
    ours, theirs = _days_published(suspect), _days_published(other)
    return any(source == same and abs(day - then).days < 7 for source, day in ours for same, then in theirs)


def _days_published(side: DuplicateCandidate) -> list[tuple[str, datetime]]:
    """Go's records often say only when they were changed."""
    active = (record for record in side.records if record.status == "active")
    return [(one.source, datetime.fromisoformat(day)) for one in active if (day := one.published_at or one.modified_at)]
