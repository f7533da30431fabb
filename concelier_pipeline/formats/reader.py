"""A file's bytes to its records, and a stored record to its observation."""

import re

import msgspec

from concelier_pipeline.formats.json_documents import (
    INPUT_FAULTS,
    NO_ADVISORY,
    cause_of,
    is_json_lines,
    numbered_lines,
    read_entries,
    read_json,
)
from concelier_pipeline.formats.names import JSON_LINES_SUFFIXES, YAML_SUFFIXES, is_prose, plain_name
from concelier_pipeline.formats.records import read_record
from concelier_pipeline.model.canonical import JSON_DECODER, decode_text
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.reading import InputFile, Reading, Rejection

# Raise this whenever a stored record would now give another observation.
READER_VERSION = 1

_UTF8_JSON = re.compile(rb"\s*[\[{](?!\0)")
_ENTRY_NAME = re.compile(r"#[0-9]+$")


def read_file(file: InputFile, source: str | None = None) -> Reading:
    """Never raises: whatever cannot be read is a rejection. `source` overrides the records' own."""
    if file.error:
        return Reading(rejections=[Rejection(file.name, file.error, file.data)])
    if not file.data:
        return Reading()
    try:
        reading = _read(file.name, file.data, source)
        # An entry that was rejected from a list stays rejected when it is tried again alone.
        if not reading.records and reading == Reading() and _ENTRY_NAME.search(file.name):
            raise ValueError(NO_ADVISORY)
    except INPUT_FAULTS as error:
        return Reading() if is_prose(file.name) else _rejected(file, cause_of(error))
    # A fault in a reader must not stop a run. The bytes are kept, so a later reader can try again.
    except Exception as error:
        return _rejected(file, f"the reader failed: {error!r:.200}")
    return reading


def derive(upstream: bytes, source: str) -> Observation:
    """Raises ValueError with the cause."""
    try:
        record = read_record(JSON_DECODER.decode(upstream), source)
    except INPUT_FAULTS as error:
        raise ValueError(cause_of(error)) from error
    if record is None:
        raise ValueError(NO_ADVISORY)
    return record.observation


def _rejected(file: InputFile, cause: str) -> Reading:
    return Reading(rejections=[Rejection(file.name, cause, file.data)])


def _read(name: str, data: bytes, source: str | None) -> Reading:
    if not _UTF8_JSON.match(data):
        data = decode_text(data).encode()
    try:
        return read_json(name, data, source)
    except msgspec.DecodeError:
        if not data.strip():
            return _blank(name)
        if plain_name(name).endswith(YAML_SUFFIXES):
            return _read_yaml(name, data, source)
        if is_json_lines(data):
            return read_entries(name, numbered_lines(data), source)
        if _UTF8_JSON.match(data):
            raise
    try:
        reading = _read_yaml(name, data, source)
    except ValueError as error:
        raise ValueError(f"not JSON, and {error}") from error
    # Almost any text passes for YAML, a server's error page too.
    if reading == Reading():
        raise ValueError("neither JSON nor an advisory in YAML")
    return reading


def _blank(name: str) -> Reading:
    if plain_name(name).endswith(JSON_LINES_SUFFIXES):
        return Reading()
    raise ValueError("the file is empty")


def _read_yaml(name: str, data: bytes, source: str | None) -> Reading:
    from concelier_pipeline.formats.yaml_documents import yaml_to_json

    return read_json(name, yaml_to_json(data), source)
