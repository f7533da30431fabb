"""Serves the page that checks purls, CPEs or an SBOM."""

from functools import partial
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.gate.checking import CheckRequest, check
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.typed import read_typed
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

_LONGEST_FILE_NAME = 255


class _Asked(NamedTuple):
    """Holds the parameters of the page's address."""

    typed: str = ""
    # The names under which the uploaded SBOM and VEX file are kept, and the names that their files had.
    upload: str = ""
    vex_upload: str = ""
    file: str = ""
    vex_file: str = ""
    as_of: str | None = None


def _page(
    request: Request, reader: TenantReader, asked: _Asked, report: MatchReport | None = None, fault: str | None = None
) -> Response:
    return page(
        request,
        "check",
        400 if fault else 200,
        tenant=reader.name,
        reader=reader,
        asked=asked,
        report=report,
        fault=fault,
        as_of=asked.as_of,
        unreadable=[line for sbom in read_typed(asked.typed).unreadable for line in sbom.unusable],
        # The back-test's page takes the same parameters as this page.
        backtest_query=request.url.query if request.method == "GET" else None,
        not_kept=request.method == "POST",
    )


@router.get("/t/{tenant}/check")
async def check_page(
    request: Request,
    reader: VisitedTenant,
    packages: str = "",
    sbom: str = "",
    vex: str = "",
    file: str = "",
    vex_file: Annotated[str, Query(alias="vexFile")] = "",
    as_of: AsOf = None,
) -> Response:
    if sbom or vex:
        reader.require_token()
    asked = _Asked(packages, sbom, vex, file, vex_file or "vex.json", as_of or None)
    return await reader.read(partial(_check, request, reader, asked))


def _check(request: Request, reader: TenantReader, asked: _Asked, store: Store) -> Response:
    (purls, unreadable), settings = read_typed(asked.typed), reader.worker.settings
    if not (purls or unreadable or asked.upload):
        return _page(request, reader, asked)
    kept = partial(uploads.kept, settings.home, reader.name)
    try:
        sboms = [sbom_within_limit(kept(asked.upload), "the SBOM")._replace(file=asked.file)] if asked.upload else []
        vex = Vex(read_vex(kept(asked.vex_upload), asked.vex_file) if asked.vex_upload else [])
        to_check = CheckRequest(purls, [*sboms, *unreadable], vex)
        report = check(catalog_of(store, asked.as_of), settings, to_check, MAX_ANSWER_BYTES)
    except (UsageError, NotFoundError) as error:
        return _page(request, reader, asked, fault=str(error))
    return _page(request, reader, asked, report)


@router.post("/t/{tenant}/check")
async def upload_sbom(request: Request, reader: VisitedTenant) -> Response:
    """Keeps the files, and leads to their findings. Without a token, it shows the findings and keeps nothing."""
    form = await read_form(request, MAX_BODY_BYTES)
    sbom_name, sbom_data = next(iter((await files_of(form, "sbom")).items()), ("the SBOM", b""))
    vex_file = next(iter((await files_of(form, "vex")).items()), None)
    settings, uploader, file = reader.worker.settings, reader.caller.id, shortened(sbom_name, _LONGEST_FILE_NAME)

    def answer(store: Store) -> Response:
        try:
            sbom = sbom_within_limit(sbom_data, sbom_name)._replace(file=file)
            vex = Vex(read_vex(vex_file[1], vex_file[0]) if vex_file else [])
            if uploader is None:
                report = check(catalog_of(store), settings, CheckRequest([], [sbom], vex), MAX_ANSWER_BYTES)
                return _page(request, reader, _Asked(), report)
        except UsageError as error:
            return _page(request, reader, _Asked(), fault=str(error))
        keep = partial(uploads.keep, settings.home, reader.name, uploader)
        names = {"sbom": keep(sbom_data), "file": file}
        names |= {"vex": keep(vex_file[1]), "vexFile": vex_file[0][:_LONGEST_FILE_NAME]} if vex_file else {}
        return see_other(f"{tenant_path(reader.name)}check?{urlencode(names)}")

    # The work goes through the store, so that no upload is kept for a tenant that does not exist.
    return await reader.read(answer)
