"""Loads the settings from `concelier.toml` in the home folder, and then from the environment, which overrides it."""

import os
import re
import tomllib
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.destination import Destination, DestinationUrl
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import atomic_write, edit_lock, make_home
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.policy import Confidence, Policy, Rank

DEFAULT_TENANT = "default"
SETTINGS_FILE = "concelier.toml"
_LONGEST_LIST_ON_ONE_LINE = 100

SETTING_OF_VARIABLE = {
    "CONCELIER_STORE_URL": "store_url",
    "CONCELIER_CELERY_URL": "celery_url",
    "CONCELIER_POSTGRES_URL": "postgres_url",
    "CONCELIER_BUS_URL": "bus_url",
    "CONCELIER_SIGNING_KEY": "signing_key",
    "CONCELIER_CACHE_TTL_SECONDS": "cache_ttl_seconds",
    "CONCELIER_WORKERS": "workers",
    "NVD_API_KEY": "nvd_api_key",
}

Positive = Annotated[float, Meta(gt=0)]


def _means(description: str) -> Meta:
    """Describes a setting. `make reference` copies the description into the manual."""
    return Meta(description=description)


class TenantSettings(Struct, frozen=True, forbid_unknown_fields=True):
    feeds: Annotated[
        tuple[str, ...],
        _means(
            "The feeds that the schedule fetches for the tenant, and that `concelier run` fetches when it is given no"
            " input. Write each feed as `--feed` takes it, as `NAME` or `NAME=BASE_URL`."
        ),
    ] = ()
    backfill: Annotated[
        tuple[str, ...],
        _means("The git repositories whose history a backfill has yet to finish, each as `NAME` or `NAME=REPO`."),
    ] = ()
    ranks: Annotated[
        dict[str, Rank],
        _means(
            "The rank of each source, from 0 to 1000. A linkset lists the source with the lower rank first. A source "
            "that is not named keeps its default rank. A change takes effect at the next run."
        ),
    ] = {}
    confidence: Annotated[
        dict[str, Confidence],
        _means(
            "The confidence, from 0 to 1, of each source's records that state no confidence of their own. A source "
            "that is not named has 0.5."
        ),
    ] = {}
    covers: Annotated[
        tuple[str, ...],
        _means(
            "The ecosystems for which you declare the tenant's records complete, such as `npm` or `deb/debian:12`. "
            "Their packages then count as checked."
        ),
    ] = ()
    notify: Annotated[
        tuple[DestinationUrl | Destination, ...],
        _means(
            "Where messages about watched products are sent. Each entry is an Apprise URL, or `$NAME` for an "
            "environment variable that holds the URL, or a table with `url` and the optional filters `min_band` and "
            "`watches`."
        ),
    ] = ()

    @property
    def destinations(self) -> list[Destination]:
        return [Destination(entry) if isinstance(entry, str) else entry for entry in self.notify]

    def __repr__(self) -> str:
        # The addresses of feeds and destinations hold credentials, and a repr ends up in logs.
        return "TenantSettings(...)"


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    home: Path
    store_url: Annotated[
        str | None,
        _means(
            "The URL of a MongoDB database that holds all tenants. If it is not set, each tenant is an SQLite file in"
            " the home folder."
        ),
    ] = None
    celery_url: Annotated[
        str | None,
        _means(
            "The URL of the Redis database through which runs hand their steps to Celery workers. If it is not set, a"
            " run executes on the machine that starts it."
        ),
    ] = None
    postgres_url: Annotated[
        str | None,
        _means("The URL of the PostgreSQL database that holds Dagster's history when runs use Celery workers."),
    ] = None
    bus_url: Annotated[
        str | None,
        _means(
            "The URL of the broker that events are sent to. It starts with `nats://`, `tls://` (NATS over TLS), "
            "`redis://` or `rediss://`. If it is not set, events are only written to the tenant's own log."
        ),
    ] = None
    bus_ca_file: Annotated[
        Path | None,
        _means(
            "A file with the certificates to trust for the broker, in place of the system's. If it is set, the "
            "connection must use TLS, whatever the URL's scheme."
        ),
    ] = None
    bus_timeout_seconds: Annotated[
        Positive,
        _means(
            "How long to wait for a connection to the broker, and for the broker to acknowledge one batch of events."
        ),
    ] = 5
    bus_dedupe_hours: Annotated[
        Positive, _means("How long the broker remembers an event's id, so that it can drop a second copy of the event.")
    ] = 168
    signing_key: Annotated[
        Path | None,
        _means("The file with the private key that signs observation events. If it is not set, events are not signed."),
    ] = None
    signing_required: Annotated[
        bool,
        _means(
            "If this is true and there is no usable signing key, a run fails before it changes a record or sends an "
            "event."
        ),
    ] = False
    cache_ttl_seconds: Annotated[
        Annotated[int, Meta(gt=0)] | None,
        _means("How long an entry of the linkset cache lasts. If it is not set, entries do not expire."),
    ] = None
    rebuild_cron: Annotated[
        str,
        _means(
            "When the schedule rebuilds every tenant in full, as a cron expression in UTC. The default is Sundays at "
            "03:00."
        ),
    ] = "0 3 * * 0"
    feeds_cron: Annotated[
        str,
        _means(
            "When the schedule fetches the tenants' feeds, as a cron expression in UTC. The default is every two hours."
        ),
    ] = "17 */2 * * *"
    dagster_history_days: Annotated[
        float,
        Meta(gt=0, le=36_500),
        _means("How long Dagster keeps a run in its history. The tenants' own history is not affected."),
    ] = 30
    feed_max_age_hours: Annotated[
        Positive,
        _means(
            "How long after its last successful fetch a feed counts as out of date. An out-of-date feed fails the "
            "check `feeds_fresh`, and fails `match --fail-on` for the packages that the feed may concern."
        ),
    ] = 24
    nvd_api_key: Annotated[str | None, _means("Your key for NVD's API, which raises NVD's rate limit.")] = None
    pages_url: Annotated[
        Annotated[str, Meta(pattern=r"^https?://[^\s()<>]+$")] | None,
        _means(
            "The address at which people reach the web pages. Links in messages and in the Dagster UI lead there. If "
            "it is not set, messages have no links, and the Dagster UI links to the pages of `concelier ui`."
        ),
    ] = None
    lease_wait_seconds: Annotated[
        float, Meta(ge=0), _means("How long a run waits for another run on the same tenant to finish, before it fails.")
    ] = 3600
    workers: Annotated[
        int,
        Meta(ge=1),
        _means(
            "The number of worker processes in a run. Only one process writes to the store, so more than three "
            "workers mostly cost memory."
        ),
    ] = min(os.cpu_count() or 1, 2)
    tenants: Annotated[
        dict[str, TenantSettings], _means("A table of settings for each tenant, under the tenant's name.")
    ] = {}

    def of_tenant(self, tenant: str) -> TenantSettings:
        return self.tenants.get(tenant, TenantSettings())

    def policy(self, tenant: str) -> Policy:
        configured = self.of_tenant(tenant)
        return Policy(configured.ranks, configured.confidence, configured.covers)

    def __repr__(self) -> str:
        # The URLs and the key are credentials, and a repr ends up in logs.
        return f"Settings(home={self.home})"


def _without_urls(error: Exception) -> str:
    """Returns the error's message. It may quote a key or a value, which may be a misplaced URL with a credential."""
    return re.sub(r"://.*?(?= - at `\$|$)", "://...", str(error), flags=re.DOTALL)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except ValueError as error:
        raise UsageError(f"{path}: {_without_urls(error)}") from None


def load_settings(home: Path | str | None = None) -> Settings:
    folder = Path(home or os.environ.get("CONCELIER_HOME") or ".concelier").expanduser().absolute()
    file = folder / SETTINGS_FILE
    values = read_toml(file) if file.exists() else {}
    values |= {name: value for variable, name in SETTING_OF_VARIABLE.items() if (value := os.environ.get(variable))}

    def path_from_home(_: type, value: Any) -> Path:
        return folder / Path(value).expanduser()

    try:
        settings = msgspec.convert(values | {"home": folder}, Settings, strict=False, dec_hook=path_from_home)
    except msgspec.ValidationError as error:
        raise UsageError(f"{file} or a CONCELIER_ variable: {_without_urls(error)}") from None
    for tenant, configured in settings.tenants.items():
        checked_slug(tenant, "tenant")
        for source in [*configured.ranks, *configured.confidence]:
            checked_slug(source, "source")
    return settings


def adopt_policy(settings: Settings, tenant: str, policy: Policy) -> bool:
    """Adds a tenant's policy to the settings file, unless the file already has settings for that tenant.

    Tells whether the tenant now has this policy.
    """
    if settings.policy(tenant) == policy or tenant in settings.tenants:
        return settings.policy(tenant) == policy
    values = {"covers": list(policy.covers), "ranks": policy.ranks, "confidence": policy.confidence}
    try:
        with editing_tenant_settings(settings, tenant) as table:
            table.update({key: value for key, value in values.items() if value})
    except UsageError:
        return False
    return True


@contextmanager
def editing_tenant_settings(settings: Settings, tenant: str) -> Iterator[MutableMapping[str, Any]]:
    """Yields a tenant's table of the settings file, and saves the changes. The file keeps its comments and layout."""
    import tomlkit.items

    file = (make_home(settings.home) / SETTINGS_FILE).resolve()
    with edit_lock(file):
        document = tomlkit.parse(decode_text(file.read_bytes()) if file.exists() else "")
        table = document.setdefault("tenants", tomlkit.table(is_super_table=True)).setdefault(tenant, {})
        yield table
        for value in table.values():
            if isinstance(value, tomlkit.items.Array) and len(value.as_string()) > _LONGEST_LIST_ON_ONE_LINE:
                value.multiline(True)
        text = tomlkit.dumps(document)
        if tomllib.loads(text) != document.unwrap():
            # A new table would be written above other keys, which TOML would then read as part of that table.
            raise UsageError("it gives its tenants as dotted keys, to which no table can be added")
        # An address in the file may hold a credential.
        with atomic_write(file, mode=0o600) as out:
            out.write(text.encode())
