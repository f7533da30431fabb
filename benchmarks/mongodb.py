"""What the product asks of MongoDB at two sizes of store: round trips of a run, and documents examined by queries.

    CONCELIER_STORE_URL=mongodb://localhost python benchmarks/mongodb.py PATH... [--sizes 2000 20000]

The paths hold one record a file. It works in a database of its own on that server, which it drops at the end, and
needs the profiler, so not through `mongos`. It counts and does not time, so a slow server gives the same figures.
"""

import argparse
import secrets
import tempfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

from pymongo import monitoring
from pymongo.database import Database

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.queries.events import released_events
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.read_through import read_through
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.settings import DEFAULT_TENANT, Settings, load_settings
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.run import open_run
from concelier_pipeline.store.mongo.client import Document, database_at
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import Store, get_one, pages
from concelier_pipeline.store.tables import LINKSETS, OBSERVATIONS

COUNTED_RECORDS = 1000

Query = Callable[[Store], object]


class RoundTrips(monitoring.CommandListener):
    count = 0

    def started(self, event: monitoring.CommandStartedEvent) -> None:
        # Renewals of the lease follow the clock, not the work.
        self.count += event.command.get("update") != "leases"

    def succeeded(self, event: monitoring.CommandSucceededEvent) -> None:
        pass

    def failed(self, event: monitoring.CommandFailedEvent) -> None:
        pass


def run_on(settings: Settings, files: Iterable[InputFile]) -> int:
    with open_run(settings, DEFAULT_TENANT, secrets.token_hex(8)) as run:
        read = observe(run, [InputBatch(files)]).read
        for stage in (link_and_publish, fill_cache, emit):
            stage(run)
    return read


def queries_about(store: Store, settings: Settings) -> dict[str, Query]:
    linksets = (unpack_linkset(row.body) for page in pages(store, LINKSETS) for row in page)
    one: Linkset = next(
        one for one in linksets if one.normalized.purls and one.members[0].advisory_id != one.advisory_id
    )
    member, purl = one.members[0], one.normalized.purls[0]

    def searching(asked: Search) -> Query:
        def with_its_page(store: Store) -> str:
            found = search(store, asked)
            list(found.pages())
            return f"{found.total:,}"

        return with_its_page

    return {
        "linkset by id": lambda store: read_through(store, one.advisory_id, None, None, {}),
        "linkset by alias": lambda store: read_through(store, member.advisory_id, None, None, {}),
        "linkset, cache miss": lambda store: read_through(store, member.advisory_id, member.source, None, {}),
        "observation": lambda store: get_one(store, OBSERVATIONS, member.observation_id),
        "history": lambda store: history(store, one.advisory_id),
        "match": lambda store: match(Present(store), settings, [f"{purl}@1.0.0"]),
        "100 events": lambda store: released_events(store, OBSERVATION_UPDATED, 500, 100),
        "list": searching(Search()),
        "list by severity": searching(Search(sort="severity")),
        "search cve": searching(Search(cve=one.advisory_id)),
        "search purl": searching(Search(purl=[purl])),
        "search purl, source": searching(Search(purl=[purl], source=member.source)),
        "search source": searching(Search(source=member.source)),
        "search severityMin": searching(Search(severity_min=7)),
        "search modifiedSince": searching(Search(modified_since="2024-01-01")),
        "search source, severityMin": searching(Search(source=member.source, severity_min=7)),
    }


def examined(database: Database[Document], store: Store, query: Query) -> str:
    database["system.profile"].drop()
    database.command("profile", 2)
    with store.snapshot():
        answer = query(store)
    database.command("profile", 0)
    steps = list(database["system.profile"].find())
    documents, keys = (sum(step.get(name, 0) for step in steps) for name in ("docsExamined", "keysExamined"))
    return f"{documents:,} / {keys:,}" + (f" ({answer})" if isinstance(answer, str) else "")


def measure(settings: Settings, database: Database[Document], files: Iterable[InputFile], sizes: list[int]) -> None:
    table: dict[str, list[str]] = {"records in the store": [], "round trips for the last 1,000": []}
    stored, queries = 0, None
    for size in sizes:
        stored += run_on(settings, islice(files, size - stored - COUNTED_RECORDS))
        ROUND_TRIPS.count = 0
        stored += (read := run_on(settings, islice(files, COUNTED_RECORDS)))
        if read != COUNTED_RECORDS:
            raise SystemExit(f"the paths do not hold {size:,} files of one record each")
        table["records in the store"].append(f"{stored:,}")
        table["round trips for the last 1,000"].append(f"{ROUND_TRIPS.count:,}")
        with open_store(settings, DEFAULT_TENANT) as store:
            queries = queries or queries_about(store, settings)
            for name, query in queries.items():
                table.setdefault(name, []).append(examined(database, store, query))
    for name, cells in table.items():
        print(f"{name:32}" + "".join(f"{cell:>28}" for cell in cells))
    print("For a query: documents / index keys examined (linksets that match).")


ROUND_TRIPS = RoundTrips()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--sizes", nargs=2, type=int, default=[2000, 20_000])
    arguments = parser.parse_args()
    if not (server := load_settings().store_url):
        parser.error("set CONCELIER_STORE_URL")
    url = urlsplit(server)._replace(path=f"/benchmark_{secrets.token_hex(4)}").geturl()
    monitoring.register(ROUND_TRIPS)
    database = database_at(url)
    try:
        with tempfile.TemporaryDirectory() as home:
            # One process, so that every round trip is counted.
            settings = Settings(Path(home), store_url=url, workers=1)
            measure(settings, database, iter_files(arguments.paths), arguments.sizes)
    finally:
        database.client.drop_database(database)


if __name__ == "__main__":
    main()
