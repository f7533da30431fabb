"""Formats one flaw's timeline for the terminal: a block for each run, with a few lines for each change."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.render.output import console, text
from concelier_pipeline.queries.history.entries import Entry, History, condensed

_MOST_VALUES = 4
_WIDTH = 110
_CONTEXT = 30

_STYLES = {
    "joined": "cyan",
    "split": "cyan",
    "conflict-opened": "bold yellow",
    "conflict-closed": "bold green",
    "decided": "green",
    "decision-reopened": "bold yellow",
}


def _clipped(value: str, start: int = 0) -> str:
    part = " ".join(value[start : start + _WIDTH].split())
    return "…" * bool(start) + part + "…" * (len(value) > start + _WIDTH)


def _listed(values: Sequence[str], sign: str, style: str) -> Iterator[Text]:
    if all(len(value) < _CONTEXT for value in values):
        shown = values[: 2 * _MOST_VALUES]
        lines = [", ".join(map(_clipped, shown))] if shown else []
    else:
        shown = values[:_MOST_VALUES]
        lines = [*map(_clipped, shown)]
    yield from (text(sign + line, style) for line in lines)
    if more := len(values) - len(shown):
        yield text(f"{sign}and {more:,} more", "dim")


def _values(entry: Entry) -> Text:
    if not len(entry.before) == len(entry.after) == 1:
        return Text("\n").join([*_listed(entry.before, "- ", "red"), *_listed(entry.after, "+ ", "green")])
    old, new = pair = entry.before[0], entry.after[0]
    # If a value is too long for one line, show the part where the old and the new value begin to differ.
    common_prefix_length = next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(map(len, pair))
    )
    start = max(common_prefix_length - _CONTEXT, 0) if max(map(len, pair)) > _WIDTH else 0
    old, new = _clipped(old, start), _clipped(new, start)
    if len(old + new) < _WIDTH // 2 + 5:
        return text(old, "red") + text(" → ") + text(new, "green")
    return Text("\n").join([text(f"- {old}", "red"), text(f"+ {new}", "green")])


def _derived_fields(entries: list[Entry]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for field, field_entries in groupby(entries, lambda entry: entry.field):
        # Many products often have the same change, so entries with the same old and new values are shown once.
        by_change: dict[object, list[Entry]] = {}
        for entry in field_entries:
            by_change.setdefault((entry.before, entry.after), []).append(entry)
        lines = []
        for first, *others in list(by_change.values())[:_MOST_VALUES]:
            if first.about:
                lines.append(text(_clipped(first.about) + f" and {len(others):,} more" * bool(others), "bold"))
            lines.append(_values(first))
        if more := sum(map(len, list(by_change.values())[_MOST_VALUES:])):
            lines.append(text(f"and {more:,} more", "dim"))
        grid.add_row(text(field), Text("\n").join(lines))
    return grid


def _fields(entries: list[Entry]) -> Iterator[RenderableType]:
    """Yields the changed fields of one revision: first the derived fields, then the upstream fields (`$...`).

    Upstream fields are normally listed by name only. The values of the first few are shown if no derived field
    changed, apart from `modifiedAt`.
    """
    derived = [entry for entry in entries if not str(entry.field).startswith("$")]
    others = entries[len(derived) :]
    if derived:
        yield _derived_fields(derived)
    shown = others[:_MOST_VALUES] if all(entry.field == "modifiedAt" for entry in derived) else []
    for entry in shown:
        yield text(entry.field)
        yield Padding.indent(_values(entry), 2)
    # Only the first four segments of each upstream path are shown.
    if names := [*dict.fromkeys(".".join(str(entry.field).split(".")[:4]) for entry in others[len(shown) :])]:
        more = len(names) - 2 * _MOST_VALUES
        yield text("also " + ", ".join(names[: 2 * _MOST_VALUES]) + f" and {more:,} more" * (more > 0), "dim")


def _change(entries: list[Entry]) -> Iterator[RenderableType]:
    first, last = entries[0], entries[-1]
    if last.kind == "reformatting":
        yield from _change(entries[:-1]) if first is not last else ()
        yield text(f"  {last.sentence}" if first is last else f"    reformatted: {', '.join(last.after)}", "dim")
        return
    # A correction is a revision too, but its sentence says what was stated, and by whom.
    if first.revision and not first.author:
        no_field_changed = first.change == "revised" and not first.field
        verb = "arrived" if first.change == "created" else first.change
        yield (
            text(f"  {first.source}", "bold")
            + text(f" {first.advisory_id} {verb}" + ", with no new value for this flaw" * no_field_changed)
            + text(f"; {first.why}" * bool(first.why), "dim")
        )
        if first.field:
            yield from (Padding.indent(part, 4) for part in _fields(entries))
        return
    for entry in entries:
        yield text(f"  {entry.sentence}", _STYLES.get(entry.change, ""))
        if entry.change == "conflict-opened":
            yield from _listed(entry.after, "    ", "")


def _page(history: History) -> Iterator[RenderableType]:
    yield text(history.advisory_id, "bold") + text("  no longer published" * history.removed, "dim")
    for (at, run_id), entries in groupby(condensed(history.entries), lambda entry: (entry.at, entry.run_id)):
        yield ""
        yield text(f"{at[:10]} {at[11:19]} UTC", "bold") + text(f"  run {run_id}" * bool(run_id), "dim")
        for _, change_entries in groupby(entries, lambda entry: (entry.source, entry.advisory_id, entry.revision)):
            yield from _change(list(change_entries))


def print_history(history: History) -> None:
    screen = console()
    for part in _page(history):
        screen.print(part)
