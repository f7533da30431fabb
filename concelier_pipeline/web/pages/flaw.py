"""Serves a flaw's page, and the pages of its members' upstream records."""

from collections import defaultdict
from functools import partial
from itertools import groupby
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.severity import BANDS, band_of_score, band_of_word
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.queries.corrections.subject import named_purls, purl_to_correct
from concelier_pipeline.queries.flaw import Flaw, flaw_of, watches_hit_by
from concelier_pipeline.queries.history.absence import absence_at
from concelier_pipeline.queries.history.entries import condensed
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.snapshot.stored_records import current_copy, upstream_records
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.tables import OBSERVATIONS
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.cvss_grid import cvss_grids
from concelier_pipeline.web.pages.decision_forms import DecisionForms, RefusedForm
from concelier_pipeline.web.pages.queue_place import QueuePlace
from concelier_pipeline.web.pages.rendering import HEADERS, page
from concelier_pipeline.web.pages.version_lines import version_lines
from concelier_pipeline.web.pages.visitors import VisitedTenant

# The most bytes of a record that its page shows. A browser takes seconds to lay out more.
_MOST_RECORD_BYTES = 1 << 20

router = APIRouter()


@router.get("/t/{tenant}/flaws/{advisory_id:path}")
async def flaw(
    request: Request, reader: VisitedTenant, advisory_id: str, as_of: Annotated[str, Query(alias="asOf")] = ""
) -> Response:
    return await reader.read(partial(flaw_page, request, reader, advisory_id, as_of or None))


def flaw_page(
    request: Request,
    reader: TenantReader,
    advisory_id: str,
    as_of: str | None,
    store: Store,
    refused: RefusedForm | None = None,
) -> Response:
    try:
        catalog = catalog_of(store, as_of)
        row = look_up(catalog, advisory_id)
    except NotFoundError:
        if as_of is None:
            raise
        absence = absence_at(store, advisory_id, as_of)
        return page(request, "absent_flaw", 404, tenant=reader.name, as_of=as_of, absence=absence, day=absence.at[:10])
    found = flaw_of(catalog, row)
    linkset = found.linkset
    members = {(m.source, m.advisory_id): (m, scoped) for m, scoped in zip(linkset.members, found.members, strict=True)}
    sources = [(place, *members[place.source, place.advisory_id]) for place in linkset.precedence]
    in_order = [scoped for _, _, scoped in sources]
    try:
        entries = history(store, linkset.advisory_id, as_of).entries
    except NotFoundError:
        # Under today's rules the linkset exists at that time, but the run of that time did not publish it, so it has
        # no history.
        entries = ()
    return page(
        request,
        "flaw",
        refused.status if refused else 200,
        tenant=reader.name,
        reader=reader,
        as_of=as_of,
        day=catalog.moment.at[:10] if catalog.moment else "",
        moment=catalog.moment,
        linkset=linkset,
        joined=found.joined,
        sources=sources,
        watched=watches_hit_by(catalog, reader.worker.settings, row.advisory_id) if reader.caller.has_token else None,
        grids=cvss_grids(in_order),
        lines=version_lines(linkset, in_order),
        ratings=_ratings,
        views=found.views,
        forms=DecisionForms(catalog, row.key),
        refused=refused,
        done=request.query_params.getlist("done"),
        place=QueuePlace.of(refused.typed if refused else request.query_params),
        own_source=OWN_SOURCE,
        just_corrected=request.query_params.get("corrected"),
        named_purls=partial(named_purls, row),
        purl_to_correct=purl_to_correct,
        edited=request.query_params.get("edited"),
        descriptions=found.distinct_descriptions(),
        related=found.related(),
        links=_links(found),
        timeline=[(at, list(same_time)) for at, same_time in groupby(condensed(entries), lambda entry: entry.at)][::-1],
    )


def _ratings(member: ScopedMember) -> list[tuple[str | None, float | None, bool]]:
    """Returns the member's severity bands, highest first, each with its highest score and whether that is relayed.

    CVSS 2 scores have no band here. If the member has no band at all, its first score is returned without one.
    """
    severities = member.counted.severities
    by_band: dict[str, tuple[float | None, bool]] = {}
    for severity in sorted(severities, key=lambda severity: severity.score or 0):
        if word := band_of_word(severity.label or "") if severity.system != "cvssv2" else None:
            by_band.setdefault(word, (None, bool(severity.relays)))
        if severity.score is not None and severity.system != "cvssv2":
            by_band[band_of_score(severity.score)] = severity.score, bool(severity.relays)
    banded = [(band, *by_band[band]) for band in reversed(BANDS) if band in by_band]
    return [*banded] or [(None, severity.score, bool(severity.relays)) for severity in severities[:1]]


def _links(found: Flaw) -> list[tuple[str, str, str]]:
    """Returns each URL once, with its types and the sources that cite it. Links to fixes come first."""
    by_url = defaultdict(list)
    for link in sorted(found.joined.links, key=lambda link: not link.fix):
        by_url[link.url].append(link)
    return [
        (
            url,
            listed((kind for link in links for kind in link.types), None),
            listed((link.source for link in links), None),
        )
        for url, links in by_url.items()
    ]


@router.get("/t/{tenant}/records/{observation_id}")
async def record(request: Request, reader: VisitedTenant, observation_id: str, raw: bool = False) -> Response:
    def read(store: Store) -> Response:
        if not (row := get_one(store, OBSERVATIONS, observation_id)):
            raise NotFoundError(f"no record has the id {shortened(observation_id)!r}")
        upstream = upstream_records(store, [row.id])[row.id]
        if raw:
            return Response(upstream, headers=HEADERS, media_type="application/json")
        text = msgspec.json.format(upstream)
        shown = text[:_MOST_RECORD_BYTES].decode(errors="ignore")
        is_cut, current = len(text) > _MOST_RECORD_BYTES, current_copy(store, row)
        return page(request, "record", tenant=reader.name, row=row, text=shown, is_cut=is_cut, current=current)

    return await reader.read(read)
