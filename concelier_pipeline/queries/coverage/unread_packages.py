"""Tells which packages the open input problems may concern. A match counts those packages as not checked."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec
from msgspec import Struct

from concelier_pipeline.model import tags
from concelier_pipeline.model.coverage import CPE
from concelier_pipeline.model.epss import EPSS_FEED
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.problems import Clues
from concelier_pipeline.packages.databases import DATABASES
from concelier_pipeline.packages.identity.package import ecosystem_of
from concelier_pipeline.queries.coverage.databases import ecosystems_by_name
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import COVERAGE_PREFIX, FeedCoverage, load_document
from concelier_pipeline.store.tables import OBSERVATIONS, OPEN, PATHS_FEED, PROBLEMS

EVERY_ECOSYSTEM = "*"
# Each publication stores the unread inputs. A feed with more problems than this gets one entry for the whole feed.
MOST_PROBLEMS_OF_FEED = 500


class UnreadInput(Struct, frozen=True, omit_defaults=True):
    """Names some input that was not read, and the packages whose answers it could change."""

    name: str
    cause: str
    # The index tags of single packages and products.
    tags: tuple[str, ...] = ()
    ecosystems: tuple[str, ...] = ()
    # Whether the input is a held snapshot, which cannot be dismissed.
    is_held: bool = False

    @property
    def touched_ecosystems(self) -> set[str]:
        """Returns the ecosystems in which this input concerns at least one package."""
        parts = (tag.partition(" ") for tag in self.tags)
        return {*self.ecosystems, *(CPE if kind == tags.Kind.CPE else ecosystem_of(key) for kind, _, key in parts)}


class _Problem(Struct, frozen=True):
    feed: str
    name: str
    file: str
    cause: str
    kind: str
    blocks_removals: int
    clues: str


def unread_inputs(store: Store) -> tuple[UnreadInput, ...]:
    """Works out what each open problem may concern. Problems that can concern no package are left out."""
    by_feed = defaultdict(list)
    for fields in sorted(store.select(PROBLEMS, _Problem.__struct_fields__, OneOf("open", [OPEN]))):
        problem = _Problem(*fields)
        # A snapshot that is held only because of other problems hides nothing beyond those problems.
        if problem.kind != "harmless" and (problem.kind != "held" or problem.blocks_removals):
            by_feed[problem.feed].append(problem)
    found = (unread for feed, problems in by_feed.items() for unread in _of_feed(store, feed, problems))
    return tuple(unread for unread in found if unread.tags or unread.ecosystems)


def _of_feed(store: Store, feed: str, problems: list[_Problem]) -> Iterator[UnreadInput]:
    ecosystems = _ecosystems_of_feed(store, feed)
    if len(problems) > MOST_PROBLEMS_OF_FEED:
        cause = f"{problems[0].cause}; {len(problems) - 1:,} more of its feed's files or records were not read either"
        yield UnreadInput(problems[0].name, cause, ecosystems=ecosystems)
        return
    for problem in problems:
        clues = msgspec.json.decode(problem.clues, type=Clues)
        of_earlier_copies = _tags_of_earlier_copies(store, problem, clues.ids)
        is_narrow = clues.is_one_record and (clues.names_its_packages or of_earlier_copies)
        yield UnreadInput(
            problem.name,
            problem.cause,
            tuple(sorted({*clues.tags, *of_earlier_copies})),
            () if is_narrow else _ecosystem_in_path(feed, problem.name) or ecosystems,
            problem.kind == "held",
        )


def _tags_of_earlier_copies(store: Store, problem: _Problem, ids: Iterable[str]) -> set[str]:
    folded, found = set(map(fold, ids)), set[str]()
    for row in store.find(OBSERVATIONS, OneOf("tags", list(map(tags.name, folded)))) if folded else ():
        # Several sources file records under a CVE's id. For a CVE, only the feed or the file identifies the source.
        is_same_source = not is_cve(fold(row.advisory_id)) or (
            row.origin == problem.file if problem.feed == PATHS_FEED else row.feed == problem.feed
        )
        if fold(row.advisory_id) in folded and is_same_source:
            found.update(filter(tags.is_of_package, row.tags))
    return found


def _ecosystems_of_feed(store: Store, feed: str) -> tuple[str, ...]:
    """Returns the ecosystems that a feed's records may be about.

    Plain paths may bring records of any ecosystem, and so may a snapshot of which no record has been read yet.
    """
    coverage = load_document(store, COVERAGE_PREFIX + feed, FeedCoverage)
    by_name: Collection[str] | None = ecosystems_by_name(feed) if coverage.holding.live or feed == EPSS_FEED else None
    if feed.partition(":")[0] == "kev":
        by_name = ()
    # The CVE list is no package ecosystem's database, but a match by CPE uses its records.
    elif feed == "cve" and coverage.holding.live:
        by_name = [CPE]
    if by_name is not None:
        return tuple(sorted(by_name))
    return tuple(coverage.ecosystems) if coverage.holding.contents.records else (EVERY_ECOSYSTEM,)


def _ecosystem_in_path(feed: str, name: str) -> tuple[str, ...]:
    """Returns the ecosystem that a path of the feed `osv` names. That feed has one folder each: `PyPI/all.zip`."""
    folders = name.partition("!")[0].split("/")[:-1] if feed == "osv" else ()
    return tuple(ecosystem for ecosystem, database in DATABASES.items() if database.osv_name in folders)


class UnreadPackages:
    """Looks up the unread input that may concern a package."""

    def __init__(self, inputs: Iterable[UnreadInput]) -> None:
        self._by_tag: dict[str, UnreadInput] = {}
        self._by_ecosystem: dict[str, UnreadInput] = {}
        self._touched: set[str] = set()
        for unread in inputs:
            self._by_tag |= dict.fromkeys(unread.tags, unread)
            self._by_ecosystem |= dict.fromkeys(unread.ecosystems, unread)
            self._touched |= unread.touched_ecosystems

    def naming(self, package_tags: Iterable[str]) -> UnreadInput | None:
        return next(filter(None, map(self._by_tag.get, package_tags)), None) if self._by_tag else None

    def about_all_of(self, ecosystem: str) -> UnreadInput | None:
        return self._by_ecosystem.get(ecosystem) or self._by_ecosystem.get(EVERY_ECOSYSTEM)

    def touches(self, ecosystem: str) -> bool:
        """Tells whether any package of the ecosystem is concerned."""
        return not self._touched.isdisjoint([ecosystem, EVERY_ECOSYSTEM])
