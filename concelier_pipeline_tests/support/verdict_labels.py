"""Compares what each conflict is said to change with what a match reports."""

from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline_tests.support.matching import report

REASONS = ["range-disagree", "package-disagree", "status-disagree"]


def _purls(linkset, members, reason):
    """Returns the purls at which a conflict should show: its disputed versions, or else versions in the ranges."""
    if reason == "range-disagree":
        return {claim.value for claim in linkset.claims if claim.reason == reason}
    entries = [entry for member in members for entry in member.counted.affected if entry.purl]
    starts = {
        (entry.purl, part.start or "0") for entry in entries for part in entry.intervals if part.order != "commit"
    }
    listed = {(entry.purl, version) for entry in entries for version in entry.versions[:1] or ["0.0.0-0"]}
    return {f"{purl}@{version}" for purl, version in starts | listed}


def _shows(finding, linkset, reason):
    if reason == "range-disagree":
        return finding.verdict == "disputed"
    # One side's records make the finding, and another side's records give no finding.
    sides = {claim.source for claim in linkset.claims if claim.reason == reason}
    speaking = {claim.source for claim in finding.claims}
    return bool(sides & speaking) and bool(sides - speaking)


def labels_and_matches(pipeline):
    """Returns, by flaw and reason, the conflict's effect and whether a match differs between its sides."""
    conflicts = []
    with pipeline.store() as store, store.snapshot():
        for page in search(store, Search(conflict=REASONS), paged=False).pages():
            for linkset in (unpack_linkset(row.body) for row in page):
                members = scoped_members(linkset, load_observations(store, linkset.observations))
                own = (found for found in linkset.consequences if found.reason in REASONS)
                conflicts += [(linkset, found, _purls(linkset, members, found.reason)) for found in own]
    matched = report(pipeline, *{purl for *_, purls in conflicts for purl in purls})
    findings = {(finding.purl, finding.advisory_id): finding for finding in matched.findings}
    return {
        (linkset.advisory_id, consequence.reason): (
            consequence.effect,
            any(
                _shows(findings[purl, linkset.advisory_id], linkset, consequence.reason)
                for purl in purls
                if (purl, linkset.advisory_id) in findings
            ),
        )
        for linkset, consequence, purls in conflicts
    }
