"""Creates the indexes. All but the TTL index start with the tenant, so the collections can be sharded by tenant."""

from pymongo import TEXT, IndexModel
from pymongo.database import Database
from pymongo.errors import OperationFailure

from concelier_pipeline.store.mongo.client import Document
from concelier_pipeline.store.mongo.contract import layout_of
from concelier_pipeline.store.mongo.layout import TENANT
from concelier_pipeline.store.mongo.lease import LEASES
from concelier_pipeline.store.mongo.overflow import PARTS, PARTS_INDEXES
from concelier_pipeline.store.mongo.sessions import TENANTS
from concelier_pipeline.store.tables import CACHE, TABLES

_EXPIRY = {"createdAt": 1}
# The error code for a missing index. Another process that starts with the same settings may drop the TTL index first.
_INDEX_NOT_FOUND = 27


def create_indexes(database: Database[Document]) -> None:
    """Creates the missing collections and indexes, and leaves the existing ones alone."""
    wanted = {name: [IndexModel(TENANT, unique=True)] for name in (TENANTS, LEASES)}
    wanted[PARTS] = PARTS_INDEXES
    for table in TABLES:
        key, *others = layout_of(table).indexes.values()
        wanted[table.name] = [IndexModel(key, unique=True), *map(IndexModel, others)]
        if "words" in table.columns:
            # With no language, the text index neither stems words nor drops stop words.
            wanted[table.name].append(IndexModel([TENANT, ("words", TEXT)], default_language="none"))
    wanted[CACHE.name].append(IndexModel([TENANT, "advisoryId", "source"], unique=True))
    for name, indexes in wanted.items():
        database[name].create_indexes(indexes)


def set_cache_ttl(database: Database[Document], seconds: int | None) -> None:
    cache = database[CACHE.name]
    # The longest TTL that the server accepts is 68 years.
    seconds = seconds and min(seconds, 2**31 - 1)
    present = next((index for index in cache.list_indexes() if index["key"] == _EXPIRY), {})
    if present.get("expireAfterSeconds") == seconds:
        return
    # `collMod` would be quicker, but needs more than the `readWrite` role.
    if present:
        try:
            cache.drop_index(present["name"])
        except OperationFailure as error:
            if error.code != _INDEX_NOT_FOUND:
                raise
    if seconds:
        cache.create_index(list(_EXPIRY.items()), expireAfterSeconds=seconds)
