"""Takes an SBOM or a VEX document out of its wrappers: gzip, a Sigstore bundle, a DSSE envelope, an in-toto statement.

No signature is checked here. A document only records that it had one, so that the report can say so.
"""

import base64
import binascii
import gzip
import io
import zlib
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.formats.files.json_lines import is_json_lines, numbered_lines
from concelier_pipeline.formats.files.json_values import MAX_VALUES, OBJECT_START, check_values, members_of
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.purls import is_purl

_NULL = Raw(b"null")
_GZIP_START = b"\x1f\x8b"
# The deepest real nesting is four: a bundle, its envelope, the statement, and cosign's `Data`.
_MOST_WRAPPERS = 6
# GitHub's API uses `sbom`, Sigstore `dsseEnvelope`, in-toto `predicate`, and older releases of cosign `Data`.
_KEYS_OF_CONTENT = ("sbom", "dsseEnvelope", "predicate", "Data")
_KEYS_OF_ATTESTATION = frozenset({"payload", "dsseEnvelope", "predicate"})


class Unwrapped(NamedTuple):
    # The document in UTF-8, with no byte-order mark or white space before it.
    data: bytes
    # The keys at the top of the document, if it is a JSON object.
    keys: frozenset[str] = frozenset()
    # The software that the in-toto statement around the document is about.
    subjects: tuple[Software, ...] = ()
    is_signed: bool = False


class _AttestedSubject(Struct):
    name: str | None = None
    digest: dict[str, str] | None = None


def gunzipped(data: bytes, most_bytes: int) -> bytes:
    """Unpacks gzip, and returns other data as it is. Raises ValueError if it is damaged or unpacks past the limit."""
    if not data.startswith(_GZIP_START):
        return data
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(most_bytes + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError("it is a gzip file that is damaged or cut short") from None
    if len(unpacked) > most_bytes:
        raise ValueError(f"it unpacks to more than {most_bytes >> 20} MiB, which is the limit")
    return unpacked


def unwrap(data: bytes, most_bytes: int, wanted_keys: Collection[str]) -> list[Unwrapped]:
    """Returns the file's documents, of which there is at least one. Raises one of `INPUT_FAULTS`.

    cosign and GitHub save all of an image's attestations in one file, one on each line. From such a file, only the
    JSON documents with one of `wanted_keys` are returned, so that build provenance, for example, is passed over.
    """
    if len(data) > most_bytes:
        raise ValueError(f"it is larger than {most_bytes >> 20} MiB, which is the limit")
    data = _as_utf8(gunzipped(data, most_bytes))
    try:
        return [_innermost(data)]
    except msgspec.DecodeError:
        if not is_json_lines(data) or _KEYS_OF_ATTESTATION.isdisjoint(members_of(next(numbered_lines(data))[1])):
            raise
    documents = dict.fromkeys(_innermost(line.strip()) for _, line in numbered_lines(data))
    # Text that is not JSON, such as SPDX's tag-value, may be what the user meant, so it is passed on to the reader.
    wanted = [document for document in documents if not document.keys or not document.keys.isdisjoint(wanted_keys)]
    check_values(sum(document.data.count(b",") for document in wanted), MAX_VALUES)
    return wanted or [next(iter(documents))]


def _as_utf8(data: bytes) -> bytes:
    data = decode_text(data).strip().encode()
    check_values(data.count(b"<" if data.startswith(b"<") else b","), MAX_VALUES)
    return data


def _innermost(data: bytes) -> Unwrapped:
    subjects: tuple[Software, ...] = ()
    is_signed = False
    for _ in range(_MOST_WRAPPERS + 1):
        members = members_of(data) if OBJECT_START.match(data) else {}
        members = {key: value for key, value in members.items() if value != _NULL}
        if "messageSignature" in members:
            raise ValueError("this Sigstore bundle holds only a signature; give the file that it signs")
        if "predicate" in members and "subject" in members:
            # Invalid subjects are ignored. Without them the document lists the same packages and clears nothing more.
            with suppress(msgspec.ValidationError):
                subjects = tuple(map(_software, msgspec.json.decode(members["subject"], type=list[_AttestedSubject])))
        if "payload" in members and "payloadType" in members:
            data, is_signed = _payload(members["payload"]), True
        elif key := next((key for key in _KEYS_OF_CONTENT if key in members), None):
            data = bytes(members[key])
            # cosign holds a document as one string if it does not know the document's type.
            data = _as_utf8(msgspec.json.decode(data).encode()) if data.startswith(b'"') else data
        else:
            # CycloneDX can hold a signature of its own.
            return Unwrapped(data, frozenset(members), subjects, is_signed or "signature" in members)
    raise ValueError(f"it has more than {_MOST_WRAPPERS} wrappers around the document")


def _payload(encoded: Raw) -> bytes:
    """Decodes a DSSE payload. DSSE allows both base64 alphabets, and some tools omit the padding or break the lines."""
    text = "".join(msgspec.json.decode(encoded, type=str).split()).rstrip("=")
    try:
        payload = base64.b64decode(text.encode() + b"=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except binascii.Error:
        raise ValueError("the `payload` of its DSSE envelope is not base64") from None
    return _as_utf8(payload)


def _software(subject: _AttestedSubject) -> Software:
    digests = subject.digest or {}
    algorithm = "sha256" if "sha256" in digests else min(digests, default=None)
    digest = f"{algorithm}:{digests[algorithm]}" if algorithm else None
    if subject.name and is_purl(subject.name):
        return Software(purl=subject.name, digest=digest)
    return Software(name=subject.name, version=digest, digest=digest)
