"""From settings to an open store."""

from contextlib import closing

from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import Settings
from concelier_pipeline.store import sqlite
from concelier_pipeline.store.protocol import Address, Store


class UnknownTenantError(NotFoundError):
    """Names no other tenant, since it may be shown to one."""

    def __init__(self, tenant: str) -> None:
        super().__init__(f"there is no tenant {tenant!r}; `concelier run` makes one")


def connect(address: Address, create: bool = False) -> Store:
    """Raises NotFoundError for a tenant that does not exist, unless asked to create it."""
    checked_slug(address.tenant, "tenant")
    if address.url:
        raise UsageError("the store URL must start with mongodb:// or mongodb+srv://")
    return sqlite.SqliteStore(address, create)


def open_store(settings: Settings, tenant: str, create: bool = False) -> closing[Store]:
    try:
        return closing(connect(Address(settings.home, settings.store_url, tenant), create))
    except NotFoundError as error:
        raise UnknownTenantError(tenant) from error


def list_tenants(settings: Settings) -> list[str]:
    return sqlite.list_tenants(settings.home)
