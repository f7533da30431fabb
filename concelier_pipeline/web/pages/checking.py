"""The page that checks purls, CPEs or an SBOM."""

from collections import defaultdict
from functools import partial

from fastapi import APIRouter, Request, Response
from starlette.datastructures import UploadFile

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access import TenantReader
from concelier_pipeline.web.pages import uploads
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import VisitedTenant, read_form
from concelier_pipeline.web.routes.match import MAX_ANSWER_BYTES, MAX_BODY_BYTES, sbom_within_limit

router = APIRouter()


def _page(
    request: Request, reader: TenantReader, typed: str = "", report: MatchReport | None = None, fault: str | None = None
) -> Response:
    unchecked = defaultdict(list)
    for one in report.unchecked if report else ():
        unchecked[one.reason].append(one.component)
    values = {"tenant": reader.name, "typed": typed, "report": report, "unchecked": unchecked, "fault": fault}
    return page(request, "check", 400 if fault else 200, **values)


@router.get("/t/{tenant}/check")
async def check(request: Request, reader: VisitedTenant, packages: str = "", sbom: str = "") -> Response:
    return await reader.read(partial(_check, request, reader, packages, sbom))


def _check(request: Request, reader: TenantReader, typed: str, upload: str, store: Store) -> Response:
    if not (typed.split() or upload):
        return _page(request, reader)
    settings = reader.worker.settings
    try:
        sboms = [sbom_within_limit(uploads.kept(settings.home, reader.name, upload), "the SBOM")] if upload else []
        report = match(catalog_of(store), settings, typed.split(), sboms, MAX_ANSWER_BYTES)
    except (UsageError, NotFoundError) as error:
        return _page(request, reader, typed, fault=str(error))
    return _page(request, reader, typed, report)


@router.post("/t/{tenant}/check")
async def upload_sbom(request: Request, reader: VisitedTenant) -> Response:
    form = await read_form(request, MAX_BODY_BYTES)
    file = form.get("sbom")
    data, name = (await file.read(), file.filename) if isinstance(file, UploadFile) else (b"", None)
    await form.close()

    def keep(_: Store) -> Response:
        try:
            sbom_within_limit(data, name or "the SBOM")
        except UsageError as error:
            return _page(request, reader, fault=str(error))
        kept = uploads.keep(reader.worker.settings.home, reader.name, data)
        return see_other(f"{tenant_path(reader.name)}check?sbom={kept}")

    # Through the store, so that nothing is kept for a tenant that does not exist.
    return await reader.read(keep)
