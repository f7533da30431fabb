"""Opens the store that the settings name."""

from contextlib import closing
from importlib.util import find_spec

from concelier_pipeline.model.errors import MissingExtraError, NotFoundError, NotReadyError, UsageError
from concelier_pipeline.model.files import make_home
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.migrations import is_upgrading, migrate
from concelier_pipeline.store.protocol import FORMAT_VERSION, Store, StoreAddress
from concelier_pipeline.store.sqlite.store import SqliteStore, tenants_in


class UnknownTenantError(NotFoundError):
    """Reports a missing tenant. The message names no other tenant, since it may be shown to a tenant's user."""

    def __init__(self, tenant: str) -> None:
        super().__init__(f"there is no tenant {tenant!r}; `concelier run --tenant {tenant}` makes one")


class NotUpgradedError(NotReadyError):
    def __init__(self, tenant: str) -> None:
        command = f"concelier run --tenant {tenant}"
        super().__init__(f"an earlier release wrote tenant {tenant!r}; `{command}` upgrades it, and loses nothing")


def _require_mongo(url: str) -> None:
    if not url.startswith(("mongodb://", "mongodb+srv://")):
        raise UsageError("the store URL must start with mongodb:// or mongodb+srv://")
    if not find_spec("pymongo"):
        raise MissingExtraError("a MongoDB store", "mongo")


def connect(address: StoreAddress, create: bool = False) -> Store:
    """Raises NotFoundError for a tenant that does not exist, unless asked to create it."""
    checked_slug(address.tenant, "tenant")
    if not address.url:
        return SqliteStore(address, create)
    _require_mongo(address.url)
    from concelier_pipeline.store.mongo import tenants

    return tenants.connect(address.url, address, create)


def open_store(settings: Settings, tenant: str, create: bool = False, for_upkeep: bool = False) -> closing[Store]:
    """Opens a tenant. `create` is for a run, or a first watch; it also migrates the tenant and sets the cache's TTL.

    A reader migrates nothing, because that would lock out the earlier release, which may still be the tenant's writer.
    A reader gets NotUpgradedError until a run has published. `for_upkeep` admits the commands that may be needed to
    make that run succeed, such as `take-back` and `dump`.
    """
    try:
        store = connect(StoreAddress(settings.home, settings.store_url, tenant), create)
    except NotFoundError as error:
        raise UnknownTenantError(tenant) from error
    try:
        if create:
            _prepare_for_writing(settings, store)
        elif store.format_version < FORMAT_VERSION or (not for_upkeep and is_upgrading(store)):
            raise NotUpgradedError(tenant)
    except BaseException:
        store.close()
        raise
    return closing(store)


def _prepare_for_writing(settings: Settings, store: Store) -> None:
    # The home is needed with MongoDB too, for logs, downloads and the spool.
    make_home(settings.home)
    migrate(store, settings.lease_wait_seconds)
    if settings.store_url:
        from concelier_pipeline.store.mongo import tenants

        tenants.set_cache_ttl(settings.store_url, settings.cache_ttl_seconds)


def list_tenants(settings: Settings) -> list[str]:
    if not settings.store_url:
        return tenants_in(settings.home)
    _require_mongo(settings.store_url)
    from concelier_pipeline.store.mongo import tenants

    return tenants.list_tenants(settings.store_url)
