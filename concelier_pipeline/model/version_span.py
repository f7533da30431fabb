"""Defines a span of consecutive versions, as people and programs are shown it."""

from typing import Annotated

from concelier_pipeline.model.shapes import WritesEveryKey, shown


class VersionSpan(WritesEveryKey, frozen=True):
    start: Annotated[str | None, shown("The lowest version. Null if the span starts at the earliest version.")] = None
    includes_start: bool = False
    end: Annotated[str | None, shown("The highest version. Null if the span has no end.")] = None
    includes_end: bool = False

    @classmethod
    def only(cls, version: str) -> "VersionSpan":
        return cls(version, True, version, True)

    @property
    def in_words(self) -> str:
        if self.start is not None and self.start == self.end:
            return self.start
        start = self.start and (">=" if self.includes_start else ">") + self.start
        end = self.end and ("<=" if self.includes_end else "<") + self.end
        return " ".join(filter(None, (start, end))) or "all versions"
