"""Tells what a link or an unlink would change: which linksets join or split, and which verdicts change with them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal

from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.text import listed
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.tables import LinksetRow

_MOST_NAMED = 12


class LinksetMove(WritesEveryKey, frozen=True):
    """Describes how one linkset changes. A record is given as SOURCE:ID."""

    advisory_id: str
    change: Literal["created", "updated", "removed"]
    gains: tuple[str, ...]
    loses: tuple[str, ...]
    aliases_lost: Annotated[tuple[str, ...], shown("The ids that it loses besides those of the records that leave.")]
    conflicts_opened: tuple[str, ...]
    conflicts_closed: tuple[str, ...]

    @property
    def in_words(self) -> str:
        if self.change == "removed":
            return f"{self.advisory_id} ends as a linkset"
        parts = {
            "begins as a linkset, with" if self.change == "created" else "gains": self.gains,
            "loses": self.loses,
            "is no longer known as": self.aliases_lost,
            "gets the conflict": self.conflicts_opened,
            "no longer has the conflict": self.conflicts_closed,
        }
        changes = (f"{verb} {listed(names, _MOST_NAMED)}" for verb, names in parts.items() if names)
        return f"{self.advisory_id} {'; '.join(changes)}"


def linkset_moves(before: Mapping[str, LinksetRow], after: Mapping[str, LinksetRow | None]) -> Iterator[LinksetMove]:
    for key, row in after.items():
        old, new = (unpack_linkset(side.body) if side else None for side in (before.get(key), row))
        (had, had_aliases, had_conflicts), (has, has_aliases, has_conflicts) = _parts(old), _parts(new)
        leaving = {record.partition(":")[2] for record in had - has}
        lists = has - had, had - has, had_aliases - has_aliases - leaving, has_conflicts - had_conflicts
        if (latest := new or old) and (any(lists) or had_conflicts - has_conflicts):
            change: Literal["created", "updated", "removed"] = "removed" if not new else "updated" if old else "created"
            in_order = (tuple(sorted(names)) for names in (*lists, had_conflicts - has_conflicts))
            yield LinksetMove(latest.advisory_id, change, *in_order)


def _parts(linkset: Linkset | None) -> tuple[set[str], set[str], set[str]]:
    """Returns the linkset's records, its aliases, and the reasons of its conflicts."""
    if not linkset:
        return set(), set(), set()
    records = {record_key(member.source, member.advisory_id) for member in linkset.members}
    return records, set(linkset.aliases), {conflict.reason for conflict in linkset.conflicts}


def successors_in(moves: Sequence[LinksetMove]) -> dict[str, list[str]]:
    """Returns, by each linkset's id, the linksets that gain a record which it loses."""
    return {
        move.advisory_id: [other.advisory_id for other in moves if not set(move.loses).isdisjoint(other.gains)]
        for move in moves
    }


def exploitation_notices(before: Mapping[str, LinksetRow], moves: Sequence[LinksetMove]) -> Iterator[str]:
    """Yields a sentence for each flaw that is split from an exploited one. A gate may then let its findings pass."""
    exploited = {key for key, row in before.items() if tags.KNOWN_EXPLOITED in row.tags}
    leaving = {record for move in moves if fold(move.advisory_id) in exploited for record in move.loses}
    for move in moves:
        if fold(move.advisory_id) not in exploited and leaving.intersection(move.gains):
            yield f"The findings that move to {move.advisory_id} no longer count as known to be exploited."


def decision_notices(
    catalog: Catalog, before: Mapping[str, LinksetRow], after: Mapping[str, LinksetRow | None]
) -> Iterator[str]:
    """Yields a sentence for each decision that stops applying, or that applies again."""
    was, becomes = (
        {
            decision.id: decision
            for decisions in decisions_of(catalog, filter(None, rows.values())).values()
            for decision in decisions
            if decision.state == "standing"
        }
        for rows in (before, after)
    )
    for number in sorted(was.keys() ^ becomes.keys()):
        decision, fate = (was[number], "reopens") if number in was else (becomes[number], "applies again")
        yield f"Decision {number} on {decision.advisory_id} ({decision.reason}: {decision.in_words}) {fate}."
