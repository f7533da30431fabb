"""The bad records inside a live feed's archives and year files.

Among a million records there is always one. Each is an open rejection, but a few of them are set aside: they fail no
run, and a snapshot keeps their stored copies and removes the others. Many are a fault of the feed.
"""

import re

from msgspec.structs import replace

from concelier_pipeline.feeds.live.listed import most_set_aside
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.stages.observe.reading import ReadResult
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.state import FeedSnapshot, unreadable
from concelier_pipeline.store.tables import RejectionRow

# Their archives have a file for each record, which is named after it.
_FILE_FOR_EACH_RECORD = ("osv", "cve", "csaf")
_NVD_ID = re.compile(rb'"id"\s*:\s*"(CVE-[0-9]{4}-[0-9]{4,19})"')


class BadRecords:
    """Those of one download."""

    def __init__(self, feed: str) -> None:
        self._feed, self._kind = feed, feed.partition(":")[0]
        self._rows: list[RejectionRow] = []
        self._files: set[str] = set()

    def take_from(self, read: ReadResult) -> list[RejectionRow]:
        """Takes out the rejections that are known to be of one record. The others may stand for any number."""
        single, others = [], []
        for row in read.rejections:
            if file := self._file_of_record(row):
                # An archive's name may have the day in it, and the same fault must stay the same rejection.
                single.append(replace(row, id=sha256_hex(f"{row.feed}\t{file}\t".encode() + row.data)[:24]))
                self._rows.append(replace(row, data=b""))
                self._files.add(file)
            else:
                others.append(row)
        read.rejections = others
        return single

    def _file_of_record(self, row: RejectionRow) -> str | None:
        if self._kind == "nvd" and row.name != row.file:
            return f"{found[1].decode()}.json" if (found := _NVD_ID.search(decompress(row.data))) else None
        is_member = self._kind in _FILE_FOR_EACH_RECORD and "!" in row.file and row.file.endswith(".json")
        return base_name(row.file) if is_member else None

    def conclude(self, good_records: int, snapshot: FeedSnapshot | None, report: Observed) -> None:
        # A record's file that now holds no advisory is as bad as one that cannot be read.
        emptied = snapshot.blank_files if snapshot and self._kind in _FILE_FOR_EACH_RECORD else []
        bad = len(self._files.union(emptied))
        if bad > most_set_aside(good_records + bad) or (snapshot and not good_records):
            report.reject(self._rows)
            if snapshot:
                snapshot.include(unreadable([row.name for row in self._rows]))
            return
        report.set_aside_with_warning(self._feed, self._rows)
        if snapshot:
            snapshot.include(FeedSnapshot(spared=[*self._files, *emptied]))
            emptied.clear()
