"""Affected versions in a few words, for a person."""

from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.model.text import listed

_SIGNS = {
    "introduced": ">=",
    "fixed": "<",
    "limit": "<",
    "last_affected": "<=",
    "lessThan": "<",
    "lessThanOrEqual": "<=",
    "versionStartIncluding": ">=",
    "versionStartExcluding": ">",
    "versionEndIncluding": "<=",
    "versionEndExcluding": "<",
    "range": "",
}


def _range(span: Range) -> str:
    if span.type == "GIT":
        return "a range of commits"
    events = (sorted(event.items(), key=lambda item: "Start" not in item[0]) for event in span.events)
    bounds = [_SIGNS[word] + value for event in events for word, value in event if word in _SIGNS]
    if span.type == "CVE5" and span.events:
        entry = span.events[0]
        start = entry.get("version", "")
        bounds.insert(0, (f">={start}" if any(map(str.isdigit, start)) else ">=0") if bounds else start)
        if entry.get("status") != "affected":
            bounds.append(f"({entry.get('status')})")
    # One range of OSV's may start several times.
    parts = (("; " if bound.startswith(">") else " ") + bound for bound in bounds if bound not in (">=0", "vers:all/*"))
    return "".join(parts).lstrip("; ") or "all versions"


def entry_text(entry: Affected, most: int | None) -> str:
    name = entry.package or entry.purl or next(iter(entry.cpes), "")
    spans = listed(map(_range, entry.ranges), most, "; ") or listed(entry.versions, most)
    notes = ", ".join(filter(None, (entry.release, "" if entry.status == "affected" else entry.status)))
    return " ".join(filter(None, (name, spans, notes and f"({notes})")))[: 200 if most else None]
