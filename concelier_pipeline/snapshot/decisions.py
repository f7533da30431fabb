"""A tenant's decisions as they stand at a catalog's moment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from concelier_pipeline.linking.decisions import state_of
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Claim, Conflict
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, OneOf
from concelier_pipeline.store.tables import DECISIONS, DecisionRow, LinksetRow


class _MemberId(WritesEveryKey, frozen=True):
    advisory_id: str
    bundle: bool


class Disputes(WritesEveryKey, frozen=True):
    """The fields of a linkset that decisions are about."""

    members: tuple[_MemberId, ...]
    conflicts: tuple[Conflict, ...]
    claims: tuple[Claim, ...]


_decode_disputes = msgspec.json.Decoder(Disputes).decode
_decode_decision = msgspec.json.Decoder(Decision).decode
_decode_withdrawal = msgspec.json.Decoder(Withdrawal).decode


def disputes_of(row: LinksetRow) -> Disputes:
    return unpack(_decode_disputes, row.body)


def time_of(catalog: Catalog) -> str:
    return catalog.moment.at if catalog.moment else now()


def _logged(catalog: Catalog, *where: OneOf) -> dict[str, list[Decision]]:
    """By the key that they were made under, oldest first. Their state is not yet worked out."""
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
    """By key, oldest first, for those that have any. They follow a flaw when it gets a CVE, and so another key."""
    if not has_decisions(catalog):
        return {}
    disputes = {row.key: disputes_of(row) for row in rows}
    keys = {
        key: {key, *(fold(m.advisory_id) for m in one.members if not (m.bundle or is_cve(m.advisory_id)))}
        for key, one in disputes.items()
    }
    logged = _logged(catalog, OneOf("linkset", set().union(*keys.values())))
    at, found = time_of(catalog), {}
    for key, names in keys.items():
        if own := sorted((one for name in names for one in logged.get(name, ())), key=lambda one: one.id):
            found[key] = [replace(one, state=state_of(one, disputes[key].claims, at)) for one in own]
    return found


def standing(decisions: Iterable[Decision]) -> dict[str, Decision]:
    """By reason. If two linksets with decisions of their own have joined, the later one counts."""
    return {one.reason: one for one in decisions if one.state == "standing"}


def decided_linksets(catalog: Catalog) -> Iterator[tuple[LinksetRow | None, list[Decision]]]:
    """Every decision, with its linkset, or with None where that is gone."""
    logged = _logged(catalog)
    seen: set[int] = set()
    for names in batched(sorted(logged), PAGE_SIZE):
        rows = catalog.rows(names)
        moved = {key for name in names if name not in rows for key, _ in catalog.leads_to(name)}
        rows |= catalog.rows(moved)
        for key, decisions in sorted(decisions_of(catalog, rows.values()).items()):
            if fresh := [one for one in decisions if one.id not in seen]:
                seen.update(one.id for one in fresh)
                yield rows[key], fresh
    at = time_of(catalog)
    if orphans := [one for decisions in logged.values() for one in decisions if one.id not in seen]:
        yield None, [replace(one, state=state_of(one, (), at)) for one in orphans]


def all_decisions(catalog: Catalog) -> list[tuple[str, Decision]]:
    """Oldest first, each with the id that its linkset has now."""
    found = [((row or one).advisory_id, one) for row, decisions in decided_linksets(catalog) for one in decisions]
    return sorted(found, key=lambda pair: pair[1].id)


def log_version(catalog: Catalog) -> tuple[int, int]:
    """For one set of linksets, it changes whenever a decision is made, is withdrawn or expires."""
    at, decisions = time_of(catalog), [one for logged in _logged(catalog).values() for one in logged]
    entries = len(decisions) + sum(bool(one.withdrawal) for one in decisions)
    return entries, sum(bool(one.expires_at and one.expires_at <= at) for one in decisions)
