"""A VEX statement: someone's word on whether one flaw matters in one product. All formats are read into this."""

from typing import Literal, NamedTuple

from concelier_pipeline.model.shapes import Time, WritesEveryKey

VexStatus = Literal["not_affected", "fixed", "affected", "under_investigation"]
CLEARING = ("not_affected", "fixed")


class Software(NamedTuple):
    """However a document names it. `version` may be a range, and counts unless the purl or the CPE has its own."""

    purl: str | None = None
    cpe: str | None = None
    name: str | None = None
    version: str | None = None
    # CycloneDX can instead point into an SBOM: at a `bom-ref` of the one with this serial number, if it gives one.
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
    """The software and all inside it. With `within`, it alone, and only as a part of that product."""

    software: Software
    within: Software | None = None
    # A version or a `vers:` range, to which the software is limited.
    versions: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (str(self.software), self.versions, self.within and f"in {self.within}")))


class VexNote(WritesEveryKey, frozen=True):
    """What a statement says, as a finding shows it."""

    status: VexStatus
    author: str
    why: str
    justification: str | None
    at: Time
    expires_at: Time
    # The file's name.
    document: str
    # The words of an expiry whose date cannot be read. Such a statement clears nothing.
    unreadable_expiry: str | None = None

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
    # Its document lists the present state, and no history, so that entries on one flaw and target have to agree.
    must_agree: bool = False
    # False for an entry that nobody has triaged. That only contradicts the other entries of its own document.
    is_triaged: bool = True
    # Its document came with a signature, which nothing here checks.
    is_signed: bool = False
