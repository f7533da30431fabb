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

_ENVIRONMENT = {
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


class TenantSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # Each feed is written as `--feed` takes it: NAME or NAME=BASE_URL.
    feeds: tuple[str, ...] = ()
    # The git repositories whose history `concelier backfill` has yet to finish: NAME or NAME=REPO.
    backfill: tuple[str, ...] = ()
    ranks: dict[str, Rank] = {}
    confidence: dict[str, Confidence] = {}
    covers: tuple[str, ...] = ()
    notify: tuple[DestinationUrl | Destination, ...] = ()

    @property
    def destinations(self) -> list[Destination]:
        return [Destination(entry) if isinstance(entry, str) else entry for entry in self.notify]

    def __repr__(self) -> str:
        # The addresses of feeds and destinations hold credentials, and a repr ends up in logs.
        return "TenantSettings(...)"


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    home: Path
    store_url: str | None = None
    celery_url: str | None = None
    postgres_url: str | None = None
    bus_url: str | None = None
    bus_ca_file: Path | None = None
    bus_timeout_seconds: Positive = 5
    bus_dedupe_hours: Positive = 168
    signing_key: Path | None = None
    signing_required: bool = False
    cache_ttl_seconds: Annotated[int, Meta(gt=0)] | None = None
    rebuild_cron: str = "0 3 * * 0"
    feeds_cron: str = "17 */2 * * *"
    dagster_history_days: Annotated[float, Meta(gt=0, le=36_500)] = 30
    feed_max_age_hours: Positive = 24
    nvd_api_key: str | None = None
    pages_url: Annotated[str, Meta(pattern=r"^https?://[^\s()<>]+$")] | None = None
    lease_wait_seconds: Annotated[float, Meta(ge=0)] = 3600
    # Two workers keep the single writer busy. More workers mostly cost memory.
    workers: Annotated[int, Meta(ge=1)] = min(os.cpu_count() or 1, 2)
    tenants: dict[str, TenantSettings] = {}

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
    values |= {name: value for variable, name in _ENVIRONMENT.items() if (value := os.environ.get(variable))}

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
            # A new table would stand above other keys, and take them in.
            raise UsageError("it gives its tenants as dotted keys, to which no table can be added")
        # An address in the file may hold a credential.
        with atomic_write(file, mode=0o600) as out:
            out.write(text.encode())
