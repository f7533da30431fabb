"""Lists and deletes tenants."""

import re
import shutil
from contextlib import closing
from pathlib import Path

from concelier_pipeline.bus.spool import spool_root
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.model.shapes import Time, WritesEveryKey
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.opening import NotUpgradedError, list_tenants, open_store
from concelier_pipeline.store.protocol import Store, get_one, write_lease
from concelier_pipeline.store.sqlite.store import DamagedFileError, delete_files
from concelier_pipeline.store.state import STATE_KEY, TenantState, load_state
from concelier_pipeline.store.tables import DOCUMENTS, PUBLICATIONS, DocumentRow


class ListedTenant(WritesEveryKey, frozen=True):
    name: str
    records: int = 0
    linksets: int = 0
    # When the tenant's linksets last changed.
    published_at: Time = None
    # Why the tenant's store cannot be read.
    error: str | None = None


def listed_tenant(settings: Settings, name: str) -> ListedTenant:
    try:
        with open_store(settings, name) as store, store.snapshot():
            state = load_state(store)
            last = get_one(store, PUBLICATIONS, state.publications)
    except (StoreError, NotUpgradedError) as error:
        return ListedTenant(name, error=str(error))
    records = sum(source.records for source in state.sources.values())
    return ListedTenant(name, records, state.tally.get("linksets", 0), last.at if last else None)


def listed_tenants(settings: Settings) -> list[ListedTenant]:
    return [listed_tenant(settings, name) for name in list_tenants(settings)]


def delete_tenant(settings: Settings, name: str) -> None:
    """Deletes the tenant's files in the home, and then its store. The inbox holds people's own files, so it stays."""
    try:
        with _opened_for_deletion(settings, name) as store, write_lease(store, settings.lease_wait_seconds):
            # A run that waits for the lease still has the store open. This state keeps that run from writing into it.
            store.put(DOCUMENTS, [DocumentRow(STATE_KEY, canonical_json(TenantState(restoring=True)))])
            _delete_files_in_home(settings.home, name)
            store.drop()
    except DamagedFileError:
        _delete_files_in_home(settings.home, name)
        delete_files(settings.home, name)


def _opened_for_deletion(settings: Settings, name: str) -> closing[Store]:
    try:
        return open_store(settings, name, for_upkeep=True)
    except NotUpgradedError:
        return open_store(settings, name, create=True)


def _delete_files_in_home(home: Path, name: str) -> None:
    for folder in (spool_root(home), home / "feeds", home / "tables", home / "uploads"):
        if (folder / name).exists():
            shutil.rmtree(folder / name)
    for log in (home / "logs").glob("events-*"):
        if re.fullmatch(rf"events-{re.escape(name)}\.log(\.\d+)?", log.name):
            log.unlink()
