"""Local HTTP servers that answer as the feeds' services are documented to, faults included."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
import time
import zipfile
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import zstandard

from concelier_pipeline.model.coverage import MIRROR_SUMMARY

NVD_API = "/rest/json/cves/2.0"
NVD_FILES = "/feeds/json/cve/2.0"
KEV_FILE = "/known_exploited_vulnerabilities.json"


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: dict | None = None
    # Send only this many bytes, then hang up.
    cut_at: int | None = None
    announce_length: bool = True
    delay: float = 0


class Asked(NamedTuple):
    path: str
    query: dict
    headers: dict
    at: float


class Service:
    """By path, `files` has bytes, a Reply or a function of the request. `faults` are answered first, once each."""

    def __init__(self):
        self.files, self.faults, self.asked, self.statuses = {}, defaultdict(deque), [], []
        self.modified = time.time() - 60
        self.etags = True
        self.absent = 404
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def paths(self):
        """Returns the paths asked for since the last call, without the summary that is asked of every OSV mirror."""
        asked, self.asked, self.statuses = self.asked, [], []
        return [request.path for request in asked if request.path != f"/{MIRROR_SUMMARY}"]

    def copy_to(self, folder):
        for path, data in self.files.items():
            (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (folder / path[1:]).write_bytes(data)
        return folder

    def answer(self, asked):
        self.asked.append(asked)
        found = self.faults[asked.path].popleft() if self.faults[asked.path] else self.files.get(asked.path)
        found = found(asked) if callable(found) else found
        if isinstance(found, bytes):
            tag, date = f'"{hashlib.sha256(found).hexdigest()}"', formatdate(self.modified, usegmt=True)
            same = asked.headers.get("if-none-match") == tag or asked.headers.get("if-modified-since") == date
            headers = {"Last-Modified": date} | ({"ETag": tag} if self.etags else {})
            found = Reply(304) if same else Reply(200, found, headers)
        found = found or Reply(self.absent)
        self.statuses.append(found.status)
        return found


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        asked = Asked(unquote(url.path), dict(parse_qsl(url.query)), headers, time.monotonic())
        answer = self.server.service.answer(asked)
        time.sleep(answer.delay)
        self.send_response(answer.status)
        length = {"Content-Length": len(answer.body)} if answer.announce_length else {}
        for name, value in (length | (answer.headers or {})).items():
            self.send_header(name, value)
        try:
            self.end_headers()
            self.wfile.write(answer.body[: answer.cut_at])
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


def as_json(value):
    return json.dumps(value).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def publish_osv(service, records, ecosystem="PyPI", archive=True, listing=True, root=""):
    """Without `archive`, all.zip stays as it was."""
    files = {f"{record['id']}.json": as_json(record) for record in records}
    folder = f"{root}/{ecosystem}"
    if archive:
        service.files[f"{folder}/all.zip"] = service.files[f"{root}/all.zip"] = zipped(files)
    if listing:
        service.files |= {f"{folder}/{name}": data for name, data in files.items()}
        newest_first = sorted(records, key=lambda record: record["modified"], reverse=True)
        for where, prefix in ((folder, ""), (root, f"{ecosystem}/")):
            rows = (f"{record['modified']},{prefix}{record['id']}\n" for record in newest_first)
            service.files[f"{where}/modified_id.csv"] = "".join(rows).encode()


def publish_cve(service, hour, delta=None, baseline=None, closing=None):
    """Each is a list of records. Gives the paths."""

    def packed(records, folder):
        return zipped({f"{folder}/{r['cveMetadata']['cveId']}.json": as_json(r) for r in records})

    day, files = f"{hour:%Y-%m-%d}", {}
    release = f"/cve_{day}_{hour:%H}00Z/{day}"
    if delta is not None:
        files[f"{release}_delta_CVEs_at_{hour:%H}00Z.zip"] = packed(delta, "deltaCves")
    if baseline is not None:
        files[f"{release}_all_CVEs_at_midnight.zip.zip"] = zipped({"cves.zip": packed(baseline, "cves")})
    if closing is not None:
        files[f"/cve_{day}_at_end_of_day/{day}_delta_CVEs_at_end_of_day.zip"] = packed(closing, "deltaCves")
    service.files |= files
    return list(files)


def nvd_time(moment):
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")


def nvd_page(records, start=0, total=None, at=None):
    return as_json(
        {
            "resultsPerPage": len(records),
            "startIndex": start,
            "totalResults": len(records) if total is None else total,
            "format": "NVD_CVE",
            "timestamp": nvd_time(at or datetime.now(UTC)),
            "vulnerabilities": [{"cve": record} for record in records],
        }
    )


def publish_nvd_file(service, name, records, made, folder=NVD_FILES):
    body = nvd_page(records, at=made)
    meta = f"lastModifiedDate:{made.isoformat()}\r\nsha256:{hashlib.sha256(body).hexdigest().upper()}\r\n"
    service.files[f"{folder}/nvdcve-2.0-{name}.meta"] = meta.encode()
    service.files[f"{folder}/nvdcve-2.0-{name}.json.gz"] = gzip.compress(body)


class NvdApi:
    def __init__(self, records, page_size=2, clock=lambda: datetime.now(UTC)):
        self.records, self._page_size, self._clock = records, page_size, clock

    def __call__(self, asked):
        found = self.records
        if "lastModStartDate" in asked.query:
            start, end = (datetime.fromisoformat(asked.query[f"lastMod{edge}Date"]) for edge in ("Start", "End"))
            if end - start > timedelta(days=120):
                return Reply(404, headers={"message": "Date range cannot exceed 120 days."})
            found = [record for record in found if nvd_time(start) <= record["lastModified"] <= nvd_time(end)]
        first = int(asked.query["startIndex"])
        return Reply(200, nvd_page(found[first : first + self._page_size], first, len(found), self._clock()))


def publish_csaf(service, documents, folder="/csaf", algorithm="sha256", links=None):
    """`documents` is by path. Lists them as a directory and in `feed.json`, whose links start with `links`."""
    links, entries, changes = links or service.url + folder, [], []
    for path, document in documents.items():
        data, date = as_json(document), document["document"]["tracking"]["current_release_date"]
        service.files[f"{folder}/{path}"] = data
        entries.append({"updated": date, "content": {"src": f"{links}/{path}"}, "link": []})
        changes.append(f'"{path}","{date}"\n')
        if algorithm:
            service.files[f"{folder}/{path}.{algorithm}"] = f"{hashlib.new(algorithm, data).hexdigest()}  x\n".encode()
            entries[-1]["link"].append({"rel": "hash", "href": f"{links}/{path}.{algorithm}"})
    feed = {"link": [{"rel": "self", "href": f"{links}/feed.json"}], "entry": entries}
    service.files[f"{folder}/feed.json"] = as_json({"feed": feed})
    service.files[f"{folder}/index.txt"] = "\n".join(documents).encode()
    service.files[f"{folder}/changes.csv"] = "".join(changes).encode()


def publish_csaf_archive(service, documents, folder="/csaf"):
    """As Red Hat does. Gives its path."""
    buffer, name = io.BytesIO(), "csaf_vex_2025-01-05.tar.zst"
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, document in documents.items():
            member, data = tarfile.TarInfo(path), as_json(document)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    service.files[f"{folder}/archive_latest.txt"] = f"{name}\n".encode()
    service.files[f"{folder}/{name}"] = zstandard.compress(buffer.getvalue())
    return f"{folder}/{name}"
