"""Checks and builds the names and ids of tenants, sources, advisories and observations."""

import re

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened

MAX_ID_LENGTH = 256

_SLUG = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")
_CVE = re.compile(r"CVE-[0-9]{4}-[0-9]{4,19}", re.IGNORECASE)


def is_slug(name: str) -> bool:
    return _SLUG.fullmatch(name) is not None


def checked_slug(name: str, kind: str) -> str:
    """Returns the name of a tenant or a source, or raises UsageError if the name is invalid.

    The rule is strict because these names become parts of file names, cache keys and message ids.
    """
    if not is_slug(name):
        raise UsageError(
            f"invalid {kind} name {shortened(name, 120)!r}: use up to 100 lower-case letters, digits, '.', '_' and "
            "'-', starting with a letter or digit"
        )
    return name


def is_advisory_id(name: str) -> bool:
    """Tells whether the text can be an advisory id.

    The check is loose on purpose: real ids contain `:`, `/` and, from some CSAF publishers, spaces.
    """
    return 0 < len(name) <= MAX_ID_LENGTH and name.isprintable() and name == name.strip()


def is_cve(name: str) -> bool:
    return _CVE.fullmatch(name) is not None


def fold(name: str) -> str:
    """Returns an id in the form in which ids are compared. Stored ids keep the source's own letter case."""
    return name.upper()


def record_key(source: str, advisory_id: str) -> str:
    """Returns the key that all revisions of one upstream record share."""
    return f"{source}:{advisory_id}"


def observation_id(tenant: str, source: str, advisory_id: str, content_hash: str) -> str:
    """Returns an observation's id. It has 24 hex digits, so it is also a valid MongoDB ObjectId."""
    return sha256_hex(f"{tenant}|{source}|{advisory_id}|{content_hash}".encode())[:24]


def linkset_id(tenant: str, key: str) -> str:
    return sha256_hex(f"{tenant}|{key}".encode())[:24]
