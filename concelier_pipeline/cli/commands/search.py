"""`concelier search`: finds flaws by words and filters."""

from typing import Annotated

import typer
from typer import Option

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.render.output import print_json, warn
from concelier_pipeline.model.linkset import KINDS, REASONS
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state

app = typer.Typer()

Texts = list[str] | None


@app.command()
def search(
    words: Annotated[
        Texts, typer.Argument(metavar="[TEXT]", help="Words of titles, descriptions, packages and ids. All must occur.")
    ] = None,
    conflict: Annotated[Texts, Option(metavar="REASON", help=f"any, {', '.join(REASONS)}.")] = None,
    decision: Annotated[
        str | None, Option(metavar="STATE", help="Conflicts that are open, decided or reopened.")
    ] = None,
    cwe: Annotated[Texts, Option(help="A weakness that some source names, such as CWE-79.")] = None,
    purl: Annotated[Texts, Option(help="A package. Its version is ignored: `match` gives verdicts.")] = None,
    cpe: Annotated[Texts, Option(help="A product, by the CPE's part, vendor and product.")] = None,
    kind: Annotated[Texts, Option(help=f"{', '.join(KINDS)}.")] = None,
    source: Annotated[str | None, Option(help="It has a member from this source.")] = None,
    advisory_id: Annotated[str | None, Option("--advisory-id", "--cve", "--ghsa", help="This id leads to it.")] = None,
    severity_min: Annotated[float | None, Option(help="From 0 to 10.")] = None,
    severity_max: Annotated[float | None, Option(help="From 0 to 10.")] = None,
    published_since: Annotated[str | None, Option(metavar="TIME")] = None,
    modified_since: Annotated[str | None, Option(metavar="TIME")] = None,
    known_exploited: Annotated[bool, Option("--known-exploited", help="KEV lists it.")] = False,
    sort: Annotated[
        str | None,
        Option(help="modifiedAt, publishedAt, severity, consequence, source or advisoryId; add asc or desc."),
    ] = None,
    page: int = 1,
    page_size: Annotated[int, Option("--page-size", "--limit", help="At most 200.")] = 50,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Find flaws by words and filters, and list conflicts. Of several values for one filter, any will do."""
    from concelier_pipeline.queries.search import searching
    from concelier_pipeline.queries.search.filters import checked_search
    from concelier_pipeline.queries.search.results import page_document

    query = checked_search(
        q=" ".join(words or ()),
        conflict=conflict,
        decision=decision,
        cwe=cwe,
        purl=purl,
        cpe=cpe,
        kind=kind,
        source=source,
        advisory_id=advisory_id,
        severity_min=severity_min,
        severity_max=severity_max,
        published_since=published_since,
        modified_since=modified_since,
        known_exploited=known_exploited or None,
        sort=sort,
        page=page,
        page_size=page_size,
    )
    with open_store(load_settings(), tenant) as store, store.snapshot():
        found = searching.search(store, query, as_of, sees_watches=True)
        for notice in notices_about(found.catalog, load_state(store)):
            warn(f"notice: {notice}")
        if as_json:
            print_json(page_document(found, query))
        else:
            from concelier_pipeline.cli.render.search import print_found

            print_found(found, query)
