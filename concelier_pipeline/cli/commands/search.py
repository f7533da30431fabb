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
        Texts,
        typer.Argument(
            metavar="[TEXT]",
            help="Words to find in titles, descriptions, packages and ids. A flaw must have all the words.",
        ),
    ] = None,
    conflict: Annotated[
        Texts, Option(metavar="REASON", help=f"Keep flaws with a conflict of this kind: any, {', '.join(REASONS)}.")
    ] = None,
    decision: Annotated[
        str | None, Option(metavar="STATE", help="Keep flaws with a conflict in this state: open, decided or reopened.")
    ] = None,
    cwe: Annotated[Texts, Option(help="Keep flaws for which some source names this weakness, such as CWE-79.")] = None,
    purl: Annotated[
        Texts,
        Option(
            help="Keep flaws of this package. A version in the purl is ignored; use `concelier match` to check a "
            "version."
        ),
    ] = None,
    cpe: Annotated[
        Texts, Option(help="Keep flaws of this product. Only the CPE's part, vendor and product are compared.")
    ] = None,
    kind: Annotated[Texts, Option(help=f"Keep linksets of this kind: {', '.join(KINDS)}.")] = None,
    source: Annotated[str | None, Option(help="Keep flaws that have a record from this source.")] = None,
    advisory_id: Annotated[
        str | None, Option("--advisory-id", "--cve", "--ghsa", help="Keep the flaw that has this id or alias.")
    ] = None,
    severity_min: Annotated[
        float | None, Option(help="Keep flaws with at least this severity score, from 0 to 10.")
    ] = None,
    severity_max: Annotated[
        float | None, Option(help="Keep flaws with at most this severity score, from 0 to 10.")
    ] = None,
    published_since: Annotated[
        str | None, Option(metavar="TIME", help="Keep flaws published at or after this time.")
    ] = None,
    modified_since: Annotated[
        str | None, Option(metavar="TIME", help="Keep flaws modified at or after this time.")
    ] = None,
    known_exploited: Annotated[
        bool,
        Option(
            "--known-exploited",
            help="Keep flaws that are in CISA's catalogue of known exploited vulnerabilities (KEV).",
        ),
    ] = False,
    sort: Annotated[
        str | None,
        Option(
            help="Sort by modifiedAt, publishedAt, severity, consequence, source or advisoryId. "
            "Add asc or desc to choose the direction."
        ),
    ] = None,
    page: Annotated[int, Option(help="The page of results to show.")] = 1,
    page_size: Annotated[
        int, Option("--page-size", "--limit", help="The number of results on a page, which is at most 200.")
    ] = 50,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Find flaws by words and filters, and list their conflicts.

    If you repeat a filter, a flaw needs to match only one of its values.
    """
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
