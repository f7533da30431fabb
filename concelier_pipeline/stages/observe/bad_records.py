"""The bad records inside a live feed's archives and year files.

Among a million records there is always one. Each is an open rejection, but a few of them are set aside: they fail no
run, and a snapshot keeps their stored copies and removes the others. Many are a fault of the feed.
"""

import re

from msgspec.structs import replace

from concelier_pipeline.feeds.live.listed import most_set_aside
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.reading import Rejection
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.observe.reading import ReadContext, ReadResult, rejection_row
from concelier_pipeline.stages.observe.rejections import close_rejections
from concelier_pipeline.stages.observe.spared import as_file_name
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import FeedSnapshot, unreadable
from concelier_pipeline.store.tables import OPEN, REJECTIONS, SETTLED, RejectionRow

# By kind of feed, the names in its archives of the files that hold one record, and are named after it.
_RECORD_FILES = {
    "osv": re.compile(r"[a-z_]*[A-Z]\w*-.+\.json"),
    "cve": re.compile(r"CVE-[0-9]{4}-[0-9]+\.json"),
    "csaf": re.compile(r".+\.json"),
}
_NVD_ID = re.compile(rb'"id"\s*:\s*"(CVE-[0-9]{4}-[0-9]{4,19})"')


class BadRecords:
    """Those of one download. A record goes by the name that its file has, or would have."""

    def __init__(self, store: Store, label: ReadContext) -> None:
        self._store, self._label, self._kind = store, label, label.feed.partition(":")[0]
        earlier = store.select(REJECTIONS, ("id", "name"), OneOf("open", [OPEN]), OneOf("feed", [label.feed]))
        self._earlier = {rejection_id: _record_named(name) for rejection_id, name in earlier}
        # Without their bytes.
        self._rows: list[RejectionRow] = []
        # The records that have a rejection, and of those the ones of which a good copy has come.
        self._watched = set(self._earlier.values())
        self._mended: set[str] = set()

    def take_from(self, read: ReadResult) -> list[RejectionRow]:
        """Takes out the rejections that are known to be of one record. The others may stand for any number."""
        self._reject_emptied_files(read)
        singles, others = [], []
        for row in read.rejections:
            if name := self._name_of_record(row):
                # An archive's name may have the day in it, and the same fault must stay the same rejection.
                steady_id = sha256_hex(f"{row.feed}\t{_record_named(name)}\t".encode() + row.data)[:24]
                singles.append(replace(row, id=steady_id, name=name))
            else:
                others.append(row)
        read.rejections = others
        self._rows += [replace(row, data=b"") for row in singles]
        self._watched.update(_record_named(row.name) for row in singles)
        for arrival in read.arrivals if self._watched else ():
            if (record := as_file_name(f"{arrival.record.partition(':')[2]}.json")) in self._watched:
                self._mended.add(record)
        return singles

    def _is_record_file(self, name: str) -> bool:
        pattern = _RECORD_FILES.get(self._kind)
        return bool(pattern and "!" in name and pattern.fullmatch(base_name(name)))

    def _reject_emptied_files(self, read: ReadResult) -> None:
        emptied = {file.name: file.skip.cause for file in read.skipped if file.skip and self._is_record_file(file.name)}
        for name, cause in emptied.items():
            read.rejections.append(rejection_row(self._label, self._label.feed, name, now(), Rejection(name, cause)))
        read.skipped = [file for file in read.skipped if file.name not in emptied]

    def _name_of_record(self, row: RejectionRow) -> str | None:
        is_entry = row.name != row.file
        if is_entry and self._kind == "nvd" and (found := _NVD_ID.search(decompress(row.data))):
            return f"{row.file}#{found[1].decode()}"
        if is_entry or not self._is_record_file(row.file) or decompress(row.data).lstrip().startswith(b"["):
            return None
        return row.name

    def conclude(self, good_records: int, snapshot: FeedSnapshot | None, report: Observed) -> None:
        """`snapshot` is given if the download is all of the feed."""
        bad = {_record_named(row.name) for row in self._rows}
        too_many = len(bad) > most_set_aside(good_records + len(bad)) or (snapshot and not good_records)
        # What was set aside unread may still be bad.
        unread = tuple(map(as_file_name, snapshot.spared)) if snapshot else ()
        if too_many:
            report.reject(self._rows)
        else:
            report.set_aside_with_warning(self._label.feed, self._rows)
        if snapshot:
            snapshot.include(unreadable([row.name for row in self._rows]) if too_many else FeedSnapshot(spared=[*bad]))

        read_whole = snapshot and good_records and not snapshot.unreadable
        again = {row.id for row in self._rows}
        settled = [
            rejection_id
            for rejection_id, record in self._earlier.items()
            if rejection_id not in again and (record in self._mended or (read_whole and not record.startswith(unread)))
        ]
        # OSV's single files come after its archive, and are newer. In other feeds the good copy may be the older one.
        if self._kind == "osv":
            settled += [row.id for row in self._rows if _record_named(row.name) in self._mended]
        close_rejections(self._store, settled, SETTLED)


def _record_named(rejection: str) -> str:
    return as_file_name(base_name(rejection).rpartition("#")[2].removesuffix(".json") + ".json")
