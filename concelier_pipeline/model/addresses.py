"""Builds the paths of the web pages, relative to the server's address."""

from urllib.parse import quote


def tenant_path(tenant: str) -> str:
    return f"/t/{quote(tenant, safe='')}/"


def flaw_path(tenant: str, advisory_id: str) -> str:
    return f"{tenant_path(tenant)}flaws/{quote(advisory_id, safe=':')}"
