"""`concelier decide`: records or withdraws decisions on conflicts."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Author, SeenDryRun, Tenant, why_or_placeholder
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.model.text import shortened
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.decision_log import Decided

app = typer.Typer()


@app.command()
def decide(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="The ids of the flaws to decide.", show_default=False)
    ] = None,
    why: Annotated[
        str | None,
        Option(help="The reason in words, for whoever reads the decision later. Optional in a dry run."),
    ] = None,
    reason: Annotated[str | None, Option(help=f"The conflict: {', '.join(REASONS)}.")] = None,
    prefer: Annotated[str | None, Option(metavar="SOURCE", help="Follow this source in `match`.")] = None,
    scorer: Annotated[
        str | None,
        Option(
            help="With --prefer: follow the rating of this organisation within the source's record, such as CISA-ADP."
        ),
    ] = None,
    record: Annotated[
        str | None,
        Option(metavar="ID", help="With --prefer: follow this record, if the source has several records for the flaw."),
    ] = None,
    span: Annotated[
        list[str] | None,
        Option(
            help="Decide only this span of disputed versions. Give the id that `concelier show` prints for the span,"
            " or a version inside it."
        ),
    ] = None,
    acknowledge: Annotated[
        bool, Option("--acknowledge", help="Mark the conflict as reviewed, without following any source.")
    ] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="Withdraw the decisions on this conflict.")] = False,
    decision: Annotated[
        int | None, Option(metavar="NUMBER", help="With --withdraw: withdraw only the decision with this number.")
    ] = None,
    undo: Annotated[
        str | None, Option(metavar="BATCH", help="Withdraw every decision that was saved in this batch.")
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="TIME", help="The time at which the decision stops applying.")
    ] = None,
    author: Author = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="FILTER=VALUE",
            help="In place of ids, decide every open conflict that this search filter finds, such as source=pysec.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would be decided, and what would change.")
    ] = False,
    seen: SeenDryRun = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Settle a conflict between sources, by following one source or by acknowledging the conflict.

    The decision holds until a source changes its claim.
    """
    from concelier_pipeline.operations import decide as deciding
    from concelier_pipeline.queries.search.filters import search_of_pairs

    is_ruling = any((where, prefer, acknowledge, scorer, record, span, expires))
    if undo is not None and (is_ruling or names or reason or withdraw):
        raise UsageError("--undo takes only a batch and --why")
    if undo is None and bool(names) == bool(where):
        raise UsageError("give the ids of flaws, or a search with --where")
    if undo is None and not reason:
        raise UsageError(f"give the conflict with --reason: {', '.join(REASONS)}")
    if withdraw and is_ruling:
        raise UsageError("--withdraw takes only ids, --reason, --decision and --why")
    if decision is not None and not withdraw:
        raise UsageError("--decision goes with --withdraw")
    author, reason = author or getpass.getuser(), reason or ""
    why = why_or_placeholder(why, dry_run)
    ruling = deciding.Ruling(reason, why, author, prefer, acknowledge, scorer, expires, record, span or None)
    with open_store(load_settings(), tenant) as store:
        if undo is not None:
            decided = deciding.undo_batch(store, undo, why, author, seen=seen, dry_run=dry_run)
        elif withdraw:
            decided = deciding.withdraw(
                store, names or [], reason, why, author, decision_id=decision, seen=seen, dry_run=dry_run
            )
        elif where:
            search = search_of_pairs(map(_filter_and_value, where))
            decided = deciding.decide_matching(store, search, ruling, seen, dry_run)
        else:
            decided = deciding.decide(store, names or [], ruling, seen=seen, dry_run=dry_run)
    if not (decided.decisions or decided.skipped):
        raise NotFoundError(f"the search finds no open {reason}")
    _report(decided, dry_run, as_json)


def _filter_and_value(pair: str) -> tuple[str, str]:
    """Splits a `--where` argument into the filter's name and its value.

    An empty value is refused, because it would widen the search and so decide more conflicts than the user meant.
    """
    name, _, value = pair.partition("=")
    if not value.strip():
        raise UsageError(
            f"--where takes a filter and its value, such as source=pysec or q=words, and not {shortened(pair)!r}"
        )
    return name, value


def _report(decided: "Decided", dry_run: bool, as_json: bool) -> None:
    from concelier_pipeline.cli.render.decided import decided_lines

    if as_json:
        print_json(decided)
    else:
        say(*decided_lines(decided, dry_run))
    if any(claim.product for decision in decided.decisions for claim in decision.followed):
        warn("notice: that source names a product and no package, so `match` cannot follow its versions.")
    if decided.skipped:
        warn(*(f"skipped: {skipped.advisory_id}: {skipped.cause}" for skipped in decided.skipped))
        raise typer.Exit(DONE_WITH_PROBLEMS)
