"""VEX documents: OpenVEX, and CycloneDX's and CSAF's, as JSON."""

from pathlib import Path
from typing import Any

import msgspec

from concelier_pipeline.formats.json_documents import INPUT_FAULTS, cause_of
from concelier_pipeline.formats.json_values import MAX_VALUES
from concelier_pipeline.formats.vex import csaf, cyclonedx, openvex
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.vex import VexStatement

MAX_VEX_BYTES = 64 << 20
_FORMATS = "OpenVEX, CycloneDX VEX or CSAF VEX, as JSON"


def vex_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_VEX_BYTES + 1)


def read_vex_file(path: Path) -> list[VexStatement]:
    return read_vex(vex_bytes(path), path_text(path))


def read_vex(data: bytes, name: str) -> list[VexStatement]:
    """Raises UsageError for any fault, since a statement that was left out might have overruled another."""
    try:
        if len(data) > MAX_VEX_BYTES or data.count(b",") > MAX_VALUES:
            raise ValueError(f"it is over the limit of {MAX_VEX_BYTES >> 20} MiB or {MAX_VALUES:,} values")
        if not (text := decode_text(data).lstrip()).startswith("{"):
            raise ValueError(f"not {_FORMATS}")
        return _statements(msgspec.json.decode(text), name)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: {error}") from None
    except INPUT_FAULTS as error:
        raise UsageError(f"{name}: {cause_of(error)}") from None


def _statements(document: dict[str, Any], name: str) -> list[VexStatement]:
    # An in-toto attestation wraps the document.
    if isinstance(predicate := document.get("predicate"), dict):
        document = predicate
    if "statements" in document:
        return openvex.statements_of(document, name)
    if document.get("bomFormat") == "CycloneDX":
        return cyclonedx.statements_of(document, name)
    if isinstance(header := document.get("document"), dict) and "csaf_version" in header:
        return csaf.statements_of(document, name)
    raise ValueError(f"not {_FORMATS}: it has no `statements`, no `bomFormat` and no `document.csaf_version`")
