"""Shows the scoreboard in the UI."""

from typing import Any

import dagster as dg

from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.display.page_links import PageLinks
from concelier_pipeline.snapshot.catalog import Catalog


def _days(median: float | None) -> str:
    return "" if median is None else f"{median:,g}"


def scoreboard_metadata(catalog: Catalog, links: PageLinks) -> dict[str, Any]:
    """Returns the metadata entries. Call this inside `store.snapshot()`.

    This reads the tenant's whole history, unless its scoreboard has been built since it last changed.
    """
    from concelier_pipeline.queries.stored_scoreboard import stored_scoreboard

    lines = stored_scoreboard(catalog)
    # Each table is kept short, because the UI hides long Markdown.
    pairs = [(f"{literal(line.source)} v {literal(line.other)}", line) for line in lines if line.other]
    firsts = [
        (name, line.compared, line.was_first, line.same_day, line.was_later, _days(line.median_days_later))
        for name, line in pairs
        if line.compared
    ]
    changes = [
        (name, line.flaws, line.range_changed, line.rating_changed, f"{line.yielded:,} of {line.conflicts:,}")
        for name, line in pairs
    ]
    return {
        "scoreboard": dg.MetadataValue.url(f"{links.front}scoreboard"),
        "who was first": table(("source", "flaws>", "first>", "same day>", "later>", "median days later>"), firsts),
        "who changed or yielded": table(("source", "flaws>", "ranges>", "ratings>", "yielded>"), changes),
    }
