"""Lists each conflict that has closed: how long it was open, and who changed their claim."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.references import normalized_reference
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.claim_values import DisputedVersion
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.severity import bands_of
from concelier_pipeline.model.shapes import Time
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.statements import by_package
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.queries.history.durations import Durations
from concelier_pipeline.queries.history.steps import Publications, built_at, steps_of
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.protocol import Store, column_pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import EVENTS, PublicationRow

# The ways in which a conflict can close. If records did several of these at once, the first in this list counts.
How = Literal["revised", "withdrawn", "removed", "regrouped", "bridged", "rules"]
_LINKSETS_AT_ONCE = 200


class Resolution(NamedTuple):
    linkset: str
    reason: str
    how: How
    changed_by: tuple[str, ...]
    kept_by: tuple[str, ...]
    values: tuple[str, ...]
    opened_at: Time
    closed_at: Time
    # None if the conflict began before the histories that show it, or closed after one of them had ended.
    days_open: float | None
    # The days open by the records' own dates, which do not depend on when the tenant read the records.
    days_upstream: float | None
    run_id: str


class ConflictStep(NamedTuple):
    """Holds one change of a linkset, with the reasons of the conflicts that it opened and closed."""

    publication: PublicationRow
    advisory_id: str
    opened: tuple[str, ...]
    closed: tuple[str, ...]


class _OpenConflict(NamedTuple):
    key: str
    advisory_id: str
    reason: str
    opened: PublicationRow
    # The linkset's last publication with the conflict, and its first publication without the conflict.
    last: PublicationRow
    closed: PublicationRow


def resolutions(
    catalog: Catalog, in_place_of_events: Mapping[str, list[ConflictStep]] | None = None
) -> Iterator[Resolution]:
    """Yields the closed conflicts, ordered by linkset and then by time.

    The event log tells when conflicts opened and closed, except for the keys in `in_place_of_events`.
    """
    store, given = catalog.store, in_place_of_events or {}
    if not load_state(store).publications:
        return
    publications, durations = Publications(store, catalog.last_publication()), Durations(catalog)
    for keys in batched(sorted({*_keys_with_a_closing(store), *given}), _LINKSETS_AT_ONCE):
        steps = {key: given[key] if key in given else _logged_steps(store, publications, key) for key in keys}
        spans = [span for key in keys for span in _spans(key, steps[key])]
        wanted = defaultdict(set)
        for span in spans:
            for publication in (span.opened, span.last, span.closed):
                wanted[publication].add(span.key)
        built = {publication: built_at(store, publication, wanted_keys) for publication, wanted_keys in wanted.items()}
        for span in spans:
            first, before, after = (
                built[publication].get(span.key) for publication in (span.opened, span.last, span.closed)
            )
            row = _resolution(store, span, first, before, after)
            silent = durations.ended_before(span.closed, _parties(before, span.reason))
            if silent or not durations.saw_opening(span.opened, span.key, span.reason, _parties(first, span.reason)):
                row = row._replace(days_open=None)
            silent_sources = {record.partition(":")[0] for record in silent}
            yield row._replace(kept_by=tuple(source for source in row.kept_by if source not in silent_sources))


def _keys_with_a_closing(store: Store) -> list[str]:
    pages = column_pages(store, EVENTS[LINKSET_UPDATED], ("cursor", "subject", "body"))
    # Events are canonical JSON, so they need not be parsed.
    return sorted({key for page in pages for _, key, body in page if b'"conflicts_closed":["' in body})


def _logged_steps(store: Store, publications: Publications, key: str) -> list[ConflictStep]:
    return [
        ConflictStep(publication, event.advisory_id, event.conflicts_opened, event.conflicts_closed)
        for publication, event in steps_of(store, publications, key)
    ]


def _spans(key: str, steps: list[ConflictStep]) -> Iterator[_OpenConflict]:
    opened: dict[str, PublicationRow] = {}
    for earlier, step in zip([*steps[:1], *steps], steps, strict=False):
        for reason in step.closed:
            since = opened.pop(reason, earlier.publication)
            yield _OpenConflict(key, step.advisory_id, reason, since, earlier.publication, step.publication)
        opened |= dict.fromkeys(step.opened, step.publication)


def _by_record(built: Built | None) -> dict[str, ScopedMember]:
    members = built.members if built else []
    return {record_key(member.observation.source, member.observation.advisory_id): member for member in members}


def _claims(built: Built | None, reason: str) -> list[Claim]:
    return [claim for claim in built.linkset.claims if claim.reason == reason] if built else []


def _parties(built: Built | None, reason: str) -> set[str]:
    """Returns the keys of the records that are the sides of a conflict."""
    claims = _claims(built, reason)
    # A reference conflict names only the member whose links differ. Any other member can close the conflict by citing
    # the same links, so all members count as parties.
    if claims and reason == "reference-disagree":
        return set(_by_record(built))
    return {record_key(claim.source, claim.advisory_id) for claim in claims}.intersection(_by_record(built))


def _resolution(
    store: Store, span: _OpenConflict, first: Built | None, before: Built | None, after: Built | None
) -> Resolution:
    claims, had, has = _claims(before, span.reason), _by_record(before), _by_record(after)
    parties = _parties(before, span.reason)
    still_current = View(store, span.closed.revision).current([record for record in parties if record not in has])
    moves = {
        record: _move(had[record], has[record], claims)
        if record in has
        else ("regrouped" if record in still_current else "removed")
        for record in parties
    }
    how = next((way for way in get_args(How) if way in moves.values()), None)
    movers = [record for record, move in moves.items() if move]
    if claims and not how and not _claims(after, span.reason):
        # A range conflict also closes when a record no longer names the disputed version.
        edited = [record for record in parties if has[record].observation_id != had[record].observation_id]
        newcomers = [record for record in has if record not in had]
        how, movers = ("bridged", newcomers) if newcomers else ("revised", edited) if edited else (None, [])
    changed_by = {record.partition(":")[0] for record in movers}
    began = _latest_date([member for record, member in _by_record(first).items() if record in parties])
    ended = _latest_date([has[record] for record in movers if record in has])
    return Resolution(
        linkset=span.advisory_id,
        reason=span.reason,
        how=how or "rules",
        changed_by=tuple(sorted(changed_by)),
        kept_by=tuple(sorted({claim.source for claim in claims} - changed_by)),
        values=tuple(sorted({claim.value for claim in claims})),
        opened_at=span.opened.at,
        closed_at=span.closed.at,
        days_open=_days(span.opened.at, span.closed.at),
        days_upstream=_days(began, ended) if began and ended and began < ended else None,
        run_id=span.closed.run_id,
    )


def _move(old: ScopedMember, new: ScopedMember, claims: list[Claim]) -> How | None:
    """Tells how a member changed its claim. Returns None if the claim is the same, whatever else was edited."""
    if old.active and not new.active:
        return "withdrawn"
    if new.in_other_linkset and not old.in_other_linkset:
        return "regrouped"
    return "revised" if _position(old, claims) != _position(new, claims) else None


def _position(member: ScopedMember, claims: list[Claim]) -> object:
    """Returns all that a member says about the matter in dispute."""
    reason, severities = claims[0].reason, member.specific.severities
    scorers = {claim.scorer for claim in claims}
    if reason == "severity-disagree":
        return {
            scorer: bands_of(severity for severity in severities if severity.scorer == scorer) for scorer in scorers
        }
    if reason == "cvss-disagree":
        systems = {cvss.system for claim in claims if (cvss := claim.cvss)}
        disputed = (severity for severity in severities if severity.system in systems and severity.scorer in scorers)
        return {(severity.scorer, severity.base_vector or severity.score) for severity in disputed}
    if reason == "reference-disagree":
        return set(map(normalized_reference, member.specific.references)) - {None}
    if reason == "package-disagree":
        return {entry.key for entry in member.specific.affected if entry.status == "affected"}
    if reason == "range-disagree":
        return _verdicts(member, {version for claim in claims if (version := claim.disputed_version)})
    return member.observation.status


def _verdicts(member: ScopedMember, disputed: set[DisputedVersion]) -> dict[DisputedVersion, Says]:
    return {
        version: AffectedVersions(scheme_of(key), entries).says(version.version).says
        for (key, release), entries in by_package(member.specific.affected).items()
        for version in disputed
        if version.release == release and any(_is_package(version.package, entry) for entry in entries)
    }


def _is_package(name: str, entry: Affected) -> bool:
    return name.lower() == (entry.purl or entry.package or entry.key or "").lower()


def _latest_date(members: list[ScopedMember]) -> str | None:
    return max(filter(None, (member.observation.modified_at for member in members)), default=None)


def _days(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() / 86400
