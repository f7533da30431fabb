"""Handles the bad records inside a live feed's archives and year files.

Among a million records, some record is always bad. Each bad record becomes an open rejection. A few bad records fail
no run: a snapshot keeps their stored copies, and still removes the records that are absent. Many bad records count
as a fault of the feed.
"""

from msgspec.structs import replace

from concelier_pipeline.feeds.live.record_files import as_in_file_name, most_bad_files
from concelier_pipeline.stages.observe.problems.lifecycle import update_problems
from concelier_pipeline.stages.observe.read.files import ReadResult
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import Intake
from concelier_pipeline.store.tables import OPEN, PROBLEMS, ProblemRow


class BadRecords:
    """Follows the bad records of one download, and the good copies that mend them."""

    def __init__(self, store: Store, feed: str) -> None:
        self._store, self._feed = store, feed
        where = OneOf("open", [OPEN]), OneOf("feed", [feed]), OneOf("kind", ["rejected"])
        earlier = store.select(PROBLEMS, ("id", "records"), *where)
        self._earlier = {problem_id: as_in_file_name(record) for problem_id, record in earlier if record}
        # These rows are kept without their bytes.
        self._rows: list[ProblemRow] = []
        self._bad = set(self._earlier.values())
        self._mended: set[str] = set()

    def include(self, read: ReadResult) -> None:
        rows = [replace(row, data=b"") for row in read.problems if row.records]
        self._rows += rows
        self._bad.update(as_in_file_name(row.records) for row in rows)
        for arrival in read.arrivals if self._bad else ():
            if (record := as_in_file_name(arrival.record.partition(":")[2])) in self._bad:
                self._mended.add(record)

    def conclude(self, intake: Intake, good_records: int, is_snapshot: bool, report: Observed) -> None:
        bad = len({as_in_file_name(row.records) for row in self._rows})
        if bad > most_bad_files(good_records + bad) or (is_snapshot and not good_records):
            update_problems(self._store, [row.id for row in self._rows], blocks_removals=1)
            report.reject(self._rows)
        else:
            report.warn_of_bad_records(self._feed, self._rows)
        intake.mended += [problem_id for problem_id, record in self._earlier.items() if record in self._mended]
        # OSV's single files come after its archive, and are newer. In other feeds the good copy may be the older one.
        if self._feed.partition(":")[0] == "osv":
            intake.superseded += [row.id for row in self._rows if as_in_file_name(row.records) in self._mended]
