"""Reads a tenant's decisions with their states at a catalog's moment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from concelier_pipeline.linking.decisions import DisputedFacts, state_of, with_states
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.disputes import disputes_of, facts_of
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, OneOf
from concelier_pipeline.store.tables import DECISIONS, DecisionRow, LinksetRow

_decode_decision = msgspec.json.Decoder(Decision).decode
_decode_withdrawal = msgspec.json.Decoder(Withdrawal).decode


def time_of(catalog: Catalog) -> str:
    return catalog.moment.at if catalog.moment else now()


def _logged_decisions(catalog: Catalog, *where: OneOf) -> dict[str, list[Decision]]:
    """Returns the decisions by the linkset key that they were made under, oldest first, without working out states."""
    until = [Compare("at", "<=", catalog.moment.at)] if catalog.moment else []
    log: list[DecisionRow] = sorted(catalog.store.find(DECISIONS, *where, *until), key=lambda row: row.number)
    withdrawals = {row.withdraws: _decode_withdrawal(row.body) for row in log if row.withdraws}
    by_key = defaultdict(list)
    for row in log:
        if not row.withdraws:
            by_key[row.linkset].append(replace(_decode_decision(row.body), withdrawal=withdrawals.get(row.number)))
    return by_key


def has_decisions(catalog: Catalog) -> bool:
    return bool(catalog.store.select(DECISIONS, ["number"], limit=1))


def decisions_of(catalog: Catalog, rows: Iterable[LinksetRow]) -> dict[str, list[Decision]]:
    """Returns the decisions by linkset key, oldest first, for the linksets that have decisions.

    Decisions follow a flaw when the flaw gets a CVE, and so another key.
    """
    if not has_decisions(catalog):
        return {}
    by_key = {row.key: row for row in rows}
    disputes = {key: disputes_of(row) for key, row in by_key.items()}
    keys = {
        key: {
            key,
            *(
                fold(member.advisory_id)
                for member in linkset.members
                if not (member.bundle or is_cve(member.advisory_id))
            ),
        }
        for key, linkset in disputes.items()
    }
    logged = _logged_decisions(catalog, OneOf("linkset", set().union(*keys.values())))
    at, found = time_of(catalog), {}
    for key, names in keys.items():
        if own := sorted(
            (decision for name in names for decision in logged.get(name, ())), key=lambda decision: decision.id
        ):
            facts = facts_of(by_key[key], disputes[key], {decision.reason for decision in own})
            found[key] = with_states(own, facts, at)
    return found


def decided_linksets(catalog: Catalog) -> Iterator[tuple[LinksetRow | None, list[Decision]]]:
    """Yields each linkset that has decisions, with its decisions. Decisions whose linkset is gone come with None."""
    logged = _logged_decisions(catalog)
    seen: set[int] = set()
    for names in batched(sorted(logged), PAGE_SIZE):
        rows = catalog.rows(names)
        moved = {key for name in names if name not in rows for key, _ in catalog.leads_to(name)}
        rows |= catalog.rows(moved)
        for key, decisions in sorted(decisions_of(catalog, rows.values()).items()):
            if fresh := [decision for decision in decisions if decision.id not in seen]:
                seen.update(decision.id for decision in fresh)
                yield rows[key], fresh
    at = time_of(catalog)
    if orphans := [decision for decisions in logged.values() for decision in decisions if decision.id not in seen]:
        yield None, [replace(decision, state=state_of(decision, DisputedFacts(), at)) for decision in orphans]


def all_decisions(catalog: Catalog) -> list[tuple[str, Decision]]:
    """Returns all decisions, oldest first, each with the id that its linkset has now."""
    found = [
        ((row or decision).advisory_id, decision)
        for row, decisions in decided_linksets(catalog)
        for decision in decisions
    ]
    return sorted(found, key=lambda pair: pair[1].id)


def log_version(catalog: Catalog) -> tuple[int, int]:
    """Returns a version of the decision log.

    As long as the linksets stay the same, the version changes whenever a decision is made, is withdrawn or expires.
    """
    at, decisions = (
        time_of(catalog),
        [decision for logged in _logged_decisions(catalog).values() for decision in logged],
    )
    entries = len(decisions) + sum(bool(decision.withdrawal) for decision in decisions)
    return entries, sum(bool(decision.expires_at and decision.expires_at <= at) for decision in decisions)
