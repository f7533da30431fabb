"""Finds linksets without a CVE that describe the same flaw as another linkset.

A duplicate is recorded as a relationship with evidence. It does not change the members of either linkset.
"""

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
    """Holds a linkset's records, leaving out the bundles that also have linksets of their own."""

    advisory_id: str
    nodes: list[Node]
    records: list[Observation]

    @property
    def names(self) -> set[str]:
        return {name for node in self.nodes for name in (*node.cves, *node.ids)} | {fold(self.advisory_id)}

    @property
    def packages(self) -> dict[str, str]:
        """Returns the purl of each package, by package key."""
        entries = (entry for record in self.records for entry in record.general.affected)
        return {entry.key: entry.purl or entry.key for entry in entries if entry.key}

    def fixes(self, package_key: str) -> set[str]:
        entries = (entry for record in self.records for entry in record.general.affected if entry.key == package_key)
        return fixed_versions(entries)


def duplicates(
    suspect: DuplicateCandidate, candidates: Sequence[DuplicateCandidate]
) -> Iterator[tuple[str, Relationship]]:
    """Yields the suspect's `duplicate` relationships, each with the key of the linkset that it points to.

    `candidates` are all the linksets that the suspect's clues lead to.
    """
    declared = {name: record.advisory_id for record in suspect.records for name in declared_originals(record)}
    for name in sorted(declared.keys() - suspect.names):
        evidence: tuple[str, ...] = (f"{declared[name]} says that it is a duplicate of {name}",)
        # The tenant may not have the original.
        for target in [other.advisory_id for other in candidates if name in other.names] or [name]:
            yield fold(target), Relationship(DUPLICATE, suspect.advisory_id, target, evidence)
    linked = {name for record in suspect.records for name in linked_ids(record)}
    likely = [(other, evidence) for other in candidates if (evidence := _evidence(suspect, linked, other))]
    # Evidence that leads to several flaws, as the commit of a release may, identifies none of them.
    if len(likely) == 1 and not declared:
        other, evidence = likely[0]
        yield fold(other.advisory_id), Relationship(DUPLICATE, suspect.advisory_id, other.advisory_id, evidence)


def _evidence(suspect: DuplicateCandidate, linked: set[str], other: DuplicateCandidate) -> tuple[str, ...]:
    packages = suspect.packages
    shared = sorted(packages.keys() & other.packages.keys())
    if not shared:
        return ()
    ours, theirs = ({commit for node in side.nodes for commit in node.commits} for side in (suspect, other))
    clues = (
        []
        if _were_published_together(suspect, other)
        else [f"the same commit {commit_hash}" for commit_hash in sorted(ours & theirs)]
    )
    if not all(_is_follow_up(suspect.fixes(key), other.fixes(key)) for key in shared):
        clues += [f"a link to {name}" for name in sorted(linked & other.names)]
    return (f"the same package {packages[shared[0]]}", *clues) if clues else ()


def _is_follow_up(ours: set[str], theirs: set[str]) -> bool:
    """Tells whether both sides have fixed versions and share none.

    An advisory about an incomplete fix links to the first advisory and has a later fix, but it is no duplicate.
    """
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _were_published_together(suspect: DuplicateCandidate, other: DuplicateCandidate) -> bool:
    """Tells whether one source published records of both linksets within a week.

    One commit may fix two flaws. A source that publishes both in one week knows that they are different flaws.
    """
    ours, theirs = _days_published(suspect), _days_published(other)
    return any(
        source == other_source and abs(day - other_day).days < 7
        for source, day in ours
        for other_source, other_day in theirs
    )


def _days_published(side: DuplicateCandidate) -> list[tuple[str, datetime]]:
    """Returns the source and publication date of each active record.

    The modification date is the fallback, because Go's records often have no other date.
    """
    active = (record for record in side.records if record.status == "active")
    return [
        (record.source, datetime.fromisoformat(day))
        for record in active
        if (day := record.published_at or record.modified_at)
    ]
