"""Decides which of a member's statements count in one linkset."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Affected, Observation, Statements, joined

_NOTHING = Statements()


class ScopedMember(Struct, frozen=True, gc=False):
    """A member, with those of its statements that count in one linkset."""

    observation_id: str
    observation: Observation
    bundle: bool
    # True if the member is a bundle, and this linkset is not the one under the bundle's own id.
    in_other_linkset: bool
    # The member's statements about this linkset's flaw in particular. Only these can raise a conflict.
    specific: Statements
    # The specific statements and, for a bundle in another linkset, its general statements about packages that no other
    # member names. Empty unless the member is active.
    counted: Statements
    # True if the record is a member only because of a curator's link.
    is_linked: bool = False

    @property
    def active(self) -> bool:
        return self.observation.status == "active"

    @property
    def is_curated(self) -> bool:
        """Tells whether the member is a curator's record, and so no claim of an upstream source."""
        return self.observation.curated is not None

    @property
    def description(self) -> str | None:
        """Returns the member's description of this flaw.

        A bundle's overall description is about all its flaws, so it counts only in the bundle's own linkset.
        """
        return self.specific.description or (None if self.in_other_linkset else self.observation.description)


class _PackageAndRelease(NamedTuple):
    package: str | None
    release: str


def _subject(entry: Affected) -> _PackageAndRelease:
    return _PackageAndRelease(entry.key or entry.package, entry.release)


def _specific(key: str, observation: Observation, in_other_linkset: bool, is_linked: bool) -> Statements:
    if in_other_linkset:
        return observation.by_cve.get(key, _NOTHING)
    general = observation.general
    if not observation.cites_sources:
        general = replace(general, references=(), links=())
    if not observation.by_cve:
        return general
    # A linked record does not name the linkset's CVE, so all that it says is about this flaw.
    flaws = [key] if is_cve(key) and not is_linked else sorted(observation.by_cve)
    parts = [observation.by_cve.get(flaw, _NOTHING) for flaw in flaws]
    whole = joined([general, *parts])
    return replace(whole, title=parts[0].title, description=parts[0].description) if len(parts) == 1 else whole


def scope(
    key: str, observations: Iterable[tuple[str, Observation, bool]], linked: Container[str] = ()
) -> list[ScopedMember]:
    """Returns the scoped members of the linkset `key`, in the order of `observations`.

    Each item of `observations` holds an observation id, the observation, and whether the observation is a bundle.
    `linked` has the ids of those that are members only because of a curator's link.
    """
    members = []
    for observation_id, observation, bundle in observations:
        in_other_linkset = bundle and fold(observation.advisory_id) != key
        is_linked = observation_id in linked
        specific = _specific(key, observation, in_other_linkset, is_linked)
        counted = specific if observation.status == "active" else _NOTHING
        members.append(
            ScopedMember(observation_id, observation, bundle, in_other_linkset, specific, counted, is_linked)
        )
    if any(member.in_other_linkset and member.observation.general.affected for member in members):
        named = {_subject(entry) for member in members if not member.is_curated for entry in member.counted.affected}
        return [_with_unnamed_packages(member, named) for member in members]
    return members


def _with_unnamed_packages(member: ScopedMember, named: set[_PackageAndRelease]) -> ScopedMember:
    general = member.observation.general
    if not (member.in_other_linkset and member.active):
        return member
    unnamed = tuple(entry for entry in general.affected if _subject(entry) not in named)
    if not unnamed:
        return member
    return replace(member, counted=joined([member.specific, Statements(general.severities, unnamed)]))
