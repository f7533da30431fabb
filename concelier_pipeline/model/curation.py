"""Defines the records that a tenant's curators write, such as corrections. They form the tenant's own source.

Such a record is stored, linked, announced and dumped as any other record is. An edit or a withdrawal is a new revision
under the same id, with an author, a reason and a time of its own.

To add a kind of record:

1. Subclass `CuratorRecord` with a new tag, and add the class to the union `Curated`. The class is the stored format,
   so a field that is added later needs a default.
2. If the record says something of packages, return that from `_statements` in `formats/curated.py`.
3. Save it with `operations/curation.py`, whose `rows_after` gives the linksets for a preview.

Linking finds the record in `Observation.curated`. The record becomes a member of the linkset that its `flaw` leads to,
and never joins two linksets by itself (`Node.about`). It gives no title or alias, and is no side of any conflict.
A `MembershipEdit` is the exception. It is a member of no linkset, and changes which other records are (`Node.edit`).
"""

from typing import Annotated, Literal

from concelier_pipeline.model.edited_pair import EditAction, EditedPair
from concelier_pipeline.model.ids import checked_slug, fold
from concelier_pipeline.model.shapes import RequiredTime, WritesEveryKey, shown

# The name of the tenant's own source, and of the feed in its revisions. The name is no slug, so no record, feed or
# option can claim it, and no source of an earlier release has it.
OWN_SOURCE = "_local"


class CuratorRecord(WritesEveryKey, frozen=True, kw_only=True, tag_field="kind"):
    record_id: str
    # The id that the flaw had when this revision was written.
    flaw: str
    author: str
    why: str
    at: RequiredTime
    # True if this revision withdraws the record. The author, the reason and the time are then the withdrawal's.
    is_withdrawn: bool = False


class BoundClaim(WritesEveryKey, frozen=True, order=True):
    """Names a record that named the package when a correction was made, with a hash of what it said."""

    source: str
    advisory_id: str
    ranges_hash: str


class Correction(CuratorRecord, frozen=True, kw_only=True, tag="correction"):
    """States which versions of one package have the flaw, in place of what the sources say."""

    # The package's purl, without a version or qualifiers.
    package: str
    # The distribution's release, such as `12`. It is empty for other packages.
    release: str
    # The affected versions as a `vers:` range, or None if no version is affected.
    range: str | None
    # The sources' claims on the package. The correction stands only as long as the claims are unchanged.
    claims: tuple[BoundClaim, ...]
    # The claims of products that were paired with the package, and that disputed its range.
    product_claims: tuple[BoundClaim, ...] = ()


class StatedCorrection(WritesEveryKey, frozen=True):
    """Describes a correction with its state, as findings, listings and tables show it."""

    id: Annotated[str, shown("The id of its record in the tenant's own source.")]
    advisory_id: Annotated[str, shown("The flaw, under the id that it has now.")]
    package: Annotated[str, shown("The purl, without a version.")]
    release: Annotated[str, shown("The distribution's release. It is empty for other packages.")]
    range: Annotated[str | None, shown("The affected versions as a `vers:` range. Null if none is affected.")]
    state: Literal["standing", "reopened", "withdrawn"]
    reopened_because: Annotated[str | None, shown("Which records have changed their claims.")]
    why: Annotated[str, shown("The reason for the correction or, if it is withdrawn, for the withdrawal.")]
    author: str
    at: RequiredTime

    @classmethod
    def of(cls, record: Correction, advisory_id: str, reopened_because: str | None = None) -> "StatedCorrection":
        return cls(
            id=record.record_id,
            advisory_id=advisory_id,
            package=record.package,
            release=record.release,
            range=record.range,
            state="withdrawn" if record.is_withdrawn else "reopened" if reopened_because else "standing",
            reopened_because=reopened_because,
            why=record.why,
            author=record.author,
            at=record.at,
        )

    @property
    def place(self) -> str:
        return f"{self.package} ({self.release})" if self.release else self.package

    @property
    def statement(self) -> str:
        return f"{self.place} is " + (f"affected in {self.range}" if self.range else "not affected")

    @property
    def in_words(self) -> str:
        signed = f"by {self.author} on {self.at[:10]}: {' '.join(self.why.split())}"
        if self.state == "withdrawn":
            return f"The correction that {self.statement} was withdrawn {signed}"
        if self.state == "reopened":
            return f"Reopened, since {self.reopened_because}: the correction that {self.statement}, {signed}"
        return f"Corrected: {self.statement}, {signed}"


class MembershipEdit(CuratorRecord, frozen=True, kw_only=True, tag="membership-edit"):
    """Links a record to a flaw, ignores the alias that joins them, or refuses the suggestion that they are one."""

    action: EditAction
    # The id of the record, under whichever source. For an unlink, `flaw` is the alias to ignore.
    record: str

    @property
    def pair(self) -> EditedPair:
        return EditedPair(self.action, fold(self.record), fold(self.flaw), self.is_withdrawn)

    @property
    def in_words(self) -> str:
        return edit_in_words(self.action, self.record, self.flaw)


def edit_in_words(action: EditAction, record: str, flaw: str) -> str:
    relation = {"link": "linked to", "unlink": "unlinked from", "refusal": "no duplicate of"}[action]
    return f"{record} is {relation} {flaw}"


Curated = Correction | MembershipEdit


def checked_source_filter(name: str) -> str:
    """Returns the name of a source that a query asks about. Unlike input, a query may name the tenant's own source."""
    return name if name == OWN_SOURCE else checked_slug(name, "source")
