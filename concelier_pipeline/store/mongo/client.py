"""Connects to the server, and explains errors without repeating the URL, which may hold a password."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError
from pymongo import MongoClient, ReadPreference, WriteConcern
from pymongo.database import Database
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from concelier_pipeline.model.errors import StoreError, UsageError
from concelier_pipeline.model.text import shortened

Document = dict[str, Any]

DEFAULT_DATABASE = "concelier"
# A manual edit may leave a date that Python cannot represent. With these options, such a date is still read.
CODEC: CodecOptions[Document] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
# An event that a broker has seen must not be undone by a power cut or a failover.
DURABLE = WriteConcern("majority", j=True)

_SERVER_WAIT_MS = 15_000
_ONE_NODE = (
    "To make it a one-node replica set, start mongod with `--replSet rs0` (in mongod.conf, "
    "`replication.replSetName: rs0`), then run `rs.initiate()` once in mongosh. Its data stays."
)

_databases: dict[tuple[int, str], Database[Document]] = {}
_opening = threading.Lock()


def database_at(url: str) -> Database[Document]:
    """Returns the database at this URL. A client costs threads and handshakes, so each process keeps one per URL."""
    key = os.getpid(), url
    with _opening:
        if key not in _databases:
            _databases[key] = _open(url)
        return _databases[key]


def _open(url: str) -> Database[Document]:
    defaults: Document = {"appName": "concelier", "serverSelectionTimeoutMS": _SERVER_WAIT_MS}
    options = {name: value for name, value in defaults.items() if f"{name.lower()}=" not in url.lower()}
    try:
        # For an option that it cannot use, even `tls`, the driver only gives a warning, which quotes the option.
        with warnings.catch_warnings():
            warnings.filterwarnings("error", category=UserWarning, message="(?!You appear to be connected)")
            client: MongoClient[Document] = MongoClient(url, connect=False, **options)
        database = client.get_default_database(
            DEFAULT_DATABASE, CODEC, ReadPreference.PRIMARY, DURABLE, ReadConcern("majority")
        )
        # If a password has an unescaped `/`, the driver takes the rest of the password for the database's name.
        if "@" not in database.name:
            return database
    except (PyMongoError, ValueError, OSError, UserWarning):
        pass
    raise UsageError(
        "the store URL is not one that MongoDB can use. Check its host, its options and any file that they name, "
        "and percent-encode every `@`, `:`, `/`, `?` and `%` in the user name and password"
    )


def _server_types(database: Database[Document]) -> set[str]:
    return {server.server_type_name for server in database.client.topology_description.server_descriptions().values()}


def require_transactions(database: Database[Document]) -> None:
    """Raises StoreError if the server is a standalone one. Call it only after the server has answered."""
    if "Standalone" in _server_types(database):
        raise StoreError(f"this MongoDB server is a standalone one, which has no transactions. {_ONE_NODE}")


@contextmanager
def explaining(database: Database[Document]) -> Iterator[None]:
    try:
        yield
    except (PyMongoError, BSONError) as error:
        # The driver's message goes on to describe every server that it knows, so that part is cut off.
        cause = str(error).partition(" (configured timeouts")[0].partition(", Timeout:")[0]
        if isinstance(error, OperationFailure):
            cause = shortened(cause.partition(", full error:")[0], 300)
        elif isinstance(error, ConnectionFailure):
            if _server_types(database) <= {"RSGhost"}:
                raise StoreError(f"the MongoDB server is in no replica set, or not the URL's. {_ONE_NODE}") from None
            cause = f"no answer from the server ({shortened(cause, 300)})"
        raise StoreError(
            f"MongoDB: {cause.rstrip('.')}. What was stored before is intact; mend the cause and run again."
        ) from None
