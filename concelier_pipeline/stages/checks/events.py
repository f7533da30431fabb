"""Checks that every revision has its event, and that events fit their JSON Schema."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

import jsonschema_rs
import msgspec

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event, has_its_own_id
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.model.text import shortened
from concelier_pipeline.stages.checks.scope import Outcome, Scope
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.tables import EVENTS, REVISIONS


def check_events(run: Run, scope: Scope) -> Iterator[Outcome]:
    since = 0 if scope.everything else scope.passed
    batches: list[Sequence[int]] = [*cursor_spans(since, scope.state.revisions), scope.recheck(since)]
    return in_parallel(run, partial(named_event_faults, OBSERVATION_UPDATED), batches)


def named_event_faults(event_type: str, store: Store, cursors: Sequence[int]) -> Outcome:
    faults = event_faults(event_type, store, cursors)
    return len(cursors), {f"{event_type} {cursor}": fault for cursor, fault in faults.items()}


def event_faults(event_type: str, store: Store, cursors: Sequence[int]) -> dict[int, str]:
    events = get(store, EVENTS[event_type], cursors)
    revisions = None
    if event_type == OBSERVATION_UPDATED:
        revisions = {
            r[0]: r[1:]
            for r in store.select(REVISIONS, ("cursor", "record", "observation_id"), OneOf("cursor", cursors))
        }
    faults = {}
    for cursor in cursors:
        event = events.get(cursor)
        record, observation_id = revisions.get(cursor, ("no record", None)) if revisions is not None else ("", None)
        if event is None:
            faults[cursor] = f"the event is missing ({record})" if record else "the event is missing"
        elif revisions is not None and observation_id != event.subject:
            faults[cursor] = f"the event is about {event.advisory_id}, but its revision is about {record}"
        elif fault := _envelope_fault(event_type, event):
            faults[cursor] = f"{event.advisory_id}: {fault}"
    return faults


@cache
def _validator(event_type: str) -> "jsonschema_rs.Validator":
    return jsonschema_rs.validator_for(schema_of(event_type), validate_formats=True)


def _envelope_fault(event_type: str, event: Event) -> str | None:
    try:
        envelope = msgspec.json.decode(event.body)
        _validator(event_type).validate(envelope)
    except jsonschema_rs.ValidationError as error:
        return f"it does not fit the schema: {shortened(error.message, 200)}"
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return f"it is no JSON: {error}"
    return None if has_its_own_id(event) else "its id is not that of its content"
