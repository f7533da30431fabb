"""From settings to an open store."""

from contextlib import closing
from importlib.util import find_spec

from concelier_pipeline.model.errors import MissingExtraError, NotFoundError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import Settings
from concelier_pipeline.store import sqlite
from concelier_pipeline.store.protocol import Address, Store


class UnknownTenantError(NotFoundError):
    """Names no other tenant, since it may be shown to one."""

    def __init__(self, tenant: str) -> None:
        super().__init__(f"there is no tenant {tenant!r}; `concelier run` makes one")


def _require_mongo(url: str) -> None:
    if not url.startswith(("mongodb://", "mongodb+srv://")):
        raise UsageError("the store URL must start with mongodb:// or mongodb+srv://")
    if not find_spec("pymongo"):
        raise MissingExtraError("a MongoDB store", "mongo")


def connect(address: Address, create: bool = False) -> Store:
    """Raises NotFoundError for a tenant that does not exist, unless asked to create it."""
    checked_slug(address.tenant, "tenant")
    if not address.url:
        return sqlite.SqliteStore(address, create)
    _require_mongo(address.url)
    from concelier_pipeline.store.mongo import tenants

    return tenants.connect(address.url, address, create)


def open_store(settings: Settings, tenant: str, create: bool = False) -> closing[Store]:
    """Whoever may create a tenant also brings the cache's TTL index in line with the settings."""
    try:
        store = connect(Address(settings.home, settings.store_url, tenant), create)
    except NotFoundError as error:
        raise UnknownTenantError(tenant) from error
    if create and settings.store_url:
        from concelier_pipeline.store.mongo import tenants

        tenants.set_cache_ttl(settings.store_url, settings.cache_ttl_seconds)
    return closing(store)


def list_tenants(settings: Settings) -> list[str]:
    if not settings.store_url:
        return sqlite.list_tenants(settings.home)
    _require_mongo(settings.store_url)
    from concelier_pipeline.store.mongo import tenants

    return tenants.list_tenants(settings.store_url)
