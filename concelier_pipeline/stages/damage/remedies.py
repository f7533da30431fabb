"""Says, for each table, what replaces a damaged row. A replay stores the replacement, and a dump writes it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.queries.watches.progress import COUNTER_KEY, PROGRESS_KEY
from concelier_pipeline.stages.damage import derived_rows
from concelier_pipeline.stages.link.coverage import COUNTS_KEY
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store import tables
from concelier_pipeline.store.packing import LOST, compress
from concelier_pipeline.store.protocol import Compare, Inspected, OneOf, Table
from concelier_pipeline.store.state import STATE_KEY
from concelier_pipeline.store.tables import DecisionRow


class Remedy(NamedTuple):
    rows: Sequence[Any] = ()
    # A message on what could not be derived, and what a person can do about it. None if nothing is lost.
    loss: str | None = None


Remedying = Callable[[Run, Inspected], Remedy]


def _derived(derive: Callable[[Run, Inspected], Sequence[Any]], loss_if_none: str | None = None) -> Remedying:
    return lambda run, found: Remedy(rows := derive(run, found), None if rows else loss_if_none)


def _dropped(loss: str | None = None) -> Remedying:
    """Returns a remedy that drops the row. Pass no `loss` if the rest of the replay writes the row again."""
    return lambda run, found: Remedy((), loss)


def _problem(run: Run, found: Inspected) -> Remedy:
    """Keeps a damaged problem. If its status is damaged, it counts as open and as concerning the whole of its feed."""
    row = replace(found.row, data=compress(b"")) if "data" in found.damaged else found.row
    if "open" in found.damaged:
        row = replace(row, open=tables.OPEN, kind="rejected", blocks_removals=1, records="", clues="{}")
    return Remedy([row], "the note of this unread input is incomplete. Read its file again, or dismiss it")


def _decision(run: Run, found: Inspected) -> Remedy:
    """Drops a damaged decision. A damaged withdrawal is written again, or its decision would come back into force."""
    row = found.row
    if row.withdraws and not _is_decision(row.body):
        at = derived_rows.time_or_now(row.at)
        body = canonical_json(Withdrawal(at, "concelier", "The entry of this withdrawal was damaged."))
        withdrawn = run.store.select(tables.DECISIONS, ["linkset"], OneOf("number", [row.withdraws]))
        rows = [DecisionRow(row.number, linkset, at, row.withdraws, body) for (linkset,) in withdrawn]
        return Remedy(rows, "the details of this withdrawal are lost. Check the flaw's decisions")
    return Remedy((), "this entry in the log of decisions is lost. Check the flaw's decisions")


def _is_decision(body: bytes) -> bool:
    try:
        return bool(msgspec.json.decode(body, type=Decision))
    except ValueError:
        return False


def _watch(run: Run, found: Inspected) -> Remedy:
    row = replace(found.row, sbom=LOST)
    row = replace(row, removed=0, version=0, product="") if "removed" in found.damaged else row
    return Remedy([row], f"this watch is damaged. `concelier watch add {row.name} FILE` replaces it")


def _watch_entry(run: Run, found: Inspected) -> Remedy:
    """Keeps a damaged entry in its place, without its SBOM.

    Otherwise the previous entry's SBOM would be mistaken for this entry's SBOM.
    """
    row = replace(found.row, data=compress(b""))
    if found.damaged != {"data"}:
        if not re.fullmatch(r"[^\t]+\t[0-9]{9}", row.key):
            return Remedy((), "this entry in a watch's history is lost")
        at, summary = derived_rows.time_or_now(row.at), "This entry was damaged."
        row = tables.WatchLogRow(row.key, at, "", "changed", summary, row.number, "", data=row.data)
    return Remedy([row], "this entry in a watch's history is damaged, and any SBOM that it held is lost")


def _vex_document(run: Run, found: Inspected) -> Remedy:
    row = replace(found.row, data=LOST)
    later = OneOf("watch", [row.watch]), Compare("number", ">", row.number)
    if (row.name,) in run.store.select(tables.JUDGMENT_LOG, ["name"], *later):
        return Remedy((), "this earlier version of a VEX document is lost")
    if row.judgment:
        return Remedy([row], f"this judgment is damaged. `concelier judgments withdraw {row.judgment}` withdraws it")
    return Remedy([row], f"this VEX document is damaged. `concelier watch vex {row.watch} FILE` replaces it")


def _document(run: Run, found: Inspected) -> Remedy:
    is_derived = found.row.key in (STATE_KEY, PROGRESS_KEY, COUNTS_KEY, COUNTER_KEY)
    return Remedy((), None if is_derived else "this note of progress is lost. If it names a feed, read that feed again")


# Each table comes after the tables that its rows are derived from.
REMEDIES: dict[Table[Any], Remedying] = {
    tables.UPSTREAM: _dropped("this upstream record is damaged. Read its source again"),
    tables.OBSERVATIONS: _derived(derived_rows.observation),
    tables.REVISIONS: _derived(derived_rows.revision),
    tables.EVENTS[OBSERVATION_UPDATED]: _derived(derived_rows.observation_event),
    tables.SIGNATURES: _derived(derived_rows.signature, "this signature is lost, since its key is no longer set"),
    tables.CARRIERS: _derived(derived_rows.carrier),
    tables.REPOSITORY_FILES: _dropped("a commit that deletes this file will no longer remove its record"),
    tables.PUBLICATIONS: _derived(derived_rows.last_publication, "`--as-of` can no longer show this moment"),
    tables.EVENTS[LINKSET_UPDATED]: _derived(derived_rows.linkset_event_row, "this event is lost"),
    tables.LINKSETS: _derived(derived_rows.linkset),
    tables.CACHE: _derived(derived_rows.cache_entries),
    tables.LINK_QUEUE: _dropped(),
    tables.STAGED: _dropped(),
    tables.ARRIVALS: _dropped("a killed run had read this copy. Read its input again"),
    tables.PROBLEMS: _problem,
    tables.SKIPPED: _dropped("the name of this skipped file is lost"),
    tables.EPSS: _dropped("these EPSS scores are lost, until the next day's scores are read"),
    tables.DECISIONS: _decision,
    tables.WATCHES: _watch,
    tables.WATCH_LOG: _watch_entry,
    tables.WATCH_UPDATES: _dropped("a watch's history no longer shows this part of a run"),
    tables.JUDGMENT_LOG: _vex_document,
    tables.INVENTORIES: _dropped(),
    tables.MATCHED_WATCHES: _dropped(),
    tables.WATCHED_PACKAGES: _dropped(),
    tables.FINDINGS: _dropped(),
    tables.EVENTS[FINDING_UPDATED]: _dropped("this event is lost"),
    tables.DOCUMENTS: _document,
}
