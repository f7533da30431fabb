"""Parses CVSS vectors into their version, base metrics and scores."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from concelier_pipeline.model.observation import System

# The longest valid vector has about 200 characters.
_MAX_LENGTH = 500
_BASE_METRICS: dict[System, tuple[str, ...]] = {
    "cvssv2": ("AV", "AC", "Au", "C", "I", "A"),
    "cvssv3": ("AV", "AC", "PR", "UI", "S", "C", "I", "A"),
    "cvssv4": ("AV", "AC", "AT", "PR", "UI", "VC", "VI", "VA", "SC", "SI", "SA"),
}
_METRIC = re.compile(r"\b([A-Z]+) ?: ?([A-Z]+)\b")


class Vector(Struct, frozen=True):
    system: System
    base_metrics: str
    base_score: float
    # The scores of the whole vector, with its temporal, threat and environmental metrics applied.
    adjusted_scores: tuple[float, ...]
    repaired: bool


def parse_vector(text: str) -> Vector | None:
    """Parses a vector. Returns None unless the text gives each base metric exactly one valid value."""
    return _parse(text) if len(text) <= _MAX_LENGTH else None


@lru_cache(maxsize=16_384)
def _parse(text: str) -> Vector | None:
    pairs = set(_METRIC.findall(text.upper()))
    values = dict(pairs)
    system: System = "cvssv4" if "VC" in values else "cvssv3" if "PR" in values else "cvssv2"
    names = _BASE_METRICS[system]
    stated = [name for name, _ in pairs]
    if any(stated.count(name.upper()) != 1 for name in names):
        return None
    base_metrics = "/".join(f"{name}:{values[name.upper()]}" for name in names)
    prefix = {"cvssv2": "", "cvssv3": "CVSS:3.0/" if "3.0" in text else "CVSS:3.1/", "cvssv4": "CVSS:4.0/"}[system]
    base = _scores(system, prefix + base_metrics)
    if not base:
        return None
    whole = base if text == prefix + base_metrics else _scores(system, text)
    return Vector(system, base_metrics, base[0], whole, repaired=not whole)


def _scores(system: System, vector: str) -> tuple[float, ...]:
    """Returns the scores that the `cvss` library computes, or an empty tuple for an invalid vector."""
    import cvss

    calculator: Any = {"cvssv2": cvss.CVSS2, "cvssv3": cvss.CVSS3, "cvssv4": cvss.CVSS4}[system]
    try:
        return tuple(float(score) for score in calculator(vector).scores() if score is not None)
    except cvss.CVSSError:
        return ()
