"""Describes affected versions in a few words, for display."""

from collections.abc import Iterator

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.text import listed, shortened


def _bounds(interval: Interval) -> str:
    if interval.is_single_version:
        return str(interval.start)
    start = interval.start and (">=" if interval.includes_start else ">") + interval.start
    end = interval.end and ("<=" if interval.includes_end else "<") + interval.end
    return " ".join(filter(None, (start, end))) or "all versions"


def _interval_texts(entry: Affected) -> Iterator[str]:
    for interval in entry.intervals:
        if interval.order == "commit":
            yield "a range of commits"
        elif interval.start is None or interval.start != interval.end or interval.includes_end:
            words = interval.text if interval.doubt and interval.text else _bounds(interval)
            yield words if interval.status == entry.status else f"{words} ({interval.status})"


def entry_text(entry: Affected, most: int | None) -> str:
    name = entry.package or entry.purl or next(iter(entry.cpes), "")
    spans = listed(dict.fromkeys(_interval_texts(entry)), most, "; ") or listed(entry.versions, most)
    notes = ", ".join(filter(None, (entry.release, "" if entry.status == "affected" else entry.status)))
    text = " ".join(filter(None, (name, spans, notes and f"({notes})")))
    return shortened(text, 200) if most else text
