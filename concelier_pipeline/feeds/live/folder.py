"""Reads a folder that another program keeps current, such as a git checkout. Each read is a snapshot."""

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.feeds.live.local import local_path
from concelier_pipeline.model.errors import UsageError


def default_base(name: str) -> str:
    raise UsageError(f"say where the folder is: folder:{name}=PATH")


def fetch(download: Download) -> None:
    path = local_path(download.address.url)
    if not path.exists():
        raise FeedError(f"no such file or folder: {path}")
    download.folder, download.snapshot = str(path), True
    download.advance()
