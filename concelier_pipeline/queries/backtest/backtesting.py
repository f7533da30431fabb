"""Back-tests purls, CPEs and SBOMs against a tenant's history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.coverage import CPE, Place
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.packages.identity.package import ecosystem_of
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.packages.ranges.product_verdicts import ProductQuery
from concelier_pipeline.queries.backtest.comparison import totals
from concelier_pipeline.queries.backtest.flaws import FlawHistories
from concelier_pipeline.queries.backtest.replay import Replay
from concelier_pipeline.queries.backtest.report import BacktestReport, FlawBacktest
from concelier_pipeline.queries.coverage.databases import places_by_feed
from concelier_pipeline.queries.history.first_seen import FirstSeen
from concelier_pipeline.queries.history.spans import HistorySpan, history_spans, whole_span
from concelier_pipeline.queries.match.assessment import Assessment
from concelier_pipeline.queries.match.matching import require_advisories, typed_list, unchecked_and_checked
from concelier_pipeline.queries.match.typed import tidied
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.state import load_state

_COMPONENTS_AT_ONCE = 200


def backtest(
    catalog: Catalog,
    settings: Settings,
    purls: Sequence[str] = (),
    sboms: Sequence[Sbom] = (),
    most_bytes: int | None = None,
) -> BacktestReport:
    """Returns the report on the history up to the catalog's time. It raises the same errors as `match`."""
    with catalog.store.snapshot():
        require_advisories(catalog)
        assessment = Assessment(catalog, typed_list(tidied(purls)), sboms, most_bytes)
        queries: dict[str, list[PackageQuery]] = defaultdict(list)
        for asked, outcome in assessment.outcomes.items():
            queries[outcome.label] += assessment.queries_of(asked)
        histories, by_label, size = _Histories(catalog), {}, 0
        for label, flaws in histories.flaws(queries):
            by_label[label] = flaws
            if most_bytes and (size := size + len(canonical_json(flaws))) > most_bytes:
                raise TooLargeError(
                    f"the answer passes {most_bytes >> 20} MiB; send fewer purls, or use `concelier backtest`"
                )
        in_order = tuple(flaw for label in queries for flaw in by_label[label])
        unchecked, checked = unchecked_and_checked(assessment.outcomes.values(), sboms)
        return BacktestReport(
            flaws=in_order,
            sources=totals(in_order),
            unchecked=unchecked,
            checked=checked,
            stale_feeds=assessment.gaps.stale_feeds(settings),
            notices=(
                *notices_about(catalog, load_state(catalog.store)),
                *assessment.gaps.notices,
                *histories.notices({query for of_label in queries.values() for query in of_label}),
            ),
        )


class _Histories:
    def __init__(self, catalog: Catalog) -> None:
        self._store = catalog.store
        self._first_seen = FirstSeen(catalog)
        self._spans = history_spans(catalog, self._first_seen)
        self._places = places_by_feed(catalog.store)

    def flaws(self, queries: Mapping[str, list[PackageQuery]]) -> Iterator[tuple[str, list[FlawBacktest]]]:
        """Yields each component's label with its flaws. `queries` is by label."""
        # Sorting puts the versions of a package side by side, so that the package's history is read once.
        labels = sorted(queries, key=lambda label: queries[label][0].keys)
        for number, batch in enumerate(batched(labels, _COMPONENTS_AT_ONCE)):
            report_progress("Back-testing components", number * _COMPONENTS_AT_ONCE)
            of_batch = {query for label in batch for query in queries[label]}
            replay = Replay(self._store, self._first_seen.publications, of_batch)
            histories = FlawHistories(replay, self._first_seen, self._spans)
            for label in batch:
                answers = list(map(replay.answers, dict.fromkeys(queries[label])))
                yield label, histories.of(label, answers, self._database_feeds(_place_of(queries[label][0])))

    def notices(self, queries: set[PackageQuery]) -> Iterator[str]:
        """Yields the days that the databases of each ecosystem cover, since no flaw is known outside those days."""
        for place in sorted(set(map(_place_of, queries))):
            by_source: dict[str, list[HistorySpan]] = defaultdict(list)
            feeds = self._database_feeds(place)
            for (feed, source), span in sorted(self._spans.items()):
                if feed in feeds:
                    by_source[source].append(span)
            spans = {source: whole_span(by_source[source]) for source in sorted(by_source)}
            if spans:
                days = (
                    f"{source} from {span.since[:10]}" + (f" to {span.until[:10]}" if span.until else "")
                    for source, span in spans.items()
                )
                yield f"For {' '.join(place).strip()}, the histories cover only these days: {', '.join(days)}."

    def _database_feeds(self, place: Place) -> set[str]:
        return {feed for feed, places in self._places.items() if place in places}


def _place_of(query: PackageQuery) -> Place:
    return CPE if isinstance(query, ProductQuery) else ecosystem_of(query.package.key), query.package.release
