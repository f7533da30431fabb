"""Tells whether a host name, or a Host header, names this machine's loopback interface."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Tells whether the host is `localhost` or a loopback IP address.

    Other names are not resolved, because whoever owns a DNS name can point it at 127.0.0.1.
    """
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def is_loopback_host_header(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
