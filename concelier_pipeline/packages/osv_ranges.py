"""OSV's range events as spans."""

from concelier_pipeline.model.observation import Range
from concelier_pipeline.packages.text_ranges import text_spans, unreadable
from concelier_pipeline.packages.timeline import AFTER, BEFORE, Cut, Span, VersionState, everywhere, unknown
from concelier_pipeline.packages.versions import UNORDERED, SortKey, sort_key

# RustSec writes the least SemVer version where others write 0.
FROM_THE_START = ("0", "0.0.0-0")
# OSV leaves ties open. In this order, a range that ends where the next one starts leaves no hole.
_EVENTS = ("fixed", "introduced", "last_affected")


def osv_spans(scheme: str, osv_range: Range, state: VersionState, last_known: str | None) -> list[Span]:
    if scheme == UNORDERED and osv_range.type != "SEMVER":
        return [everywhere(unknown("this ecosystem's version order is not known"))]
    events = [(kind, text) for event in osv_range.events for kind, text in event.items()]
    if not any(kind == "introduced" for kind, _ in events):
        return [everywhere(unknown("a range has no start"))]

    if sorted(kind for kind, _ in events) == ["fixed", "introduced"]:
        start, fix = (dict(events)[kind] for kind in ("introduced", "fixed"))
        # Alpine's mark for a package that was never affected.
        if fix == "0":
            return []
        keys = sort_key(scheme, start), sort_key(scheme, fix)
        # Sorted, these would leave a range with no end, and call every later version affected.
        if start not in FROM_THE_START and keys[0] is not None and keys[1] is not None and keys[1] < keys[0]:
            return [everywhere(unknown(f"the source's range starts at {start[:80]}, above its fix {fix[:80]}"))]
    inside = endless_limit = False
    walk: list[tuple[SortKey, int, str]] = []
    limits = []
    for kind, text in events:
        if kind == "introduced" and text in FROM_THE_START:
            inside = True
        elif kind == "limit" and "*" in text:
            endless_limit = True
        elif (version := sort_key(scheme, text)) is None:
            return [everywhere(unreadable(text))]
        elif kind == "limit":
            limits.append((version, BEFORE))
        elif kind == "fixed" and walk and walk[-1] == (version, _EVENTS.index("introduced"), "introduced"):
            # Fixed where it starts, as RustSec writes a branch that was never affected. Sorted, it would have no end.
            walk.pop()
        elif kind in _EVENTS:
            walk.append((version, _EVENTS.index(kind), kind))

    spans = []
    low: Cut | None = None
    for version, _, kind in sorted(walk):
        if kind == "introduced" and not inside:
            low = (version, BEFORE)
        elif kind != "introduced" and inside:
            spans.append(Span(low, (version, BEFORE if kind == "fixed" else AFTER), state))
        inside = kind == "introduced"
    if inside:
        spans += _open_ended(scheme, low, state, last_known)
    if limits and not endless_limit:
        limit = max(limits)
        return [span._replace(high=min(span.high or limit, limit)) for span in spans]
    return spans


def _open_ended(scheme: str, low: Cut | None, state: VersionState, last_known: str | None) -> list[Span]:
    if not last_known:
        return [Span(low, None, state)]
    known = text_spans(scheme, last_known, state)[0]
    above = unknown(f"the version lies above the last known affected bound, {last_known[:80]}")
    return [known._replace(low=low), Span(low, None, above)]
