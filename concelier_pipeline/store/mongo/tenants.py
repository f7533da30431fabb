"""Finds, creates and lists the tenants of a database."""

from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.store.mongo import indexes
from concelier_pipeline.store.mongo.client import database_at, explaining, require_transactions
from concelier_pipeline.store.mongo.layout import TENANT
from concelier_pipeline.store.mongo.sessions import TENANTS
from concelier_pipeline.store.mongo.store import FORMAT, MongoStore
from concelier_pipeline.store.protocol import FORMAT_VERSION, NewerFormatError, StoreAddress

# The URLs for which this process has already created the indexes.
_indexed: set[str] = set()


def connect(url: str, address: StoreAddress, create: bool) -> MongoStore:
    database = database_at(url)
    tenants, this_tenant = database[TENANTS], {TENANT: address.tenant}
    with explaining(database):
        found = tenants.find_one(this_tenant)
        require_transactions(database)
        preparing = create and not (found and url in _indexed)
        # The collections are shared, so a tenant of a newer format also bars a change to their indexes.
        newest = tenants.find_one(sort=[(FORMAT, -1)]) if preparing else found
        if newest and newest[FORMAT] > FORMAT_VERSION:
            raise NewerFormatError(f"the MongoDB database {database.name}", newest[FORMAT])
        if preparing:
            indexes.create_indexes(database)
            _indexed.add(url)
        if not found:
            if not create:
                raise NotFoundError(f"no tenant {address.tenant!r}")
            tenants.update_one(this_tenant, {"$setOnInsert": {FORMAT: FORMAT_VERSION, "turns": 0}}, upsert=True)
    return MongoStore(address, database, found[FORMAT] if found else FORMAT_VERSION)


def set_cache_ttl(url: str, seconds: int | None) -> None:
    database = database_at(url)
    with explaining(database):
        indexes.set_cache_ttl(database, seconds)


def list_tenants(url: str) -> list[str]:
    database = database_at(url)
    with explaining(database):
        return sorted(database[TENANTS].distinct(TENANT))
