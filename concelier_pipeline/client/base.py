"""Opens a tenant's store for each call of the Python API."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from pathlib import Path

from concelier_pipeline.client.values import as_time_text
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state


class TenantAccess:
    """Holds the tenant and the moment that the methods of `Advisories` work on."""

    def __init__(
        self, tenant: str | None = None, home: Path | str | None = None, as_of: str | date | None = None
    ) -> None:
        self.tenant = tenant if tenant is not None else os.environ.get("CONCELIER_TENANT") or DEFAULT_TENANT
        self.as_of = as_time_text(as_of)
        self._settings = load_settings(home)
        # Fail here on a wrong tenant or time, and not at the first query.
        with self._catalog():
            pass

    def __repr__(self) -> str:
        return f"Advisories(tenant={self.tenant!r}, home={str(self._settings.home)!r}, as_of={self.as_of!r})"

    @contextmanager
    def _catalog(self) -> Iterator[Catalog]:
        with open_store(self._settings, self.tenant) as store, store.snapshot():
            yield catalog_of(store, self.as_of)

    def _warn_if_behind(self, catalog: Catalog, of_linksets: bool = True) -> None:
        for notice in notices_about(catalog, load_state(catalog.store), of_linksets):
            warnings.warn(notice, stacklevel=4)

    @contextmanager
    def _present(self) -> Iterator[Store]:
        if self.as_of is not None:
            raise UsageError("this is known only for the present; use an `Advisories` without `as_of`")
        with self._catalog() as catalog:
            yield catalog.store

    def _store_to_write(self) -> AbstractContextManager[Store]:
        if self.as_of is not None:
            raise UsageError("the past cannot be changed; use an `Advisories` without `as_of`")
        return open_store(self._settings, self.tenant)
