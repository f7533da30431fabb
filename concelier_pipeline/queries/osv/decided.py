"""Applies a tenant's decisions to an OSV record.

A scanner evaluates the ranges itself, so it can follow a decision only if the served record already follows it.
"""

from concelier_pipeline.formats.osv_output.clearing import without_versions
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.identity.package import identify
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.store.tables import LinksetRow


def decided(record: Json, own: Observation, decisions: list[Decision], row: LinksetRow) -> Json:
    """Returns the record as the decisions leave it: withdrawn, without the cleared versions, or unchanged.

    Nothing that another source says is ever added to the record.
    """
    against = [decision for decision in decisions if _is_against(decision, own)]
    if not against:
        return record
    # Mirrors fetch a record again only when its date has changed, so the end of a decision changes the date too. So
    # does a later decision on the same conflict, which may take some spans over.
    times, reasons = [parse_time(record["modified"])], {decision.reason for decision in against}
    for decision in (decision for decision in decisions if decision.reason in reasons):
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
    record["affected"] = list(filter(None, (_decided_entry(entry, own, in_force) for entry in record["affected"])))
    if standing:
        notes = [
            {"reason": decision.reason, "prefer": decision.prefer, "author": decision.author, "why": decision.why}
            for decision in standing
        ]
        record["database_specific"] = record.get("database_specific", {}) | {"concelier_decisions": notes}
    return record


def _is_against(decision: Decision, own: Observation) -> bool:
    is_followed = decision.prefer == own.source and decision.record in (None, own.advisory_id)
    return bool(decision.prefer) and not is_followed and decision.reason != "reference-disagree"


def _decided_entry(entry: Json, own: Observation, in_force: StandingDecisions) -> Json | None:
    stated = entry.get("package", {})
    package = identify(stated.get("ecosystem"), stated.get("name"), stated.get("purl"))
    cleared = in_force.cleared_of(own.source, own.advisory_id, package) if package else []
    return without_versions(entry, scheme_of(package.key), cleared) if package and cleared else entry
