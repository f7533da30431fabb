"""Checks the settings for the servers that scale-out needs. Their URLs hold credentials, so no message repeats them."""

import os
from importlib.util import find_spec
from urllib.parse import quote

import sqlalchemy

from concelier_pipeline.bus.address import BrokerAddress, broker_address
from concelier_pipeline.model.errors import ConcelierError, MissingExtraError, UsageError
from concelier_pipeline.settings import Settings

# The instance's dagster.yaml names this variable instead of holding the URL, because Dagster shows the instance's
# settings in the UI and sends them to the workers.
_STORAGE_VARIABLE = "DAGSTER_POSTGRES_URL"
_ENCODING = "Percent-encode any @ / ? # or % in the credentials."


def require_scale_out(settings: Settings) -> None:
    if not settings.celery_url:
        raise UsageError("a worker needs celery_url (CONCELIER_CELERY_URL), the Redis server that hands out the work")
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise MissingExtraError("running on Celery", "celery")
    if not settings.store_url:
        raise UsageError(
            "Celery needs MongoDB as the store, since workers on other hosts cannot share SQLite files. "
            "Set store_url (CONCELIER_STORE_URL), or unset celery_url."
        )
    redis_address(settings)
    _postgres_url(settings)


def redis_address(settings: Settings) -> BrokerAddress:
    try:
        if (address := broker_address(settings.celery_url or "")).kind == "redis":
            return address
    except UsageError:
        pass
    raise UsageError(
        f"celery_url (CONCELIER_CELERY_URL) must be redis[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE]. {_ENCODING}"
    )


def redis_url(settings: Settings) -> str:
    """Returns `celery_url` in a form that Celery and the Redis client both read the same way."""
    address = redis_address(settings)
    login = f"{quote(address.user, safe='')}:{quote(address.password, safe='')}@" if address.password else ""
    # By default, Celery does not verify the server's certificate.
    verify = "?ssl_cert_reqs=required" if address.tls else ""
    return f"{address.scheme}://{login}{address.host}:{address.port}/{address.database}{verify}"


def _postgres_url(settings: Settings) -> sqlalchemy.URL:
    text = settings.postgres_url or ""
    try:
        url = sqlalchemy.make_url(text)
        # Refuse an unencoded `@` in a password: the rest of the password would be taken for the host, and be shown
        # in error messages.
        if url.drivername in ("postgres", "postgresql") and text.count("@") == (url.username is not None):
            return url.set(drivername="postgresql+psycopg2")
    except (sqlalchemy.exc.ArgumentError, ValueError):
        pass
    raise UsageError(
        "Celery needs postgres_url (CONCELIER_POSTGRES_URL), where all hosts keep Dagster's history, as "
        f"postgresql://[USER:PASSWORD@]HOST[:PORT]/DATABASE. {_ENCODING}"
    )


def reach_postgres(settings: Settings) -> None:
    """Checks that PostgreSQL answers, and puts its URL in the environment for Dagster, here and in child processes.

    Without this check, Dagster would retry an unreachable server for a while, and then fail with a traceback.
    """
    url = _postgres_url(settings)
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args={"connect_timeout": 15})
        engine.connect().close()
    except sqlalchemy.exc.DBAPIError as error:
        raise ConcelierError(f"PostgreSQL: {str(error.orig).strip().splitlines()[0]}") from None
    os.environ[_STORAGE_VARIABLE] = url.render_as_string(hide_password=False)
