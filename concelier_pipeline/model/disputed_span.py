"""Defines a disputed span: consecutive versions of a package on which the same records disagree in the same way."""

from typing import Annotated

from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.version_span import VersionSpan


class SpanRecord(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    product: Annotated[str | None, shown("The product that the record names in place of the package.")] = None


class DisputedSpan(WritesEveryKey, frozen=True):
    id: Annotated[str, shown("Names the span in a decision. It changes when the span's bounds or sides change.")]
    package: Annotated[str, shown("The purl, without a version.")]
    package_key: str
    release: str
    versions: VersionSpan
    affected: Annotated[tuple[SpanRecord, ...], shown("The records that call these versions affected.")]
    unaffected: Annotated[tuple[SpanRecord, ...], shown("The records that call them not affected.")]

    @property
    def records(self) -> tuple[SpanRecord, ...]:
        return *self.affected, *self.unaffected

    @property
    def divided_sources(self) -> set[str]:
        """Returns the sources that have records on both sides."""
        return {record.source for record in self.affected} & {record.source for record in self.unaffected}

    @property
    def is_with_product(self) -> bool:
        """Tells whether one side names a product and no package. A match never compares those two."""
        return any(record.product for record in self.records)

    @property
    def place(self) -> str:
        return self.package + f" ({self.release})" * bool(self.release)

    @property
    def in_words(self) -> str:
        return f"{self.place} {self.versions.in_words}"
