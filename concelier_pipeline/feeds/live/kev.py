"""CISA's catalogue of Known Exploited Vulnerabilities: one file, and a snapshot by its nature."""

from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.client import Terms
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.model.canonical import decode_text

_FILE = "known_exploited_vulnerabilities.json"


class _Catalogue(Struct, rename="camel"):
    date_released: str
    vulnerabilities: list[Raw]


def default_base(_: str) -> str:
    return f"https://www.cisa.gov/sites/default/files/feeds/{_FILE}"


def fetch(download: Download) -> None:
    address = download.address
    download.get_if_changed(address.url if address.is_file else address.file(_FILE), Terms(_check))
    download.advance()


def _check(path: Path) -> None:
    try:
        msgspec.json.decode(decode_text(path.read_bytes()), type=_Catalogue)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a whole KEV catalogue: {error}") from None
