"""Fetches FIRST's EPSS scores, which are one file that is replaced each day."""

from pathlib import Path

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.formats import epss

_FILE = "epss_scores-current.csv.gz"


def default_base(_: str) -> str:
    return f"https://epss.empiricalsecurity.com/{_FILE}"


def fetch(download: Download) -> None:
    address = download.address
    download.get_if_changed(
        address.url if address.is_file else address.file(_FILE), RequestOptions(_check, epss.MAX_MIB << 20)
    )
    download.advance()


def _check(path: Path) -> None:
    file = next(iter_files([path]))
    if file.error or not epss.recognises(file.data):
        raise ValueError(f"not a whole EPSS file: {file.error or 'it starts otherwise'}")
