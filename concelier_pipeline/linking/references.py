"""When two spellings of a URL are the same reference."""

import re
from urllib.parse import unquote

_SCHEME_AND_WWW = re.compile(r"^(?:[a-z]*:?//)?(?:www\.)?")
# Nearly every record links to these, so sharing one says nothing.
_CATALOGUES = re.compile(r"(?:[^/]*\.)?(?:nvd\.nist\.gov|cve\.org|mitre\.org|first\.org)(?:[/?:]|$)")


def comparable(url: str) -> str | None:
    """Without scheme, `www`, case, escapes, fragment and trailing slash. None for a link that does not count."""
    address = _SCHEME_AND_WWW.sub("", unquote(url.partition("#")[0]).strip().lower(), count=1).rstrip("/")
    return None if not address or _CATALOGUES.match(address) else address
