"""Defines a VEX statement, which says whether one flaw matters in one product. All VEX formats are read into it."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.accepted_risk import Risk, why_risk_has_grown
from concelier_pipeline.model.shapes import Time, WritesEveryKey

VexStatus = Literal["not_affected", "fixed", "affected", "under_investigation"]
CLEARING = ("not_affected", "fixed")
EXPIRED = "the judgment expired"
# VEX's reasons for the status `not_affected`, with what each means.
JUSTIFICATIONS = {
    "component_not_present": "The component is not in the product.",
    "vulnerable_code_not_present": "The vulnerable code is not in the product.",
    "vulnerable_code_not_in_execute_path": "The product never runs the vulnerable code.",
    "vulnerable_code_cannot_be_controlled_by_adversary": "No attacker can control the vulnerable code.",
    "inline_mitigations_already_exist": "The product has protections that prevent the attack.",
}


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
    # An accepted risk also covers the software's later patch releases and, if the software is a source package, the
    # binaries that are built from it.
    with_patches: bool = False
    with_binaries: bool = False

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
    # If the statement accepts a risk: the risk that its author saw. The status is then `affected`.
    accepted: Risk | None = None
    # The reason why the statement no longer suppresses this finding, such as "the flaw is now known to be exploited".
    reopened_because: str | None = None

    @property
    def suppresses(self) -> bool:
        """Tells whether the statement is of a kind that suppresses findings, for as long as it applies."""
        return self.status in CLEARING or self.accepted is not None

    @property
    def clears(self) -> bool:
        """Tells whether the statement suppresses the finding that `on_finding` was given."""
        return self.suppresses and not self.unreadable_expiry and not self.reopened_because

    def has_expired(self, at: str) -> bool:
        return bool(self.expires_at and self.expires_at <= at)

    def on_finding(self, risk: Risk, at: str) -> "VexNote":
        """Returns the note with its state at the time `at`, on a finding that has this risk."""
        cause = why_risk_has_grown(self.accepted, risk) if self.accepted else None
        if not cause and self.suppresses and self.expires_at and self.has_expired(at):
            cause = f"{EXPIRED} on {self.expires_at[:10]}"
        return replace(self, reopened_because=cause) if cause else self

    @property
    def in_words(self) -> str:
        kind = "Risk accepted" if self.accepted else f"VEX: {self.status.replace('_', ' ')}"
        uploader = f" (as the file says; {self.uploaded_by} uploaded it)" if self.uploaded_by else ""
        until = f", until {self.expires_at[:10]}" if self.expires_at else ""
        until += ", with an expiry that cannot be read" if self.unreadable_expiry else ""
        reasons = "; ".join(filter(None, (self.justification, self.why))) or "no reason given"
        words = f"{kind}, by {self.author}{uploader}{until}: {reasons}"
        return (
            f"Reopened, because {self.reopened_because}. No longer valid: {words}" if self.reopened_because else words
        )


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
    # For an acceptance that a tenant exported: that tenant's mark. No other tenant has accepted the risk.
    tenant_mark: str | None = None
