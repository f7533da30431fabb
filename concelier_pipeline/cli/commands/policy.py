"""`concelier policy`: previews what another ranking of the sources would change."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import console, say, table, text, warn, write_json
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.linkset import Rule
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.queries import preview as previewing
from concelier_pipeline.queries.preview import Reranking
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state

app = typer.Typer(name="policy", help="Try out another ranking of a tenant's sources.", no_args_is_help=True)

_EXAMPLES = 3


def _as_json(changes: Iterable[Reranking], policy: Policy, total: int) -> Iterator[bytes]:
    """Yields the preview as JSON in small chunks, because the changes may include every linkset of the tenant."""
    yield b'{"changes":['
    count = 0
    for count, change in enumerate(changes, 1):
        yield b",\n" * (count > 1) + canonical_json(change)
    yield b'],"changed":%d,"linksets":%d,"policy":%s}\n' % (count, total, canonical_json(policy))


def _print_changes(changes: Iterable[Reranking], total: int) -> None:
    counts: Counter[tuple[str, str, Rule]] = Counter()
    examples: dict[tuple[str, str, Rule], list[str]] = {}
    for change in changes:
        kind = change.before.source, change.after.source, change.decided_by
        counts[kind] += 1
        if counts[kind] <= _EXAMPLES:
            examples.setdefault(kind, []).append(change.advisory_id)
    say(f"{counts.total():,} of {total:,} linksets would get another first member. Nothing was written.")
    if counts:
        listing = table("First today", "Would be", "By", "Linksets>", "Such as")
        for kind, count in counts.most_common():
            listing.add_row(*map(text, (*kind, f"{count:,}", ", ".join(examples[kind]))))
        console().print("", listing)
    if any(count > _EXAMPLES for count in counts.values()):
        say("", "--json lists them all.")


@app.command()
def preview(
    file: Annotated[
        Path,
        typer.Argument(
            help="The ranking to try: a TOML file with `ranks` and `confidence`, or a whole concelier.toml."
        ),
    ],
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show the flaws for which another record would come first under this ranking, and by which rule."""
    policy = previewing.read_policy(file, tenant)
    with open_store(load_settings(), tenant) as store, store.snapshot():
        state = load_state(store)
        if policy == Policy():
            warn(f"note: {file} sets no rank or confidence for tenant {tenant}, so the defaults are previewed")
        if unknown := sorted({*policy.ranks, *policy.confidence} - set(state.sources)):
            warn(f"note: tenant {tenant} has no records from {', '.join(unknown)}")
        changes, total = previewing.preview(catalog_of(store), policy), state.tally.get("linksets", 0)
        if as_json:
            write_json(_as_json(changes, policy, total))
        else:
            _print_changes(changes, total)
