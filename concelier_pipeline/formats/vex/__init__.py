"""Reads VEX documents in JSON: OpenVEX, CycloneDX VEX and CSAF VEX."""

from pathlib import Path

import msgspec

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, cause_of
from concelier_pipeline.formats.files.wrappers import Unwrapped, unwrap
from concelier_pipeline.formats.vex import csaf, cyclonedx, openvex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.vex import VexStatement

MAX_VEX_BYTES = 64 << 20
_FORMATS = "OpenVEX, CycloneDX VEX or CSAF VEX, as JSON"
_KEYS_OF_VEX = ("statements", "vulnerabilities")


def vex_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_VEX_BYTES + 1)


def read_vex_file(path: Path) -> list[VexStatement]:
    return read_vex(vex_bytes(path), path_text(path))


def read_vex(data: bytes, name: str) -> list[VexStatement]:
    """Reads all statements. Raises UsageError for any fault, since a skipped statement might have overruled another."""
    try:
        return [
            statement._replace(is_signed=document.is_signed)
            for document in unwrap(data, MAX_VEX_BYTES, _KEYS_OF_VEX)
            for statement in _statements(document, name)
        ]
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: {error}") from None
    except INPUT_FAULTS as error:
        raise UsageError(f"{name}: {cause_of(error)}") from None


def _statements(unwrapped: Unwrapped, name: str) -> list[VexStatement]:
    if not unwrapped.data.startswith(b"{"):
        raise ValueError(f"not {_FORMATS}")
    document = msgspec.json.decode(unwrapped.data)
    if "statements" in document:
        return openvex.statements_of(document, name, unwrapped.subjects)
    if document.get("bomFormat") == "CycloneDX":
        return cyclonedx.statements_of(document, name)
    if isinstance(header := document.get("document"), dict) and "csaf_version" in header:
        return csaf.statements_of(document, name)
    raise ValueError(f"not {_FORMATS}: it has no `statements`, no `bomFormat` and no `document.csaf_version`")
