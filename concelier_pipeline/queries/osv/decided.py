"""Applies a tenant's decisions to an OSV record.

A scanner evaluates the ranges itself, so it can follow a decision only if the served record already follows it.
"""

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
    """Returns the record as the decisions leave it: withdrawn, without the disputed packages, or unchanged.

    Nothing that another source says is ever added to the record.
    """
    against = [
        decision
        for decision in decisions
        if decision.prefer not in (None, own.source) and decision.reason != "reference-disagree"
    ]
    if not against:
        return record
    # Mirrors fetch a record again only when its date has changed, so the end of a decision changes the date too.
    times = [parse_time(record["modified"])]
    for decision in against:
        ends = {
            "reopened": row.created_at,
            "expired": decision.expires_at,
            "withdrawn": decision.withdrawal and decision.withdrawal.at,
        }
        times += [decision.at, str(ends.get(decision.state) or decision.at)]
    record = record | {"modified": max(times)}
    standing = [decision for decision in against if decision.state == "standing"]
    in_force = StandingDecisions(standing)
    if in_force.withdrawal:
        record.setdefault("withdrawn", in_force.withdrawal.at)
    record["affected"] = [entry for entry in record["affected"] if not _is_replaced(store, entry, own, in_force)]
    if standing:
        notes = [
            {"reason": decision.reason, "prefer": decision.prefer, "author": decision.author, "why": decision.why}
            for decision in standing
        ]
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
