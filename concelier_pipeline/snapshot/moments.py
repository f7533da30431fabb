"""Resolves a reader's `as_of`, which is either a time or the id of a run and then means the end of that run."""

from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import is_advisory_id
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.state import QUIET_RUN_PREFIX, QuietRun, load_document
from concelier_pipeline.store.tables import PUBLICATIONS, PublicationRow


class Moment(NamedTuple):
    at: str
    # The run's id, if the reader named the moment by a run.
    run_id: str | None
    # The publication that readers saw at that moment.
    publication: PublicationRow


def moment_of(store: Store, as_of: str) -> Moment:
    run_id = as_of.strip()
    if is_advisory_id(run_id):
        quiet = load_document(store, QUIET_RUN_PREFIX + run_id, QuietRun)
        for which in (OneOf("run_id", [run_id]), OneOf("number", [quiet.publication])):
            if by_run := store.find(PUBLICATIONS, which):
                last = max(by_run, key=lambda row: row.number)
                return Moment(max(last.at, quiet.at), run_id, last)
    try:
        at = parse_time(as_of)
    except ValueError:
        raise UsageError(
            f"{shortened(as_of)!r} is neither an ISO 8601 time nor the id of a run that published for this tenant"
        ) from None
    if found := store.find(PUBLICATIONS, Compare("at", "<=", at), order=["-at", "-number"], limit=1):
        return Moment(at, None, found[0])
    raise NotFoundError(f"nothing had been published by {at}")
