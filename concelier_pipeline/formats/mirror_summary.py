"""Reads the summary file of a mirror that `export osv` wrote. The summary tells what the mirror covers."""

import msgspec

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.coverage import MirrorCoverage


def read_mirror_summary(data: bytes) -> MirrorCoverage:
    """Returns the mirror's coverage, and never raises. A damaged summary gives an empty coverage."""
    try:
        return msgspec.json.decode(decode_text(data), type=MirrorCoverage)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return MirrorCoverage()
