"""A record for a scanner that weighs ranges itself, and so can follow a decision only if the record does."""

from concelier_pipeline.formats.fields import Json
from concelier_pipeline.formats.osv_entries import NotExpressibleError, entry_of
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.identity import identify
from concelier_pipeline.packages.statements import by_package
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
    standing = [one for one in against if one.state == "standing"]
    for one in standing:
        if one.reason == "status-disagree" and "active" not in {claim.value for claim in one.followed}:
            record.setdefault("withdrawn", one.at)
        elif one.reason == "range-disagree" and one.was_made_on(own.source, own.advisory_id):
            settled = _settled_packages(store, one)
            record["affected"] = [entry for entry in record["affected"] if _package(entry) not in settled]
    if standing:
        notes = [{"reason": one.reason, "prefer": one.prefer, "author": one.author, "why": one.why} for one in standing]
        record["database_specific"] = record.get("database_specific", {}) | {"concelier_decisions": notes}
    return record


def _package(entry: Json) -> tuple[str, str] | None:
    stated = entry.get("package", {})
    package = identify(stated.get("ecosystem"), stated.get("name"), stated.get("purl"))
    return (package.key, package.release) if package else None


def _settled_packages(store: Store, decision: Decision) -> set[tuple[str, str]]:
    """Those in dispute, for which the followed source's own record can stand in."""
    disputed = {version.package for claim in decision.claims if (version := claim.disputed_version)}
    followed = load_observations(store, {claim.observation_id for claim in decision.followed}).values()
    return {
        package
        for record in followed
        for package, entries in by_package(record.everything().affected).items()
        if any(entry.purl in disputed for entry in entries) and _is_complete(entries)
    }


def _is_complete(entries: list[Affected]) -> bool:
    try:
        entry_of(entries)
    except NotExpressibleError:
        return False
    return all(one.default_status != "unknown" for one in entries)
