"""A folder that something else keeps current, such as a git checkout. Each read is a snapshot."""

from pathlib import Path
from urllib.request import url2pathname

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.model.errors import UsageError


def default_base(name: str) -> str:
    raise UsageError(f"say where the folder is: folder:{name}=PATH")


def fetch(download: Download) -> None:
    path = Path(url2pathname(download.address.url.raw_path.decode()))
    if not path.exists():
        raise FeedError(f"no such file or folder: {path}")
    download.folder, download.snapshot = str(path), True
    download.advance()
