"""Collects what the members say about a flaw besides its scores and ranges, such as CWEs and fix commits.

Each statement names the source that made it and, within a CVE record, the CNA or ADP.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from concelier_pipeline.linking.commits import fix_commits
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.linking.scorers import Parties
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import FixCommit, Kind, Place, Scorer, StatedExploitation, StatedWeakness
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.databases import is_malware_notice
from concelier_pipeline.packages.distros.errata import flaws_behind, is_erratum


def _attribution(record: Observation, author: str) -> tuple[str, str, str]:
    return record.source, record.advisory_id, author or record.source


def scorers(members: Sequence[ScopedMember], parties: Parties) -> Iterator[Scorer]:
    for member in members:
        for severity in member.counted.severities:
            yield Scorer(
                *_attribution(member.observation, severity.scorer),
                severity.role or None,
                severity.system,
                parties.of(member, severity),
                bool(severity.relays),
            )


def weaknesses(members: Sequence[ScopedMember]) -> Iterator[StatedWeakness]:
    for member in members:
        for weakness in member.counted.weaknesses:
            yield StatedWeakness(
                *_attribution(member.observation, weakness.author), weakness.role or None, weakness.cwe
            )


def exploitation(members: Sequence[ScopedMember]) -> Iterator[StatedExploitation]:
    for member in members:
        for sign in member.counted.exploitation:
            source, advisory_id, author = _attribution(member.observation, sign.author)
            yield StatedExploitation(**asdict(replace(sign, author=author)), source=source, advisory_id=advisory_id)


def fixes(members: Sequence[ScopedMember]) -> Iterator[FixCommit]:
    for member in members:
        for author, commit in fix_commits(member.specific, member.observation.converted) if member.active else ():
            yield FixCommit(*_attribution(member.observation, author), *commit)


def cna_of(members: Sequence[ScopedMember]) -> str | None:
    """Returns the flaw's CNA. The CVE record is preferred: it has the CNA's name, and NVD has only a mail address."""
    naming = [member.observation for member in members if member.observation.cna and not member.in_other_linkset]
    return min(naming, key=lambda record: record.format != "cve5").cna if naming else None


def title_of(members: Sequence[ScopedMember], places: Sequence[Place]) -> str | None:
    """Returns the title of the first member, in order of precedence, that has a title.

    A bundle's overall title is about all its flaws, so it counts only in the bundle's own linkset. In another linkset,
    the bundle's title for that flaw counts only if no other member has a title. A link changes no title, so a linked
    member's title counts only once the flaw's own records are all gone.
    """
    order = {(place.source, place.advisory_id): position for position, place in enumerate(places)}
    titles = []
    for member in [member for member in members if not (member.is_linked or member.is_curated)] or members:
        record = member.observation
        if title := member.specific.title or (None if member.in_other_linkset else record.title):
            titles.append((member.in_other_linkset, order[record.source, record.advisory_id], title))
    return min(titles)[-1] if titles else None


def is_malware(members: Sequence[ScopedMember]) -> bool:
    records = (member.observation for member in members)
    return any(is_malware_notice(record.advisory_id, record.title) for record in records)


def kind_of(key: str, members: Sequence[ScopedMember], covers: Sequence[str]) -> Kind:
    if is_cve(key):
        return "flaw"
    records = [member.observation for member in members]
    if any(is_erratum(record) and fold(record.advisory_id) == key for record in records):
        return "erratum"
    if covers:
        return "bundle"
    if is_malware(members):
        return "malware"
    return "downstream" if all(map(flaws_behind, records)) else "flaw"
