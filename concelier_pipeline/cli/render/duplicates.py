"""Formats the queue of suggested duplicates for the terminal."""

import shlex
from textwrap import shorten
from typing import TYPE_CHECKING

from concelier_pipeline.cli.render.links import change_lines
from concelier_pipeline.cli.render.output import console, say, table, text, text_lines
from concelier_pipeline.model.text import first_few
from concelier_pipeline.queries.links.duplicates import DuplicateQueue, DuplicateSide
from concelier_pipeline.settings import DEFAULT_TENANT

if TYPE_CHECKING:
    from concelier_pipeline.operations.links.review import DuplicateReview

_EMPTY = "No suggested duplicate is waiting."
_MOST_PACKAGES, _MOST_CHARACTERS = 4, 900


def print_queue(queue: DuplicateQueue) -> None:
    if queue.pairs:
        listing = table("Record", "Seems to be", "Evidence")
        for pair in queue.pairs:
            record = pair.record + " (withdrawn)" * pair.is_withdrawn
            listing.add_row(text(record), text(pair.flaw), text("; ".join(pair.evidence)))
        console().print(listing)
    say(f"Waiting: {len(queue.pairs):,}. `concelier duplicates show` shows the first." if queue.pairs else _EMPTY)
    if queue.left_out:
        say(f"Left out, because the original is missing here or is no single flaw: {queue.left_out:,}.")


def _side_lines(side: DuplicateSide) -> list[str]:
    lines = [side.title or "(no title)", f"Severity: {side.band or 'unrated'}"]
    for record in side.records:
        lines += [
            "",
            f"{record.source} {record.advisory_id}, {record.status}, {(record.published_at or 'undated')[:10]}",
        ]
        lines += (f"  {line}" for line in first_few(record.affected, _MOST_PACKAGES))
    return [*lines, "", shorten(side.description or "(no description)", _MOST_CHARACTERS, placeholder=" […]")]


def print_review(review: "DuplicateReview | None", tenant: str) -> None:
    if not review:
        say(_EMPTY)
        return
    pair = review.pair
    say(f"{review.position:,} of {review.total:,}: {pair.record} seems to be a duplicate of {pair.flaw}")
    say(f"Evidence: {'; '.join(pair.evidence)}", "")
    sides = table("", "")
    sides.expand = True
    for column, side in zip(sides.columns, pair.sides, strict=True):
        column.header, column.ratio = text(side.advisory_id), 1
    sides.add_row(*(text_lines(_side_lines(side)) for side in pair.sides))
    console().print(sides)
    ids = shlex.join([pair.record, pair.flaw, *(["--tenant", tenant] if tenant != DEFAULT_TENANT else [])])
    if review.accepting:
        say("", "If you accept it:", *(f"  {line}" for line in change_lines(review.accepting)), "")
        say(f"concelier duplicates accept {ids} --seen {review.accepting.seen} --why TEXT")
    else:
        say("", f"It cannot be accepted: {review.obstacle}", "")
    say(f"concelier duplicates refuse {ids} --why TEXT")
