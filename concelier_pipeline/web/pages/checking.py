"""The page that checks purls, CPEs or an SBOM."""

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
from concelier_pipeline.web.access import TenantReader
from concelier_pipeline.web.pages import uploads
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import VisitedTenant, files_of, read_form
from concelier_pipeline.web.parameters import AsOf
from concelier_pipeline.web.sbom_bodies import MAX_ANSWER_BYTES, MAX_BODY_BYTES, sbom_within_limit

router = APIRouter()


def _page(
    request: Request, reader: TenantReader, typed: str = "", report: MatchReport | None = None, fault: str | None = None
) -> Response:
    values = {"tenant": reader.name, "typed": typed, "report": report, "fault": fault}
    values["as_of"] = request.query_params.get("asOf")
    return page(request, "check", 400 if fault else 200, **values)


@router.get("/t/{tenant}/check")
async def check(
    request: Request, reader: VisitedTenant, packages: str = "", sbom: str = "", vex: str = "", as_of: AsOf = None
) -> Response:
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
    form = await read_form(request, MAX_BODY_BYTES)
    name, data = next(iter((await files_of(form, "sbom")).items()), ("the SBOM", b""))
    documents = await files_of(form, "vex")

    def keep(_: Store) -> Response:
        try:
            sbom_within_limit(data, name)
            for document_name, document in documents.items():
                read_vex(document, document_name)
        except UsageError as error:
            return _page(request, reader, fault=str(error))
        kept = partial(uploads.keep, reader.worker.settings.home, reader.name)
        query = urlencode({"sbom": kept(data), "vex": list(map(kept, list(documents.values())[:1]))}, doseq=True)
        return see_other(f"{tenant_path(reader.name)}check?{query}")

    # Through the store, so that nothing is kept for a tenant that does not exist.
    return await reader.read(keep)
