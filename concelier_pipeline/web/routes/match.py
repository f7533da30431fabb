import re
from functools import partial
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from starlette.responses import Response

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.inputs import decode_body, read_body
from concelier_pipeline.web.operations import AsOfQuery, Call, Operation, encoded_response
from concelier_pipeline.web.problems import Refusal

MOST_MATCH_BYTES = 32 << 20
MOST_ANSWER_BYTES = 16 << 20
MOST_PURLS = 20_000
# Whatever the encoding.
_XML = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*<")


class Purls(Struct, forbid_unknown_fields=True):
    purls: Annotated[list[str], Meta(min_length=1, max_length=MOST_PURLS)]


class _EitherBody(Struct):
    purls: Raw | UnsetType = UNSET


async def match_packages(call: Call, query: AsOfQuery) -> Response:
    body = await read_body(call, MOST_MATCH_BYTES)
    report = partial(_report, body, query.as_of, call.worker.settings)
    return encoded_response(await call.worker.stores.read(call.tenant, report))


def _report(body: bytes, as_of: str | None, settings: Settings, store: Store) -> bytes:
    purls, sboms = _components(body)
    return canonical_json(match(catalog_of(store, as_of), settings, purls, sboms, MOST_ANSWER_BYTES))


def _components(body: bytes) -> tuple[list[str], list[Sbom]]:
    if not _XML.match(body) and decode_body(body, _EitherBody).purls is not UNSET:
        return decode_body(body, Purls).purls, []
    sbom = read_sbom(body, "the body has no `purls`, so it was read as an SBOM")
    if len(sbom.components) > MOST_PURLS:
        raise Refusal(413, "too_large", f"the SBOM has over {MOST_PURLS:,} purls; `concelier match --sbom` takes more")
    return [], [sbom]


OPERATIONS = (
    Operation(
        "POST",
        "/v1/lnm/match",
        "The flaws that affect some purls, or the components of a CycloneDX or SPDX document, and who says so.",
        match_packages,
        MatchReport,
        AsOfQuery,
        bodies=(Purls, dict[str, Any]),
    ),
)
