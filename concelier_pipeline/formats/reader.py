"""Reads a file's bytes into records, and derives the observation of a stored record."""

import re

import msgspec

from concelier_pipeline.formats import curated, epss
from concelier_pipeline.formats.files.json_documents import read_entries, read_json, read_part
from concelier_pipeline.formats.files.json_lines import is_json_lines, numbered_lines
from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, cause_of, decode_record
from concelier_pipeline.formats.files.lookalikes import GO_INDEX, NO_ADVISORY, NO_LINES, PROJECT_FILE, describe_markup
from concelier_pipeline.formats.files.names import (
    JSON_LINES_SUFFIXES,
    YAML_SUFFIXES,
    is_go_index,
    is_project_file,
    plain_name,
)
from concelier_pipeline.formats.records import read_record
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.problems import EMPTY_FILE, rejected
from concelier_pipeline.model.reading import InputFile, Reading
from concelier_pipeline.model.text import shortened

_UTF8_JSON = re.compile(rb"\s*[\[{](?!\0)")


def read_file(file: InputFile, source: str | None = None) -> Reading:
    """Reads a file, and never raises: whatever cannot be read becomes a rejection.

    If `source` is given, it replaces the source that each record names.
    """
    if source == OWN_SOURCE:
        return _rejected(file, f"the source {OWN_SOURCE} is the tenant's own, and takes no files")
    if file.error:
        return _rejected(file, file.error)
    try:
        if file.part:
            return read_part(file.name, file.data, file.part, source)
        reading = Reading(skip=file.problem) if file.problem else _read(file.name, file.data, source)
    except INPUT_FAULTS as error:
        return Reading(skip=PROJECT_FILE) if is_project_file(file.name) else _rejected(file, cause_of(error))
    # A fault in a reader must not stop a run. The bytes are kept, so a later reader can try again.
    except Exception as error:
        return _rejected(file, f"the reader failed: {shortened(repr(error), 200)}")
    if reading.skip and reading.skip.kind != "harmless" and file.named_by_user:
        return _rejected(file, reading.skip.cause)
    return reading


def derive(upstream: bytes, source: str | None) -> Observation:
    """Returns the observation of a stored record. Raises ValueError with the cause if the record cannot be read."""
    if source == OWN_SOURCE:
        return curated.read(upstream)
    try:
        record = read_record(decode_record(upstream, stored=True), source, stored=True)
    except INPUT_FAULTS as error:
        raise ValueError(cause_of(error)) from error
    if record is None:
        raise ValueError(NO_ADVISORY)
    return record.observation


def _rejected(file: InputFile, cause: str) -> Reading:
    return Reading(rejections=[rejected(file.name, cause, file.data)])


def _read(name: str, data: bytes, source: str | None) -> Reading:
    if is_go_index(name):
        return Reading(skip=GO_INDEX)
    if not _UTF8_JSON.match(data):
        if epss.recognises(data):
            return Reading(epss=epss.read(name, data))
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
    if markup := describe_markup(data):
        raise ValueError(markup)
    try:
        reading = _read_yaml(name, data, source)
    except ValueError as error:
        raise ValueError(f"not JSON, and {error}") from error
    # Almost any text is valid YAML, even a server's error page, so YAML without an advisory counts as an error.
    if reading.skip:
        raise ValueError("neither JSON nor an advisory in YAML")
    return reading


def _blank(name: str) -> Reading:
    if plain_name(name).endswith(JSON_LINES_SUFFIXES):
        return Reading(skip=NO_LINES)
    raise ValueError(EMPTY_FILE)


def _read_yaml(name: str, data: bytes, source: str | None) -> Reading:
    from concelier_pipeline.formats.files.yaml_documents import yaml_to_json

    return read_json(name, yaml_to_json(data), source)
