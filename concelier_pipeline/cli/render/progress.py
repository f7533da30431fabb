"""Shows a progress bar while a command works."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from concelier_pipeline.cli.render.output import console
from concelier_pipeline.model.progress import sending_progress_to
from concelier_pipeline.model.text import printable


@contextmanager
def progress_bar() -> Iterator[None]:
    """Shows the stages' progress on standard error, if that is a terminal."""
    screen = console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("Starting", total=None, count="")

        def show(work: str, done: int, total: int | None) -> None:
            count = f"{done:,}" + (f" of {total:,}" if total else "")
            # The total is set directly, because `update` takes None to mean "unchanged". It is one too high, because
            # a full bar stops the clock.
            bar.tasks[0].total = total and total + 1
            bar.update(task, description=printable(work), completed=done, count=count)

        with sending_progress_to(show):
            yield
