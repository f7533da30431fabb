"""Parses a request body that names packages: either an SBOM itself, or an object with purls or an SBOM, and VEX."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from msgspec.structs import replace

from concelier_pipeline.formats.files.json_lines import is_json_lines
from concelier_pipeline.formats.files.wrappers import gunzipped
from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import TooLargeError, UsageError
from concelier_pipeline.queries.gate.sent_files import SentFiles
from concelier_pipeline.queries.match.typed import tidied
from concelier_pipeline.queries.match.vex import Vex
from concelier_pipeline.web.bodies import parse_struct

MAX_BODY_BYTES = 32 << 20
MAX_ANSWER_BYTES = 16 << 20
MAX_PURLS = 20_000


class Packages(Struct, forbid_unknown_fields=True):
    """`purls` or `sbom`. `vex` has VEX documents, as a list or by name; `product` is what the packages are in."""

    purls: Annotated[list[str], Meta(min_length=1, max_length=MAX_PURLS)] | UnsetType = UNSET
    sbom: dict[str, Any] | UnsetType = UNSET
    vex: list[dict[str, Any]] | dict[str, dict[str, Any] | None] = []
    product: str | None = None


class _Keys(Struct, rename="camel"):
    """Tells which top-level keys a body has, without decoding their values."""

    purls: Raw | UnsetType = UNSET
    vex: Raw | UnsetType = UNSET
    product: Raw | UnsetType = UNSET
    sbom_files: Raw | UnsetType = UNSET


class _Wrapper(Struct, forbid_unknown_fields=True):
    """Has the same fields as `Packages`, but leaves the SBOM and the VEX documents as raw JSON."""

    purls: Annotated[list[str], Meta(min_length=1, max_length=MAX_PURLS)] | UnsetType = UNSET
    sbom: Raw | UnsetType = UNSET
    vex: list[Raw] | dict[str, Raw] = {}
    product: str | None = None


class Given(NamedTuple):
    purls: list[str]
    sbom: bytes | None
    # The VEX documents by name. For a watch, None withdraws the document of that name.
    documents: dict[str, bytes | None]
    product: str | None
    # Whether the body gave `vex` as a list. For a watch, a list replaces the documents that it has.
    is_list: bool = False

    @property
    def vex(self) -> Vex:
        return Vex(
            [statement for name, data in self.documents.items() for statement in read_vex(data or b"", name)],
            self.product,
        )


def _keys_of(body: bytes) -> _Keys:
    """Returns the body's top-level keys.

    A body that is XML, or JSON Lines of attestations, can only be an SBOM, so it is treated as having no keys.
    """
    try:
        return _Keys() if decode_text(body[:1024], "replace").lstrip().startswith("<") else parse_struct(body, _Keys)
    except UsageError:
        if is_json_lines(body):
            return _Keys()
        raise


def _unpacked(data: bytes, name: str) -> bytes:
    try:
        return gunzipped(data, MAX_BODY_BYTES)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def parse_packages(body: bytes) -> Given:
    body = _unpacked(body, "the body")
    return _given(body, _keys_of(body))


def parse_packages_or_files(body: bytes) -> Given | SentFiles:
    """Parses the body of a match, which may also be the files that `concelier match --server` sends."""
    body = _unpacked(body, "the body")
    if (keys := _keys_of(body)).sbom_files is UNSET:
        return _given(body, keys)
    sent, room = parse_struct(body, SentFiles), MAX_BODY_BYTES
    # Each sent file may itself be gzipped. The size limit applies to all the unpacked files together.
    for file in (*sent.sbom_files, *sent.vex_files):
        if (room := room - len(_unpacked(file.data, file.name))) < 0:
            raise TooLargeError(f"the files unpack to over {MAX_BODY_BYTES >> 20} MiB; a local match takes more")
    return replace(sent, purls=_few_purls(sent.purls))


def _few_purls(arguments: list[str]) -> list[str]:
    """Counts the purls once they are tidied, since one text may hold many with commas between them."""
    if len(purls := tidied(arguments)) > MAX_PURLS:
        raise TooLargeError(f"the body has over {MAX_PURLS:,} purls; a local `concelier match` takes more")
    return purls


def _given(body: bytes, keys: _Keys) -> Given:
    if keys.purls is UNSET and keys.vex is UNSET and keys.product is UNSET:
        return Given([], body, {}, None)
    given = parse_struct(body, _Wrapper)
    if given.purls is not UNSET and given.sbom is not UNSET:
        raise UsageError("give `purls` or `sbom`, and not both")
    named = (
        given.vex if isinstance(given.vex, dict) else {f"vex-{n}": document for n, document in enumerate(given.vex, 1)}
    )
    documents = {name: None if bytes(document) == b"null" else bytes(document) for name, document in named.items()}
    sbom = None if given.sbom is UNSET else bytes(given.sbom)
    return Given(_few_purls(given.purls or []), sbom, documents, given.product, isinstance(given.vex, list))


def sbom_within_limit(data: bytes, name: str) -> Sbom:
    sbom = read_sbom(data, name, MAX_BODY_BYTES)
    require_few_components([sbom])
    return sbom


def require_few_components(sboms: Sequence[Sbom]) -> None:
    if sum(len(sbom.components) + len(sbom.by_cpe) for sbom in sboms) > MAX_PURLS:
        raise TooLargeError(f"the SBOM has over {MAX_PURLS:,} purls; a local `concelier match --sbom` takes more")
