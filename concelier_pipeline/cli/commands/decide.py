"""`concelier decide`: records or withdraws decisions on conflicts."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.model.text import first_few
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.decide import Decided

app = typer.Typer()

_MOST_LISTED = 20


@app.command()
def decide(
    reason: Annotated[str, Option(help=f"The conflict: {', '.join(REASONS)}.", show_default=False)],
    why: Annotated[str, Option(help="The reason in words, for whoever reads the decision later.", show_default=False)],
    names: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)] = None,
    prefer: Annotated[str | None, Option(metavar="SOURCE", help="Follow this source in `match`.")] = None,
    scorer: Annotated[str | None, Option(help="With --prefer: one of that source's scorers, such as CISA-ADP.")] = None,
    acknowledge: Annotated[bool, Option("--acknowledge", help="It is seen, and it stands.")] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="Withdraw the decision on this conflict.")] = False,
    expires: Annotated[str | None, Option(metavar="TIME", help="When it stops applying.")] = None,
    author: Annotated[str | None, Option(help="By default, your account's name.")] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="FILTER=VALUE", help="In place of ids, every open conflict that a search finds, as in source=pysec."
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be decided.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Settle a conflict: follow one source, or acknowledge it. It holds until a source changes its claim."""
    from concelier_pipeline.operations import decide as deciding
    from concelier_pipeline.queries.search.filters import search_of_pairs

    if bool(names) == bool(where):
        raise UsageError("give the ids of flaws, or a search with --where")
    if withdraw and (where or prefer or acknowledge or scorer or expires):
        raise UsageError("--withdraw takes only ids, --reason and --why")
    ruling = deciding.Ruling(reason, why, author or getpass.getuser(), prefer, acknowledge, scorer, expires)
    with open_store(load_settings(), tenant) as store:
        if withdraw:
            decided = deciding.withdraw(store, names or [], reason, why, ruling.author, dry_run)
        elif where:
            search = search_of_pairs(map(_filter_and_value, where))
            decided = deciding.decide_matching(store, search, ruling, dry_run=dry_run)
        else:
            decided = deciding.decide(store, names or [], ruling, dry_run=dry_run)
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
            f"--where takes a filter and its value, such as source=pysec or q=words, and not {pair[:100]!r}"
        )
    return name, value


def _report(decided: "Decided", dry_run: bool, as_json: bool) -> None:
    from concelier_pipeline.cli.render.conflicts import decision_line

    if as_json:
        print_json(decided)
    else:
        say(
            *first_few(
                (f"{decision.advisory_id} {decision_line(decision)}" for decision in decided.decisions), _MOST_LISTED
            )
        )
        if dry_run or len(decided.decisions) != 1:
            say(f"{len(decided.decisions):,} in all" + ", but this was a dry run: nothing is stored" * dry_run)
    if any(claim.product for decision in decided.decisions for claim in decision.followed):
        warn("notice: that source names a product and no package, so `match` cannot follow its versions.")
    for line in first_few((f"{skipped.advisory_id}: {skipped.cause}" for skipped in decided.skipped), _MOST_LISTED):
        warn(f"skipped: {line}")
    if decided.skipped:
        raise typer.Exit(DONE_WITH_PROBLEMS)
