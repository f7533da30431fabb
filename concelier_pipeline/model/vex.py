"""Defines a VEX statement, which says whether one flaw matters in one product. All VEX formats are read into it."""

from typing import Literal, NamedTuple

from concelier_pipeline.model.shapes import Time, WritesEveryKey

VexStatus = Literal["not_affected", "fixed", "affected", "under_investigation"]
CLEARING = ("not_affected", "fixed")


class Software(NamedTuple):
    """Identifies software in whichever ways a document names it.

    `version` may be a range. It applies unless the purl or the CPE has its own version.
    """

    purl: str | None = None
    cpe: str | None = None
    name: str | None = None
    version: str | None = None
    # CycloneDX can instead point at a component of an SBOM. `ref` is the component's `bom-ref`, and `serial` is the
    # SBOM's serial number, if the document gives it.
    ref: str | None = None
    serial: str | None = None
    # The hash of a container image, as `sha256:…`, where it is given apart from the name.
    digest: str | None = None
    # The module stream of an RPM, such as `nodejs:20`. The empty text means a build outside all streams.
    stream: str | None = None

    def __str__(self) -> str:
        name = " ".join(filter(None, (self.name, self.version)))
        return self.purl or self.cpe or name or self.ref or self.digest or "nothing"


class Target(NamedTuple):
    """Says which software a statement applies to.

    Without `within`, the target is the software and everything inside it. With `within`, the target is the software
    alone, and only as a part of that product.
    """

    software: Software
    within: Software | None = None
    # A version or a `vers:` range, to which the software is limited.
    versions: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (str(self.software), self.versions, self.within and f"in {self.within}")))


class VexNote(WritesEveryKey, frozen=True):
    """Holds the parts of a VEX statement that a finding shows."""

    status: VexStatus
    author: str
    why: str
    justification: str | None
    at: Time
    expires_at: Time
    # The name of the file that holds the statement.
    document: str
    # The text of an expiry whose date cannot be read. A statement with this text clears no finding.
    unreadable_expiry: str | None = None
    # For a watch: the id of the judgment that made the statement, or else the person who uploaded the file. `author` is
    # only what the file claims.
    judgment: int | None = None
    uploaded_by: str | None = None
    # Why an accepted risk no longer applies to this finding, such as "the flaw is now known to be exploited".
    reopened_because: str | None = None

    def clears_at(self, at: str) -> bool:
        return self.status in CLEARING and not self.unreadable_expiry and not self.has_expired(at)

    def has_expired(self, at: str) -> bool:
        return bool(self.expires_at and self.expires_at <= at)

    @property
    def in_words(self) -> str:
        until = f", until {self.expires_at[:10]}" if self.expires_at else ""
        until += ", with an expiry that cannot be read" if self.unreadable_expiry else ""
        reasons = "; ".join(filter(None, (self.justification, self.why))) or "no reason given"
        return f"VEX: {self.status.replace('_', ' ')}, by {self.author}{until}: {reasons}"


class VexStatement(NamedTuple):
    # The flaw's id, then its aliases.
    flaws: tuple[str, ...]
    targets: tuple[Target, ...]
    note: VexNote
    # When the statement was last edited, where the format keeps that apart from the date that it was made.
    edited_at: str | None = None
    # True if the statement's document lists only the present state and no history, so that its entries about the same
    # flaw and target have to agree.
    must_agree: bool = False
    # False for an entry that nobody has triaged. Its only effect is to contradict other entries of its own document.
    is_triaged: bool = True
    # True if the statement's document came with a signature. We do not verify the signature.
    is_signed: bool = False
