"""Reads the summary in which a mirror that `export osv` wrote tells what it covers."""

import msgspec

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.coverage import MirrorCoverage


def read_mirror_summary(data: bytes) -> MirrorCoverage:
    """Never raises. A damaged summary vouches for nothing."""
    try:
        return msgspec.json.decode(decode_text(data), type=MirrorCoverage)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return MirrorCoverage()
