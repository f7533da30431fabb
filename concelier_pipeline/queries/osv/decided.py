"""A record for a scanner that weighs ranges itself, and so can follow a decision only if the record does."""

from concelier_pipeline.formats.osv_output.entries import NotExpressibleError, entry_of, why_incomplete
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.identity.package import identify
from concelier_pipeline.packages.ranges.statements import by_package
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import LinksetRow


def decided(store: Store, record: Json, own: Observation, decisions: list[Decision], row: LinksetRow) -> Json:
    """It is withdrawn, or loses the disputed packages. Nothing of another source's is ever put into it."""
    against = [one for one in decisions if one.prefer not in (None, own.source) and one.reason != "reference-disagree"]
    if not against:
        return record
    # Mirrors fetch a record again only once its date has moved, so the end of a decision moves it too.
    times = [parse_time(record["modified"])]
    for one in against:
        ends = {
            "reopened": row.created_at,
            "expired": one.expires_at,
            "withdrawn": one.withdrawal and one.withdrawal.at,
        }
        times += [one.at, str(ends.get(one.state) or one.at)]
    record = record | {"modified": max(times)}
    standing = [decision for decision in against if decision.state == "standing"]
    in_force = StandingDecisions(standing)
    if in_force.withdrawal:
        record.setdefault("withdrawn", in_force.withdrawal.at)
    record["affected"] = [entry for entry in record["affected"] if not _is_replaced(store, entry, own, in_force)]
    if standing:
        notes = [{"reason": one.reason, "prefer": one.prefer, "author": one.author, "why": one.why} for one in standing]
        record["database_specific"] = record.get("database_specific", {}) | {"concelier_decisions": notes}
    return record


def _is_replaced(store: Store, entry: Json, own: Observation, in_force: StandingDecisions) -> bool:
    """Tells whether the entry is overruled, and the followed source's own record can stand in for it."""
    stated = entry.get("package", {})
    package = identify(stated.get("ecosystem"), stated.get("name"), stated.get("purl"))
    if not package or not in_force.overrules(own.source, own.advisory_id, package.purl or package.key, package.release):
        return False
    claims = in_force.followed_claims(package.purl or package.key, package.release)
    followed = load_observations(store, {claim.observation_id for claim in claims}).values()
    stand_ins = (by_package(record.everything().affected).get((package.key, package.release)) for record in followed)
    return any(entries and _is_complete(entries) for entries in stand_ins)


def _is_complete(entries: list[Affected]) -> bool:
    try:
        entry_of(entries)
    except NotExpressibleError:
        return False
    return not why_incomplete(entries) and all(entry.default_status != "unknown" for entry in entries)
