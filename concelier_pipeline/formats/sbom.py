"""The components of an SBOM: CycloneDX, SPDX 2 or SPDX 3, as JSON."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from concelier_pipeline.formats.json_documents import INPUT_FAULTS, MAX_VALUES, cause_of
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.packages.identity import parse_query
from concelier_pipeline.packages.purls import with_version

MAX_SBOM_BYTES = 128 << 20
MAX_COMPONENTS = 200_000

_FORMATS = "a CycloneDX or SPDX document in JSON"
_NO_VERSION = ("", "NOASSERTION", "NONE", "UNKNOWN")


class Unusable(NamedTuple):
    component: str
    reason: str


class Sbom(NamedTuple):
    """Give both to `match`. Each is listed once, in the document's order."""

    purls: tuple[str, ...]
    unusable: tuple[Unusable, ...]


class _Component(NamedTuple):
    name: str | None
    version: str | None
    purls: list[str | None]


class _Fields(Struct, rename="camel"):
    """Only the fields that matter are decoded."""


class _CycloneDx(_Fields):
    name: str | None = None
    version: str | float | None = None
    purl: str | None = None
    components: "list[_CycloneDx] | None" = None


class _Metadata(_Fields):
    component: _CycloneDx | None = None


class _Reference(_Fields):
    reference_type: str = ""
    reference_locator: str | None = None


class _Spdx2(_Fields):
    name: str | None = None
    version_info: str | float | None = None
    external_refs: list[_Reference] | None = None


class _Identifier(_Fields):
    external_identifier_type: str = ""
    identifier: str | None = None


class _Spdx3(_Fields):
    type: str = ""
    name: str | None = None
    version: str | None = field(default=None, name="software_packageVersion")
    purl: str | None = field(default=None, name="software_packageUrl")
    external_identifier: list[_Identifier] | None = None


class _Document(_Fields):
    bom_format: str | None = None
    metadata: _Metadata | None = None
    components: list[_CycloneDx] | None = None
    spdx_version: str | None = None
    packages: Any = None
    graph: list[_Spdx3] | None = field(default=None, name="@graph")
    # GitHub's API and in-toto attestations wrap the document.
    sbom: "_Document | None" = None
    predicate: "_Document | None" = None


def read_sbom(data: bytes, name: str) -> Sbom:
    """Raises UsageError, with the file's name and the cause."""
    try:
        return _sorted_out(_components(_decoded(data)))
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: not {_FORMATS}: {error}") from None
    except INPUT_FAULTS as error:
        raise UsageError(f"{name}: {cause_of(error)}") from None


def _decoded(data: bytes) -> _Document:
    if len(data) > MAX_SBOM_BYTES:
        raise ValueError(f"it is larger than {MAX_SBOM_BYTES >> 20} MiB, which is the limit")
    if data.count(b",") > MAX_VALUES:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values, which is the limit")
    text = decode_text(data)
    if not text.lstrip().startswith(("{", "[")):
        raise ValueError(f"not {_FORMATS}; convert XML, YAML and tag-value first" if text.strip() else "it is empty")
    document = msgspec.json.decode(text, type=_Document)
    return document.sbom or document.predicate or document


def _components(document: _Document) -> Iterator[_Component]:
    if document.bom_format == "CycloneDX":
        # What the SBOM describes is mostly the user's own work, so it needs no purl.
        if subject := document.metadata and document.metadata.component:
            yield from _nested([subject] if subject.purl else subject.components or [])
        yield from _nested(document.components or [])
    elif document.spdx_version:
        for package in msgspec.convert(document.packages or [], list[_Spdx2]):
            references = (one for one in package.external_refs or () if one.reference_type.lower().endswith("purl"))
            yield _Component(package.name, _text(package.version_info), [one.reference_locator for one in references])
    elif document.graph is not None:
        for element in document.graph:
            named = (one for one in element.external_identifier or () if one.external_identifier_type == "packageUrl")
            purls = [element.purl, *(one.identifier for one in named)]
            if element.type.endswith("Package") or any(purls):
                yield _Component(element.name, element.version, purls)
    else:
        raise ValueError(f"not {_FORMATS}: it has no `bomFormat` of `CycloneDX`, no `spdxVersion` and no `@graph`")


def _nested(components: list[_CycloneDx]) -> Iterator[_Component]:
    waiting = components[::-1]
    while waiting:
        one = waiting.pop()
        yield _Component(one.name, _text(one.version), [one.purl])
        waiting += reversed(one.components or ())


def _text(version: str | float | None) -> str | None:
    """As a number, 1.10 has become 1.1, so it is no version to rely on."""
    return version if isinstance(version, str) else None


def _sorted_out(components: Iterator[_Component]) -> Sbom:
    purls: dict[str, None] = {}
    unusable: dict[Unusable, None] = {}
    for count, (name, version, given) in enumerate(components, 1):
        if count + len(given) > MAX_COMPONENTS + 1 or len(purls) > MAX_COMPONENTS:
            raise ValueError(f"it has more than {MAX_COMPONENTS:,} components, which is the limit")
        version = "" if (version or "").strip().upper() in _NO_VERSION else (version or "").strip()
        label = f"{name or f'component {count}'} {version}".strip()[:300]
        if not any(given):
            unusable[Unusable(label, "it has no purl")] = None
        for purl in filter(None, given):
            try:
                completed = purl if parse_query(purl).version or not version else with_version(purl, version)
                parse_query(completed)
            except UsageError as error:
                unusable[Unusable(label, str(error))] = None
            else:
                purls[completed] = None
    if not purls and not unusable:
        raise ValueError("it lists no components, so there is nothing to check")
    return Sbom(tuple(purls), tuple(unusable))
