"""Saves a curator's records as observations of the tenant's own source, and publishes them at once.

    with curating(store, settings) as curation:
        ...  # Check what the curator asked for against `curation.catalog`. No run can change it meanwhile.
        curation.save([record])

The records and their revisions are written in one transaction. The ordinary stages then publish them. So if the process
is killed, either nothing is stored, or the next run or the next save publishes the records.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from concelier_pipeline.bus.signing import refuse_without_required_key
from concelier_pipeline.formats.reader import derive
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.curation import OWN_SOURCE, Curated
from concelier_pipeline.model.errors import BusyError, NotReadyError
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.progress import notify
from concelier_pipeline.model.reading import Record
from concelier_pipeline.model.times import now
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.proposed import ProposedView
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.build import needs_everything
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.choose.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.observe.read.rows import Arrived, observation_row
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import Compare, NoneOf, Store, write_lease
from concelier_pipeline.store.state import editing_state, load_state
from concelier_pipeline.store.tables import OBSERVATIONS, REVISIONS, UPSTREAM, LinksetRow, ObservationRow, UpstreamRow

# A person is waiting for the answer, so a save waits for a run only briefly.
MOST_WAIT_SECONDS = 10


def new_record_id() -> str:
    return f"LOCAL-{secrets.token_hex(6).upper()}"


def rows_after(catalog: Catalog, records: Sequence[Curated]) -> dict[str, LinksetRow | None]:
    """Returns the linksets that saving the records would give, as `effects_of_rows` takes them. It stores nothing."""
    return view_after(catalog, records).changed_rows()


def view_after(catalog: Catalog, records: Sequence[Curated]) -> ProposedView:
    return ProposedView(catalog, [_observation_row(catalog.store, record, "") for record in records])


def _observation_row(store: Store, record: Curated, run_id: str) -> ObservationRow:
    upstream = canonical_json(record)
    arrived = Arrived(record.at, OWN_SOURCE, record.author, run_id)
    return observation_row(store.tenant, Record(upstream, derive(upstream, OWN_SOURCE)), arrived)


class Curation:
    """Holds a tenant whose lease is taken, and all of whose observations are published."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.catalog = catalog_of(run.store)

    def save(self, records: Sequence[Curated]) -> None:
        """Makes each record the current copy under its id, and publishes. `catalog` then shows the result."""
        run, store = self._run, self._run.store
        rows = {record_key(OWN_SOURCE, record.record_id): _observation_row(store, record, run.id) for record in records}
        upstream = zip(rows.values(), map(canonical_json, records), strict=True)
        with editing_state(store) as state:
            store.add(UPSTREAM, [UpstreamRow(row.id, compress(text)) for row, text in upstream])
            store.add(OBSERVATIONS, rows.values())
            # The records get no carrier, so no feed or snapshot can remove them.
            last, stamp = last_revisions(store, rows), Stamp(now(), run.id)
            revisions = [Revision(key, row.id, OWN_SOURCE, last.get(key)) for key, row in rows.items()]
            append(store, state, draft(store, run.settings, revisions, stamp), Observed())
            state.sources[OWN_SOURCE].last_arrival = stamp.at
        _publish(run)
        self.catalog = catalog_of(store)


@contextmanager
def curating(store: Store, settings: Settings) -> Iterator[Curation]:
    """Takes the tenant's lease. Raises NotReadyError, and stores nothing, if a run is under way or is unfinished."""
    refuse_without_required_key(settings)
    with ExitStack() as held:
        try:
            held.enter_context(write_lease(store, min(settings.lease_wait_seconds, MOST_WAIT_SECONDS)))
        except BusyError:
            raise NotReadyError(
                f"tenant {store.tenant!r} is busy with a run. Nothing was saved; try again after the run."
            ) from None
        _require_published_sources(store)
        run = Run(store, _for_one_publication(store, settings), f"curation-{secrets.token_hex(8)}")
        state = load_state(store)
        # An earlier save may have been killed before it published, or before it released its events.
        if state.published_through < state.revisions:
            _publish(run)
        elif state.released.get(OBSERVATION_UPDATED, 0) < state.published_through:
            _release(run)
        yield Curation(run)


def _require_published_sources(store: Store) -> None:
    """Refuses a tenant that has more to publish than curators' records. The curator cannot have seen the rest."""
    state, tenant = load_state(store), store.tenant
    require_restored(store, state)
    if state.backfill_at:
        raise NotReadyError(
            f"the backfill of tenant {tenant!r} has not reached the present, and a record of today would end it. "
            "Nothing was saved; finish it with `concelier backfill`."
        )
    unpublished = Compare("cursor", ">", state.published_through)
    has_input = store.select(REVISIONS, ["cursor"], unpublished, NoneOf("feed", [OWN_SOURCE]), limit=1)
    is_outdated = state.reader_version != READER_VERSION or needs_everything(state, state.linked_policy)
    is_building = (state.building or state.published_build != state.build) and not store.count(REVISIONS, unpublished)
    if has_input or is_outdated or is_building or state.failing or (state.intake and state.intake.sealed):
        raise NotReadyError(
            f"tenant {tenant!r} is busy: a run has changes that are not published yet. Nothing was saved; "
            f"try again after the run. If it was stopped, `concelier run --tenant {tenant}` finishes it."
        )


def _for_one_publication(store: Store, settings: Settings) -> Settings:
    """Returns settings that start no worker processes, and that keep the policy of the published linksets.

    A changed policy rebuilds every linkset, which is a run's job. Besides, a server's settings may be older than those
    of the last run.
    """
    policy = load_state(store).linked_policy
    kept = replace(
        settings.of_tenant(store.tenant), ranks=policy.ranks, confidence=policy.confidence, covers=policy.covers
    )
    return replace(settings, workers=1, tenants=settings.tenants | {store.tenant: kept})


def _publish(run: Run) -> None:
    link_and_publish(run)
    _release(run)


def _release(run: Run) -> None:
    update_findings(run)
    if notice := emit(run).notice:
        notify(notice)
