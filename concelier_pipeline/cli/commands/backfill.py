"""`concelier backfill`: reads the history of git repositories into a tenant."""

import uuid
from datetime import date
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.cli.render.run_summary import counts_line, listed_examples
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.model.garbage import collect_garbage_rarely
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.problems import open_problems
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.backfill import stage
from concelier_pipeline.stages.backfill.choice import parse_repositories
from concelier_pipeline.stages.run import open_run
from concelier_pipeline.stages.worker_pool import start_early
from concelier_pipeline.store.state import load_state

app = typer.Typer()

_COUNTS = ("added", "revised", "removed")
_MOST_NAMED = 20


@app.command()
def backfill(
    repositories: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=REPO...",
            help="The repositories to read. REPO is a path, a git bundle or a URL. A known public database, such as "
            "pypa or ghsa, needs only its NAME.",
            show_default=False,
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="Stop after this day, as YYYY-MM-DD.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Read the history of git repositories, and publish each day's advisories under that day's date."""
    settings = load_settings()
    request = stage.BackfillRequest(parse_repositories(repositories or (), Path.cwd()), _checked_day(until))
    start_early(settings)
    collect_garbage_rarely()
    try:
        with progress_bar(), open_run(settings, tenant, str(uuid.uuid4())) as run:
            report = stage.backfill(run, request)
            state = load_state(run.store)
            unread = [
                problem for problem in open_problems(run.store, "rejected") if problem.feed in report.repositories
            ]
    except KeyboardInterrupt:
        raise ConcelierError("the backfill was interrupted. Run the same command again to continue it.") from None
    observed = report.observed
    problems = listed_examples("rejected", [f"{file.name}: {file.cause}" for file in unread[:_MOST_NAMED]], len(unread))
    problems += [f"held: {feed}: {cause}" for feed, cause in observed.held.items()]
    warnings = [f"warning: {notice}" for notice in report.notices]
    warnings += listed_examples("broken", observed.broken_versions, observed.broken)
    for line in warnings + problems:
        warn(line)
    counts = {name: getattr(observed, name) for name in _COUNTS}
    if as_json:
        summary = {
            name: value for name, value in msgspec.to_builtins(report).items() if name not in ("observed", "notices")
        }
        totals = {"linksets": state.tally.get("linksets", 0), "digest": state.digest}
        print_json(summary | totals | {"observations": counts, "problems": problems, "warnings": warnings})
    else:
        _print_summary(report, tenant)
        say(counts_line("observations", counts), f"linksets     {state.tally.get('linksets', 0):,}")
        say(f"digest       {state.digest}")
    if problems:
        raise typer.Exit(DONE_WITH_PROBLEMS)


def _checked_day(text: str | None) -> str | None:
    try:
        return None if text is None else date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise UsageError(f"--until takes a day, such as 2022-06-01, and {shortened(repr(text), 40)} is none") from None


def _print_summary(report: stage.Backfilled, tenant: str) -> None:
    days = f"{report.days:,}, from {report.first_day} to {report.last_day}" if report.days else "none were due"
    say(f"days         {days}")
    for feed, read in report.repositories.items():
        say(f"{'':<13}{feed}: {read.commits:,} commits read; its history runs from {read.first_day} to {read.last_day}")
    if report.reached_present:
        say(f"feeds        `concelier run --tenant {tenant}` now fetches the new commits of these repositories")
    else:
        say(f"next         `concelier backfill --tenant {tenant}` continues from there")
