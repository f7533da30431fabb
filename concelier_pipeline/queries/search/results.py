"""Writes a page of search results as JSON, for the API and the command."""

from collections.abc import Collection
from typing import Any

from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import Found
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.store.documents import linkset_document

# These fields are left out unless a request asks for them with `includeObservations`.
MEMBER_FIELDS = (
    "members",
    "claims",
    "precedence",
    "relationships",
    "covers",
    "scorers",
    "exploitation",
    "fixCommits",
    "pairings",
)


def page_document(found: Found, asked: Search, left_out: Collection[str] = MEMBER_FIELDS) -> dict[str, Any]:
    rows, items = [row for page in found.pages() for row in page], []
    scores, decisions = epss_of(found.catalog, found.keys), decisions_of(found.catalog, rows)
    corrections = Corrections(found.catalog)
    for row in rows:
        document = linkset_document(found.catalog.store.tenant, row)
        items.append(
            {name: value for name, value in document.items() if name not in left_out}
            | {"publishedAt": row.published_at, "modifiedAt": row.modified_at, "severity": row.severity}
            | {"epss": scores.get(row.key), "decisions": decisions.get(row.key, [])}
            | {"corrections": corrections.of_flaw(row.key)}
            | ({"watchedBy": watches} if (watches := found.watches_of(row.key)) else {})
        )
    page = {"items": items, "page": asked.page, "pageSize": asked.page_size, "total": found.total}
    return page | {"publishing": True} if found.publishing else page
