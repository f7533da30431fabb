"""Serves the page that checks purls, CPEs or an SBOM."""

from functools import partial
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES, MAX_BODY_BYTES, sbom_within_limit
from concelier_pipeline.web.pages import uploads
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import VisitedTenant, files_of, read_form

router = APIRouter()


def _page(
    request: Request, reader: TenantReader, typed: str = "", report: MatchReport | None = None, fault: str | None = None
) -> Response:
    return page(
        request,
        "check",
        400 if fault else 200,
        tenant=reader.name,
        typed=typed,
        report=report,
        fault=fault,
        as_of=request.query_params.get("asOf") if request.method == "GET" else None,
        # The back-test's page takes the same parameters as this page.
        backtest_query=request.url.query if request.method == "GET" else None,
        not_kept=request.method == "POST",
    )


@router.get("/t/{tenant}/check")
async def check(
    request: Request, reader: VisitedTenant, packages: str = "", sbom: str = "", vex: str = "", as_of: AsOf = None
) -> Response:
    if sbom or vex:
        reader.require_token()
    return await reader.read(partial(_check, request, reader, packages, sbom, vex, as_of))


def _check(
    request: Request, reader: TenantReader, typed: str, upload: str, vex: str, as_of: str | None, store: Store
) -> Response:
    if not (typed.split() or upload):
        return _page(request, reader)
    settings = reader.worker.settings
    try:
        sboms = [sbom_within_limit(uploads.kept(settings.home, reader.name, upload), "the SBOM")] if upload else []
        statements = read_vex(uploads.kept(settings.home, reader.name, vex), "the VEX file") if vex else []
        report = match(
            catalog_of(store, as_of or None), settings, typed.split(), sboms, MAX_ANSWER_BYTES, Vex(statements)
        )
    except (UsageError, NotFoundError) as error:
        return _page(request, reader, typed, fault=str(error))
    return _page(request, reader, typed, report)


@router.post("/t/{tenant}/check")
async def upload_sbom(request: Request, reader: VisitedTenant) -> Response:
    """Keeps the files, and leads to their findings. Without a token, it shows the findings and keeps nothing."""
    form = await read_form(request, MAX_BODY_BYTES)
    sbom_name, sbom_data = next(iter((await files_of(form, "sbom")).items()), ("the SBOM", b""))
    vex_file = next(iter((await files_of(form, "vex")).items()), None)
    settings, uploader = reader.worker.settings, reader.caller.id

    def answer(store: Store) -> Response:
        try:
            sbom = sbom_within_limit(sbom_data, sbom_name)
            statements = read_vex(vex_file[1], vex_file[0]) if vex_file else []
            if uploader is None:
                report = match(catalog_of(store), settings, [], [sbom], MAX_ANSWER_BYTES, Vex(statements))
                return _page(request, reader, report=report)
        except UsageError as error:
            return _page(request, reader, fault=str(error))
        keep = partial(uploads.keep, settings.home, reader.name, uploader)
        names = {"sbom": keep(sbom_data)} | ({"vex": keep(vex_file[1])} if vex_file else {})
        return see_other(f"{tenant_path(reader.name)}check?{urlencode(names)}")

    # The work goes through the store, so that no upload is kept for a tenant that does not exist.
    return await reader.read(answer)
