"""Which of a member's statements count in one linkset."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Affected, Observation, Statements, joined

_NOTHING = Statements()


class ScopedMember(Struct, frozen=True, gc=False):
    """A member, with those of its statements that count in one linkset."""

    observation_id: str
    observation: Observation
    bundle: bool
    # It is a bundle, and this is not the linkset under its own id.
    in_other_linkset: bool
    # What it says of this very flaw. Only this can raise a conflict.
    specific: Statements
    # That, plus what such a bundle says of packages that no other member names. Empty unless it is active.
    counted: Statements

    @property
    def active(self) -> bool:
        return self.observation.status == "active"


class _Subject(NamedTuple):
    package: str | None
    release: str


def _subject(entry: Affected) -> _Subject:
    return _Subject(entry.key or entry.package, entry.release)


def _specific(key: str, observation: Observation, in_other_linkset: bool) -> Statements:
    if in_other_linkset:
        return observation.by_cve.get(key, _NOTHING)
    general = observation.general
    if not observation.cites_sources:
        general = Statements(general.severities, general.affected)
    if not observation.by_cve:
        return general
    flaws = [key] if is_cve(key) else sorted(observation.by_cve)
    return joined([general, *(observation.by_cve.get(flaw, _NOTHING) for flaw in flaws)])


def scope(key: str, observations: Iterable[tuple[str, Observation, bool]]) -> list[ScopedMember]:
    """From each member's id, observation and whether it is a bundle; in the same order."""
    members = []
    for observation_id, observation, bundle in observations:
        in_other_linkset = bundle and fold(observation.advisory_id) != key
        specific = _specific(key, observation, in_other_linkset)
        counted = specific if observation.status == "active" else _NOTHING
        members.append(ScopedMember(observation_id, observation, bundle, in_other_linkset, specific, counted))
    if any(member.in_other_linkset for member in members):
        named = {_subject(entry) for member in members for entry in member.counted.affected}
        return [_with_unnamed_packages(member, named) for member in members]
    return members


def _with_unnamed_packages(member: ScopedMember, named: set[_Subject]) -> ScopedMember:
    general = member.observation.general
    if not (member.in_other_linkset and member.active):
        return member
    unnamed = tuple(entry for entry in general.affected if _subject(entry) not in named)
    if not unnamed:
        return member
    counted = joined([member.specific, Statements(general.severities, unnamed)])
    return ScopedMember(
        member.observation_id, member.observation, member.bundle, member.in_other_linkset, member.specific, counted
    )
