"""Checks that a linkset's members support each of its conflicts, without calling the rule that raised the conflict."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations

import msgspec

from concelier_pipeline.linking.references import normalized_reference, own_reference
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.claim_values import CvssValue, DisputedVersion
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Claim, Linkset
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.severity import band_of_score, band_of_word
from concelier_pipeline.packages.identity.package import key_type
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.statements import by_package, named_versions
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.linksets import latest_rows, load_observations, scoped_members
from concelier_pipeline.stages.changed_linksets import touched_by
from concelier_pipeline.stages.checks.paired_claims import members_support_claims
from concelier_pipeline.stages.checks.scope import SAMPLE, Outcome, Scope, every_linkset_key, merged
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import DAMAGE, decompress, unpack_linkset
from concelier_pipeline.store.protocol import Compare, Store, key_pages
from concelier_pipeline.store.tables import STAGED

Members = dict[str, ScopedMember]
_SIDES = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}


class _Disputed(msgspec.Struct):
    """Holds a linkset's conflicts and claims, undecoded. Most linksets have neither, and need no full decoding."""

    conflicts: list[msgspec.Raw]
    claims: list[msgspec.Raw]


_decode_disputed = msgspec.json.Decoder(_Disputed).decode


def check_conflicts(run: Run, scope: Scope) -> Iterator[Outcome]:
    store = run.store
    if scope.everything:
        return in_parallel(run, _faults, key_batches(store, every_linkset_key(store)))
    revision = scope.state.linked_through
    rechecked = touched_by(0, revision, store, scope.recheck(revision))[:SAMPLE]
    conflicted = key_pages(store, STAGED, Compare("spread", ">=", 0))
    return in_parallel(run, _faults, key_batches(store, merged(conflicted, iter([rechecked]))))


def _faults(store: Store, keys: list[str]) -> Outcome:
    rows = latest_rows(store, keys)
    faults, conflicted = {}, []
    for row in rows.values():
        try:
            if _decode_disputed(decompress(row.body)) != _Disputed([], []):
                conflicted.append(unpack_linkset(row.body))
        except DAMAGE as error:
            faults[row.advisory_id] = f"it cannot be read: {error}"
    observations = load_observations(store, {m.observation_id for linkset in conflicted for m in linkset.members})
    for linkset in conflicted:
        if not all(member.observation_id in observations for member in linkset.members):
            faults[linkset.advisory_id] = "a member is not among the observations"
            continue
        # A curator's record is no side of any conflict.
        upstream = {m.observation_id: m for m in scoped_members(linkset, observations) if not m.is_curated}
        if fault := _fault(linkset, upstream):
            faults[linkset.advisory_id] = fault
    return len(rows), faults


def _fault(linkset: Linkset, members: Members) -> str | None:
    for conflict in linkset.conflicts:
        reason = conflict.reason
        if FIELD_OF_REASON.get(reason) != conflict.field:
            return f"{reason!r} on field {conflict.field!r} is no known reason code"
        claims = [claim for claim in linkset.claims if claim.reason == reason]
        if not claims or list(conflict.values) != sorted({claim.value for claim in claims}):
            return f"the values of {reason} are not those of its claims"
        try:
            supported = all(claim.observation_id in members for claim in claims) and _SUPPORTED[reason](claims, members)
        except ValueError:
            return f"a value of {reason} cannot be read"
        if not supported:
            return f"its members do not bear out {reason}"
    if {claim.reason for claim in linkset.claims} != {conflict.reason for conflict in linkset.conflicts}:
        return "it has claims that belong to no conflict"
    return None


def _by_voice(claims: list[Claim]) -> dict[tuple[str, str], set[str]]:
    values = defaultdict(set)
    for claim in claims:
        values[claim.observation_id, claim.scorer].add(claim.value)
    return values


def _has_disjoint_pair(values: dict[tuple[str, str], set[str]]) -> bool:
    return any(a.isdisjoint(b) for a, b in combinations(set(map(frozenset, values.values())), 2))


def _supports_severity_conflict(claims: list[Claim], members: Members) -> bool:
    by_basis, stated, fits_itself = defaultdict(list), {}, True
    for claim in claims:
        member = members[claim.observation_id]
        own = [
            severity
            for severity in member.specific.severities
            if severity.scorer == claim.scorer and severity.system != "cvssv2"
        ]
        scores = {(band_of_score(severity.score), severity.system) for severity in own if severity.score is not None}
        scored = {band for band, _ in scores}
        adjusted = {
            band_of_score(severity.adjusted_score) for severity in own if severity.adjusted_score is not None
        } - scored
        words = {band for severity in own if (band := band_of_word(severity.label or ""))} - adjusted
        is_only_a_word = claim.basis == "word" and claim.value in words - scored
        if not member.active or not (is_only_a_word or (claim.value, claim.basis) in scores):
            return False
        by_basis[claim.basis].append(claim)
        stated[claim.observation_id, claim.scorer] = words or scored
        fits_itself &= not (words and scored and words.isdisjoint(scored))
    sides = (stated if basis == "word" else _by_voice(same_basis) for basis, same_basis in by_basis.items())
    return not fits_itself or any(map(_has_disjoint_pair, sides))


def _supports_cvss_conflict(claims: list[Claim], members: Members) -> bool:
    by_version = defaultdict(list)
    for claim in claims:
        member, value = members[claim.observation_id], CvssValue.parse(claim.value)
        stated = [s for s in member.specific.severities if s.scorer == claim.scorer and s.system == value.system]
        vector = "/".join(value.metrics)
        matching = (s.base_vector == vector if vector else round(s.score or 0, 1) == value.score for s in stated)
        if not (member.active and any(matching)):
            return False
        by_version[value.system].append(claim)
    return all(_has_disjoint_pair(_by_voice(same_version)) for same_version in by_version.values())


def _supports_reference_conflict(claims: list[Claim], members: Members) -> bool:
    cited = {
        observation_id: set(map(normalized_reference, m.specific.references)) - {None}
        for observation_id, m in members.items()
        if m.active
    }
    pages = {name: own_reference(members[name].observation.advisory_id) for name in cited if cited[name]}
    reached = {name: (cited[name] | {page}) - {None} for name, page in pages.items()}
    citations = Counter(address for addresses in reached.values() for address in addresses)
    return sum(map(bool, cited.values())) > 1 and all(
        set(map(normalized_reference, urls)) == cited.get(observation_id)
        and all(citations[address] == 1 for address in reached.get(observation_id, ()))
        for (observation_id, _), urls in _by_voice(claims).items()
    )


def _supports_status_conflict(claims: list[Claim], members: Members) -> bool:
    active = {member.observation.source for member in members.values() if member.active}
    retracted = {claim.source for claim in claims if claim.value != "active"}
    as_stated = all(members[claim.observation_id].observation.status == claim.value for claim in claims)
    return as_stated and bool(active) and bool(retracted) and active.isdisjoint(retracted)


def _supports_package_conflict(claims: list[Claim], members: Members) -> bool:
    """Tells whether each record names its packages, and two sources share none of one ecosystem's packages."""
    by_ecosystem: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for claim in claims:
        member = members[claim.observation_id]
        keys = {entry.key for entry in member.specific.affected if entry.key and entry.purl == claim.value}
        if not (member.active and keys):
            return False
        by_ecosystem[key_type(min(keys))][claim.source].update(keys)
    return all(
        any(keys.isdisjoint(others) for keys, others in combinations(by_source.values(), 2))
        for by_source in by_ecosystem.values()
    )


def _supports_range_conflict(claims: list[Claim], members: Members) -> bool:
    packages: dict[tuple[str, str], dict[str, list[Affected]]] = defaultdict(dict)
    for observation_id, member in members.items():
        for package, entries in by_package(member.specific.affected if member.active else ()).items():
            packages[package][observation_id] = entries
    by_value = defaultdict(list)
    for claim in claims:
        by_value[claim.value].append(claim)
    for value in {claim.value for claim in claims if claim.product}:
        if not members_support_claims(by_value.pop(value), members):
            return False
    # Each value must be possible for these members: it names one of their packages, at a version that a member names.
    possible = defaultdict(list)
    for (key, release), entries_by_member in packages.items():
        entries = [entry for group in entries_by_member.values() for entry in group]
        name = min(entry.purl or entry.package or key for entry in entries)
        for version in {version for _, version in named_versions(entries)}:
            if (value := str(DisputedVersion(name, version, release))) in by_value:
                possible[value].append((version, key, entries_by_member))
    return all(
        any(_is_judged_as_claimed(*candidate, their_claims, members) for candidate in possible[value])
        for value, their_claims in by_value.items()
    )


def _is_judged_as_claimed(
    version: str, key: str, entries_by_member: dict[str, list[Affected]], claims: list[Claim], members: Members
) -> bool:
    """Tells whether the claims repeat each source's verdict on this version, and whether those verdicts disagree.

    If a source has several records, "affected" beats "unknown", and "unknown" beats "unaffected".
    """
    says: dict[str, Says] = defaultdict(lambda: Says.NOTHING)
    for observation_id, entries in entries_by_member.items():
        source = members[observation_id].observation.source
        says[source] = max(says[source], AffectedVersions(scheme_of(key), entries).says(version).says)
    verdicts = {(source, _SIDES[verdict]) for source, verdict in says.items() if verdict in _SIDES}
    claimed = {(members[claim.observation_id].observation.source, claim.verdict) for claim in claims}
    claimants = [members[claim.observation_id] for claim in claims]
    return (
        claimed == verdicts
        and len({verdict for _, verdict in verdicts}) == len(_SIDES)
        and all(member.active and any(entry.key == key for entry in member.specific.affected) for member in claimants)
    )


_SUPPORTED: dict[str, Callable[[list[Claim], Members], bool]] = {
    "cvss-disagree": _supports_cvss_conflict,
    "package-disagree": _supports_package_conflict,
    "range-disagree": _supports_range_conflict,
    "reference-disagree": _supports_reference_conflict,
    "severity-disagree": _supports_severity_conflict,
    "status-disagree": _supports_status_conflict,
}
