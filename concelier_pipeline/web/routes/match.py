import re
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import TooLargeError
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access import CurrentTenant
from concelier_pipeline.web.bodies import parse_struct, read_body
from concelier_pipeline.web.openapi import TENANT_ERRORS, TOO_LARGE, json_body, returns, schema_reference
from concelier_pipeline.web.parameters import AsOf
from concelier_pipeline.web.responses import bytes_response

MAX_BODY_BYTES = 32 << 20
MAX_ANSWER_BYTES = 16 << 20
MAX_PURLS = 20_000
# A `<` after any byte-order mark, white space, and the zero bytes of UTF-16 and UTF-32.
_XML_START = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*<")

router = APIRouter(responses=TENANT_ERRORS)


class Purls(Struct, forbid_unknown_fields=True):
    purls: Annotated[list[str], Meta(min_length=1, max_length=MAX_PURLS)]


class _PurlsOrSbom(Struct):
    """Tells whether a body has `purls`, without building the rest of it in memory."""

    purls: Raw | UnsetType = UNSET


@router.post(
    "/v1/lnm/match",
    responses=returns(MatchReport) | TOO_LARGE,
    openapi_extra=json_body({"anyOf": [schema_reference(Purls), {"type": "object"}]}),
)
async def match_packages(request: Request, tenant: CurrentTenant, as_of: AsOf = None) -> Response:
    """The flaws that affect some purls or CPEs, or the components of a CycloneDX or SPDX document, and who says so."""
    body = await read_body(request, MAX_BODY_BYTES)
    return bytes_response(await tenant.read(partial(_report, body, as_of, tenant.worker.settings)))


def _report(body: bytes, as_of: str | None, settings: Settings, store: Store) -> bytes:
    purls, sboms = _purls_and_sboms(body)
    return canonical_json(match(catalog_of(store, as_of), settings, purls, sboms, MAX_ANSWER_BYTES))


def _purls_and_sboms(body: bytes) -> tuple[list[str], list[Sbom]]:
    if not _XML_START.match(body) and parse_struct(body, _PurlsOrSbom).purls is not UNSET:
        return parse_struct(body, Purls).purls, []
    return [], [sbom_within_limit(body, "the body has no `purls`, so it was read as an SBOM")]


def sbom_within_limit(data: bytes, name: str) -> Sbom:
    sbom = read_sbom(data, name)
    if len(sbom.components) + len(sbom.by_cpe) > MAX_PURLS:
        raise TooLargeError(f"the SBOM has over {MAX_PURLS:,} purls; `concelier match --sbom` takes more")
    return sbom
