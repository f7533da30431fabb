"""Reads the stored input problems. `status`, Dagster's checks, the metrics and the gate all get them here."""

from collections import Counter

from concelier_pipeline.model.problems import InputProblem, ProblemKind
from concelier_pipeline.store.protocol import Condition, OneOf, Store
from concelier_pipeline.store.tables import OPEN, PROBLEMS, SKIPPED

_IS_OPEN = OneOf("open", [OPEN])


def read_problems(store: Store, *where: Condition, most: int | None = None) -> list[InputProblem]:
    """Returns the problems without their bytes, the latest first."""
    columns = "kind", "cause", "name", "blocks_removals", "records", "source", "feed", "at"
    return [
        InputProblem(kind, cause, name, bool(blocks), tuple(records.splitlines()), source=source, feed=feed, at=at)
        for kind, cause, name, blocks, records, source, feed, at in store.select(
            PROBLEMS, columns, *where, order=["-at", "name"], limit=most
        )
    ]


def open_problems(store: Store, kind: ProblemKind, most: int | None = None) -> list[InputProblem]:
    return read_problems(store, _IS_OPEN, OneOf("kind", [kind]), most=most)


def count_open_rejections(store: Store) -> int:
    return store.count(PROBLEMS, _IS_OPEN, OneOf("kind", ["rejected"]))


def open_rejections_by_source(store: Store) -> Counter[str | None]:
    return Counter(source for (source,) in store.select(PROBLEMS, ["source"], _IS_OPEN, OneOf("kind", ["rejected"])))


def held_feeds(store: Store) -> dict[str, str]:
    """Returns, by feed, why its last snapshot removed nothing."""
    return {problem.feed: problem.cause for problem in open_problems(store, "held")}


def skipped_files(store: Store) -> list[InputProblem]:
    """Returns the files that each feed's last read skipped, in the order of their names."""
    found = sorted(set(store.select(SKIPPED, ("name", "cause", "feed"))))
    return [InputProblem("skipped", cause, name, feed=feed) for name, cause, feed in found]
