"""Parses a feed as a user names it: `NAME` or `NAME=BASE_URL`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from concelier_pipeline.model.backfill import REPOSITORY_KIND, is_repository
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.text import shortened
from concelier_pipeline.settings import Settings

# For each kind of feed, the test for the text after a colon in the feed's name. None means that no colon is allowed.
KINDS: dict[str, Callable[[str], object] | None] = {
    "osv": re.compile(r"[A-Za-z0-9\[][A-Za-z0-9 .\[\]_-]{0,59}").fullmatch,
    "cve": None,
    "nvd": None,
    "kev": None,
    "epss": None,
    "csaf": is_slug,
    "folder": is_slug,
    REPOSITORY_KIND: is_slug,
}
_KINDS_NEEDING_ARGUMENT = ("csaf", "folder", REPOSITORY_KIND)
USAGE = "osv, osv:ECOSYSTEM, cve, nvd, kev, epss, csaf:PROVIDER, git:NAME=REPO or folder:NAME=PATH"


@dataclass(frozen=True)
class FeedSpec:
    name: str
    # The base URL, or a `file:` URL for a folder. Any part of it may be a credential, so it is never stored or shown.
    base: str | None = field(default=None, repr=False)

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def argument(self) -> str:
        return self.name.partition(":")[2]


def parse_feeds(texts: Iterable[str], relative_to: Path) -> dict[str, FeedSpec]:
    """Returns the feeds by name. Raises UsageError for a bad name or address."""
    specs: dict[str, FeedSpec] = {}
    for text in texts:
        name, equals, base = (part.strip() for part in text.partition("="))
        spec = FeedSpec(_checked_name(name), _checked_base(name, base, relative_to) if equals else None)
        if specs.setdefault(spec.name, spec) != spec:
            raise UsageError(f"the feed {name} is given twice, with different addresses")
    return specs


def listed_feeds(settings: Settings, tenant: str) -> dict[str, FeedSpec]:
    return parse_feeds(settings.of_tenant(tenant).feeds, settings.home)


def _checked_name(name: str) -> str:
    kind, colon, argument = name.partition(":")
    if (kind := kind.lower()) in KINDS:
        fits = KINDS[kind]
        if (fits and fits(argument)) if colon else kind not in _KINDS_NEEDING_ARGUMENT:
            return kind + colon + argument
    # The user may have given an address, with its password, in place of the name. Such a name is not shown.
    shown = "" if re.search(r"[/@?]", name) else f" {shortened(name, 80)!r}"
    raise UsageError(f"unknown feed{shown}: use {USAGE}. Add =BASE_URL for a mirror.")


def _checked_base(name: str, base: str, relative_to: Path) -> str:
    if is_repository(name):
        return _checked_repository(name, base, relative_to)
    if base and not re.search(r"://|^[^/\\]+:.*@", base):
        return (relative_to / Path(base).expanduser()).absolute().as_uri()
    try:
        url = urlsplit(base)
        remote = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not name.startswith("folder")
        if base.isprintable() and (
            (remote and not _has_split_password(base)) or (url.scheme == "file" and not url.netloc)
        ):
            return base
    except ValueError:
        pass
    raise UsageError(
        f"the address of the feed {name} must be a path or, unless it is a folder, an http or https URL. "
        "Percent-encode any punctuation in a password."
    )


def _has_split_password(address: str) -> bool:
    """Tells whether punctuation has split a URL's password, whose start would then be taken for the host."""
    try:
        url = urlsplit(address)
    except ValueError:
        return True
    return "@" in url.path + url.fragment + url.query and ":" in url.netloc and "@" not in url.netloc


def _checked_repository(name: str, base: str, relative_to: Path) -> str:
    """Keeps a URL as it is, and turns a path into a `file:` URL. Either may end in `#BRANCH:FOLDER`."""
    place, mark, fragment = base.partition("#")
    with suppress(OSError):
        # A folder's own name may have a `#` in it.
        if mark and (relative_to / base).exists():
            place, mark, fragment = base, "", ""
    is_remote = re.match(r"(https?|ssh|git|file)://[^-]|\w[\w.-]*@\w[\w.-]*:", place)
    if not (place and base.isprintable()) or ("://" in place and not is_remote):
        raise UsageError(f"the address of {name} must be a path, a bundle, or an http, https, ssh or git URL")
    if _has_split_password(base) or (not is_remote and re.match(r"[^/\\]+:.*@", base)):
        raise UsageError(f"the address of {name} is no valid URL. Percent-encode any punctuation in a password.")
    return (place if is_remote else (relative_to / Path(place).expanduser()).absolute().as_uri()) + mark + fragment
