"""Canonical JSON: compact UTF-8 with sorted keys, so that equal values have equal bytes."""

import hashlib
import json
import math

import msgspec
import orjson

from concelier_pipeline.model.text import shortened


def _whole_as_integer(literal: str) -> float | int:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"the number {shortened(literal, 40)} is out of range")
    return int(number) if number.is_integer() else number


# `10.0` is read as `10`, so that a record's hash does not depend on the program that last saved it.
JSON_DECODER = msgspec.json.Decoder(float_hook=_whole_as_integer)
canonical_json = msgspec.json.Encoder(order="sorted").encode


def canonical_record(record: object) -> bytes:
    """Encodes an upstream record that `JSON_DECODER` decoded. The bytes must always equal those of `canonical_json`."""
    try:
        return orjson.dumps(record, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        # orjson refuses integers past 64 bits, and very deep nesting.
        return canonical_json(record)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decodes a file's text, be it UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    To look at only the start of a file, which may end inside a character, give `errors="replace"`.
    """
    return data.decode(json.detect_encoding(data), errors)


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
