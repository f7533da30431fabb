"""Defines the conflict values that have parts.

The contract stores a value as text, and only this module knows the format of that text.
"""

import re
from typing import NamedTuple

_DISPUTED_VERSION = re.compile(r"(.+?)@([^@]+?)(?: \((.*)\))?", re.DOTALL)


class CvssValue(NamedTuple):
    """Holds a CVSS rating. Its text is `9.8 CVSS:3.1/AV:N/AC:L/...`, or `9.8 CVSS:3` for a score with no vector."""

    score: float
    version: str
    # The base metrics, such as `AV:N`.
    metrics: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "/".join([f"{self.score:.1f} CVSS:{self.version}", *self.metrics])

    @classmethod
    def parse(cls, text: str) -> "CvssValue":
        head, *metrics = text.split("/")
        score, _, version = head.partition(" CVSS:")
        return cls(float(score), version, tuple(metrics))

    @property
    def system(self) -> str:
        return f"cvssv{self.version[:1]}"


class DisputedVersion(NamedTuple):
    """Holds a package version on which sources disagree.

    Its text is `pkg:npm/widget@1.3.0` or, with a distribution's release, `pkg:deb/debian/widget@1.3-1 (12)`.
    """

    # The package's purl, or its name if it has no purl.
    package: str
    version: str
    release: str = ""

    def __str__(self) -> str:
        return f"{self.package}@{self.version}" + (f" ({self.release})" if self.release else "")

    @classmethod
    def parse(cls, text: str) -> "DisputedVersion":
        if not (parts := _DISPUTED_VERSION.fullmatch(text)):
            raise ValueError(f"{text!r} is no package with a version")
        return cls(*parts.groups(""))
