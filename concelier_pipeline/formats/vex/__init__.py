"""Reads VEX documents in JSON: OpenVEX, CycloneDX VEX and CSAF VEX."""

from pathlib import Path

import msgspec

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, cause_of
from concelier_pipeline.formats.files.wrappers import Unwrapped, unwrap
from concelier_pipeline.formats.sbom import KEYS_OF_SBOMS, MAX_SBOM_BYTES
from concelier_pipeline.formats.vex import csaf, cyclonedx, openvex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.vex import VexStatement

MAX_VEX_BYTES = 64 << 20
_FORMATS = "OpenVEX, CycloneDX VEX or CSAF VEX, as JSON"
_AN_SBOM = "this is an SBOM, and not a VEX document"
_KEYS_OF_VEX = ("statements", "vulnerabilities")


def vex_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_VEX_BYTES + 1)


def read_vex_file(path: Path) -> list[VexStatement]:
    return read_vex(vex_bytes(path), path_text(path))


def read_vex(data: bytes, name: str, is_stored: bool = False) -> list[VexStatement]:
    """Reads all statements. Raises UsageError for any fault, since a skipped statement might have overruled another.

    An SBOM without statements is refused, unless it `is_stored`: release 0.2 let a watch take one as VEX.
    """
    try:
        return [
            statement._replace(is_signed=document.is_signed)
            for document in unwrap(data, MAX_VEX_BYTES, _KEYS_OF_VEX)
            for statement in _statements(document, name, is_stored)
        ]
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: {error}") from None
    except INPUT_FAULTS as error:
        raise UsageError(f"{name}: {cause_of(error)}") from None


def holds_only_vex(data: bytes) -> bool:
    """Tells whether a readable SBOM is really a CycloneDX VEX document, which lists only the components it judges."""
    document = unwrap(data, MAX_SBOM_BYTES, KEYS_OF_SBOMS)[0].data
    return document.startswith(b"{") and cyclonedx.judges_every_component(document)


def _statements(unwrapped: Unwrapped, name: str, is_stored: bool) -> list[VexStatement]:
    if not unwrapped.data.startswith(b"{"):
        raise ValueError(f"not {_FORMATS}")
    document = msgspec.json.decode(unwrapped.data)
    if "statements" in document:
        return openvex.statements_of(document, name, unwrapped.subjects)
    if document.get("bomFormat") == "CycloneDX":
        statements = cyclonedx.statements_of(document, name)
        if document.get("components") and not (statements or is_stored):
            raise ValueError(f"{_AN_SBOM}: it lists components, and no vulnerability with an `analysis.state`")
        return statements
    if "spdxVersion" in document or "@graph" in document:
        raise ValueError(f"{_AN_SBOM}: it is an SPDX document")
    if isinstance(header := document.get("document"), dict) and "csaf_version" in header:
        return csaf.statements_of(document, name)
    raise ValueError(f"not {_FORMATS}: it has no `statements`, no `bomFormat` and no `document.csaf_version`")
