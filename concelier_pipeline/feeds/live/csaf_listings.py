"""Finds the documents that a CSAF provider lists in its metadata, ROLIE feeds or directories."""

import csv
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.live.address import is_inside
from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.csaf_documents import Document
from concelier_pipeline.feeds.live.download import Download, published_at
from concelier_pipeline.feeds.live.errors import FeedError, MissingError
from concelier_pipeline.feeds.live.listed import is_older
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.text import shortened

METADATA = "provider-metadata.json"
WELL_KNOWN = f".well-known/csaf/{METADATA}"
_PUBLIC_LABELS = ("WHITE", "CLEAR", "UNLABELED")
# Matches a path that needs no escaping, and cannot lead out of its folder.
_PLAIN_PATH = re.compile(r"([\w+-]+/)*[\w+-]+\.json", re.ASCII)
_ARCHIVE_NAME = re.compile(rb"\s*([\w+.-]{1,100}\.tar\.\w{1,4})\s*")


class _Link(Struct):
    rel: str = ""
    href: str = ""


class _Content(Struct):
    src: str


class _RolieEntry(Struct):
    content: _Content
    updated: str = ""
    link: list[_Link] = []


class _Feed(Struct):
    link: list[_Link] = []
    entry: list[_RolieEntry] | None = None


class _FeedLink(Struct):
    url: str
    tlp_label: str = "UNLABELED"


class _Rolie(Struct):
    feeds: list[_FeedLink]


class _Distribution(Struct):
    directory_url: str | None = None
    rolie: _Rolie | None = None


class _Index(Struct):
    """Holds either a provider's metadata or a ROLIE feed."""

    canonical_url: str = ""
    role: str = ""
    distributions: list[_Distribution] | None = None
    feed: _Feed | None = None


class Listings:
    def __init__(self, download: Download) -> None:
        self.documents: dict[str, Document] = {}
        self.archives: list[Document] = []
        # The latest time at which any of the listings changed.
        self.published = ""
        self._download = download
        self._address = address = download.address
        self._within = address.folder
        self._trusted = False
        # A mirror's listings still have the original URLs. This pair is the original's folder and the mirror's folder.
        self._mirrored_folders = ("", "")
        if address.is_file:
            self._read_index(address.url, self._listing(address.url, RequestOptions(_index)))
            return
        for name in (METADATA, WELL_KNOWN):
            if path := self._listing_if_any(address.file(name), RequestOptions(_index)):
                self._read_index(address.file(name), path)
                return
        self._read_directory(address.folder)

    def _read_index(self, url: httpx.URL, path: Path) -> None:
        index = _index(path)
        own_links = [link.href for link in (index.feed.link if index.feed else []) if link.rel == "self"]
        # Metadata at the well-known path may refer to its whole host or, in a mirror, to the whole copy of that host.
        root = url.join("../../") if url.path.endswith(f"/{WELL_KNOWN}") else None
        self._within = root or self._within
        for original in map(url.join, filter(None, [index.canonical_url, *own_links])):
            self._mirrored_folders = (str(original.join("/" if root else ".")), str(root or url.join(".")))
        if index.feed:
            self._read_feed(url, index.feed)
            return
        self._trusted = index.role == "csaf_trusted_provider"
        distributions = index.distributions or []
        feeds = [feed for distribution in distributions if distribution.rolie for feed in distribution.rolie.feeds]
        feeds = [feed for feed in feeds if feed.tlp_label in _PUBLIC_LABELS or self._address.has_credentials]
        directories = [distribution.directory_url for distribution in distributions if distribution.directory_url]
        if not feeds and not directories:
            raise FeedError("the provider's metadata names no public ROLIE feed or directory")
        for feed_url in [self._distribution(url, feed.url) for feed in feeds]:
            self._read_feed(feed_url, _index(self._listing(feed_url, RequestOptions(_index))).feed or _Feed())
        for directory in [] if feeds else directories:
            self._read_directory(self._distribution(url, directory.rstrip("/") + "/"))

    def _distribution(self, metadata: httpx.URL, link: str) -> httpx.URL:
        if not is_inside(url := self._resolve(metadata, link), self._within):
            raise FeedError(
                f"the provider's metadata points outside its own host and path, to {self._address.quoted(link)}. "
                "If you trust that address, give it as the feed's base URL."
            )
        return url

    def _read_feed(self, url: httpx.URL, feed: _Feed) -> None:
        for entry in feed.entry or []:
            hashes = tuple(self._resolve(url, link.href) for link in entry.link if link.rel == "hash")
            target = self._resolve(url, entry.content.src)
            document = Document(str(target), self._within, entry.updated, bool(entry.updated), hashes, self._trusted)
            self._include(self._name(target, self._within), document)

    def _read_directory(self, folder: httpx.URL) -> None:
        changes = self._listing_if_any(folder.join("changes.csv"), RequestOptions(_rows))
        ask = self._listing_if_any if changes else self._listing
        index = ask(folder.join("index.txt"), RequestOptions(_rows))
        # Without `changes.csv` nothing tells what has changed. Today's date makes every document be read again daily.
        undated = "" if changes else f"{self._download.began:%Y-%m-%d}"
        deleted, prefix = self._deletions(folder), self._name(folder, folder)
        for listing in filter(None, (index, changes)):
            for path, *rest in _rows(listing):
                listed = rest[0] if rest else ""
                if path in deleted and not _is_later(listed, deleted[path]):
                    continue
                link = quote(path)
                name = prefix + path if _PLAIN_PATH.fullmatch(path) else self._name(folder.join(link), folder)
                self._include(name, Document(link, folder, listed or undated, bool(listed), (), self._trusted))
        with suppress(MissingError):
            latest = self._download.save(folder.join("archive_latest.txt"), RequestOptions())
            if named := _ARCHIVE_NAME.fullmatch(latest.read_bytes()):
                self.archives.append(Document(named[1].decode(), folder))

    def _deletions(self, folder: httpx.URL) -> dict[str, str]:
        """Maps each deleted path to when it was last deleted. Red Hat leaves deleted files in its other listings."""
        # An unreadable `deletions.csv` deletes nothing, since some hosts answer with a web page for any missing file.
        with suppress(MissingError, ValueError, csv.Error):
            rows = _csv(self._listing(folder.join("deletions.csv"), RequestOptions()))
            return {row[0]: row[1] for row in sorted(rows) if row[1:]}
        return {}

    def _name(self, url: httpx.URL, within: httpx.URL) -> str:
        return url.path.removeprefix(self._within.path) if is_inside(url, within) else self._address.quoted(url)

    def _include(self, name: str, document: Document) -> None:
        # A listing may name a document once for each of its revisions.
        if name not in self.documents or document.date > self.documents[name].date:
            self.documents[name] = document

    def _resolve(self, listing: httpx.URL, link: str) -> httpx.URL:
        original, mirror = self._mirrored_folders
        return listing.join(mirror + link.removeprefix(original) if original and link.startswith(original) else link)

    def _listing(self, url: httpx.URL, terms: RequestOptions) -> Path:
        path = self._download.listing(url, terms)
        self.published = max(self.published, published_at(path))
        return path

    def _listing_if_any(self, url: httpx.URL, terms: RequestOptions) -> Path | None:
        with suppress(MissingError):
            return self._listing(url, terms)
        return None


def _is_later(listed: str, deleted: str) -> bool:
    """Tells whether a file was listed again after its deletion. If a date is unreadable, the file is kept."""
    with suppress(ValueError):
        return bool(listed) and is_older(deleted, listed)
    return True


def _index(path: Path) -> _Index:
    try:
        index = msgspec.json.decode(decode_text(path.read_bytes()), type=_Index)
    except msgspec.DecodeError as error:
        raise ValueError(f"not whole provider metadata or a whole ROLIE feed: {error}") from None
    if index.feed is None and index.distributions is None:
        raise ValueError("neither provider metadata with distributions nor a ROLIE feed")
    return index


def _csv(path: Path) -> list[list[str]]:
    lines = filter(None, map(str.strip, decode_text(path.read_bytes()).splitlines()))
    return list(csv.reader(lines, skipinitialspace=True))


def _rows(path: Path) -> list[list[str]]:
    rows = _csv(path)
    if wrong := next((row for row in rows if not row[0].endswith(".json")), None):
        raise ValueError(f"not a whole list of JSON files: {shortened(wrong[0], 80)!r}")
    return rows
