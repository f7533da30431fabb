"""Stores each change to a finding in one transaction with its event, so a kill neither loses nor repeats an event."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from concelier_pipeline.model.accepted_risk import NOW_EXPLOITED
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.event import FINDING_UPDATED, Event, with_event_id
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.model.vex import EXPIRED
from concelier_pipeline.model.watch import WatchedFinding, Why
from concelier_pipeline.queries.watches.findings import decode_finding
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.state import editing_state
from concelier_pipeline.store.tables import EVENTS, FINDINGS, WATCH_UPDATES, FindingRow
from concelier_pipeline.store.watch_log import updates_of_events

# Lists and texts are cut to these lengths, so that every event fits a broker's size limit.
_MOST_LISTED, _MOST_TEXT = 100, 4000


def record_changes(
    run: Run, stored: Sequence[FindingRow], fresh: Mapping[str, WatchedFinding], causes: Mapping[str, Why]
) -> Counter[str]:
    """Stores the differences between the stored and the fresh findings, and returns the number of events by change.

    `causes` says, for each part of a watch, why a finding there would open or close if no advisory had changed.
    """
    old = _renamed({row.key: row for row in stored}, fresh)
    at, rows, envelopes = now(), [], []
    for key in sorted(old.keys() | fresh.keys()):
        row, after, part = old.get(key), fresh.get(key), key.rpartition("\t")[0]
        before = decode_finding(row.body) if row else None
        finding_id = row.id if row else sha256_hex(f"{run.store.tenant}|{key}|{at}".encode())[:24]
        change = _change(before, after)
        if after and (after != before or not row or row.key != key):
            since = row.since if row and change in (None, "changed") else at
            rows.append(FindingRow(key, part, finding_id, since, canonical_json(after)))
        if change and (shown := after or before):
            envelopes.append(
                {
                    "watch": key.partition("\t")[0],
                    "finding_id": finding_id,
                    "change": change,
                    "why": _why(before, after, causes.get(part), at),
                    "finding": _brief(shown),
                    "previous": _brief(before) if before and change == "changed" else None,
                }
            )
    if (gone := [row.key for row in stored if row.key not in fresh]) or rows:
        _write(run, gone, rows, envelopes, at)
    return Counter(str(envelope["change"]) for envelope in envelopes)


def _renamed(stored: dict[str, FindingRow], fresh: Mapping[str, WatchedFinding]) -> dict[str, FindingRow]:
    """Moves stored findings to their new keys. A flaw's key changes when it gets a CVE, but the finding is the same."""
    gone = (row for key, row in stored.items() if key not in fresh)
    by_record = {(row.part, record): row.key for row in gone for record in decode_finding(row.body).records}
    for key in sorted(fresh.keys() - stored.keys()) if by_record else ():
        earlier = (by_record.get((key.rpartition("\t")[0], record), "") for record in fresh[key].records)
        if old_key := next(
            (candidate for candidate in earlier if candidate in stored and not is_cve(candidate.rpartition("\t")[2])),
            None,
        ):
            stored[key] = stored.pop(old_key)
    return stored


def _change(before: WatchedFinding | None, after: WatchedFinding | None) -> str | None:
    was, is_now = (finding if finding and not finding.suppressed_by else None for finding in (before, after))
    if was and is_now:
        return "changed" if was.gist != is_now.gist else None
    return "opened" if is_now else "closed" if was else None


def _why(before: WatchedFinding | None, after: WatchedFinding | None, cause: Why | None, at: str) -> Why:
    # Lost coverage explains only a finding that is gone.
    cause = None if cause == "coverage" and after else cause
    if not (before and after and after.advisory_id):
        return cause or (
            "coverage" if any(finding and not finding.advisory_id for finding in (before, after)) else "advisory"
        )
    if before.suppressed_by and after.reopened_because and not after.reopened_because.startswith(EXPIRED):
        return "kev" if after.reopened_because == NOW_EXPLOITED else "advisory"
    if "correction" in (before.suppressed_by, after.suppressed_by):
        return "correction"
    if "vex" in (before.suppressed_by, after.suppressed_by) or before.decisions != after.decisions:
        has_expired = before.expires_at and before.expires_at <= at
        return (
            "expiry" if has_expired else "vex" if "vex" in (before.suppressed_by, after.suppressed_by) else "decision"
        )
    return "kev" if before.known_exploited != after.known_exploited else cause or "advisory"


def _brief(finding: WatchedFinding) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(canonical_json(finding))
    for name in ("fixed_in", "records"):
        if (omitted := len(fields[name]) - _MOST_LISTED) > 0:
            fields |= {name: fields[name][:_MOST_LISTED], f"{name}_omitted": omitted}
    return {
        name: shortened(value, _MOST_TEXT - 1) if isinstance(value, str) else value for name, value in fields.items()
    }


def _write(run: Run, gone: Collection[str], rows: list[FindingRow], envelopes: list[dict[str, Any]], at: str) -> None:
    store, events = run.store, []
    with editing_state(store) as state:
        for cursor, envelope in enumerate(envelopes, state.finding_events + 1):
            envelope.update(event_type=FINDING_UPDATED, tenant_id=store.tenant, occurred_at=at)
            envelope["trace"] = {"sequence": cursor, "run_id": run.id}
            event_id, body = with_event_id(envelope, subject := envelope["finding_id"])
            events.append(
                Event(cursor, event_id, subject, envelope["watch"], envelope["finding"]["advisory_id"] or "", body)
            )
        state.finding_events += len(events)
        store.delete(FINDINGS, OneOf("key", gone))
        store.put(FINDINGS, rows)
        store.add(EVENTS[FINDING_UPDATED], events)
        store.add(WATCH_UPDATES, updates_of_events(events))
