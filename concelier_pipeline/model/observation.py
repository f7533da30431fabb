"""Defines the observation that a reader derives from one upstream record.

Ids, ranges and URLs stay as the source wrote them.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from concelier_pipeline.model.curation import Curated
from concelier_pipeline.model.interval import Interval, ProductStatus
from concelier_pipeline.model.shapes import OmitsDefaults, Time, shown

# Raise this whenever a stored record would now give another observation. Each tenant then reads its records again.
READER_VERSION = 5

Format = Literal["osv", "cve5", "nvd", "csaf", "kev", "lnm", "curated"]
Status = Literal["active", "withdrawn", "rejected"]
System = Literal["cvssv2", "cvssv3", "cvssv4", "label"]

# The key in `Observation.by_cve` for a CSAF document's flaws that have no CVE.
NO_CVE = ""


class Severity(OmitsDefaults, frozen=True):
    """One CVSS score, or with system `label` one stated word."""

    system: System
    score: float | None = None
    vector: str | None = None
    # The valid base metrics, in the standard's order and without a prefix. Two vectors are compared by this value.
    base_vector: str | None = None
    label: str | None = None
    # Who gave the rating, if the record carries several scorers: a CNA, an ADP, or an NVD metric's `source`.
    scorer: str = ""
    role: str = ""
    # If the record only passes the rating on, the party that it comes from, as far as the format tells: `nvd`, `cna` or
    # `adp`.
    relays: str = ""
    # The score that includes the vector's threat or temporal metrics, if it differs from the base score. GitHub's
    # severity word follows this score.
    adjusted_score: float | None = None


class Range(OmitsDefaults, frozen=True):
    """One range in its format's own words, which is kept for display. Its meaning is in `Affected.intervals`.

    By `type`, `events` holds:

    - `SEMVER`, `ECOSYSTEM`, `GIT`: OSV's events, such as `{"introduced": "1.0"}`.
    - `GO_CUSTOM`: the same, from the `custom_ranges` of Go's database.
    - `CVE5`: one `versions[]` entry (`version`, `status`, `versionType`, `lessThan`, `lessThanOrEqual`),
      then its changes (`at`, `status`).
    - `CPE`: one item with NVD's bounds (`versionStartIncluding` and so on).
    - `CSAF`: one item, `{"range": text}`, where the text is a `vers:` range or loose words.
    - `VERS`: the same, for the `vers:` range of a correction.
    """

    type: str
    events: tuple[dict[str, str], ...] = ()
    repo: str | None = None


class StatedAffected(OmitsDefaults, frozen=True):
    """Holds what a record says of one package or product, as users see it in the observation's document."""

    ecosystem: str | None = None
    package: str | None = None
    # The canonical purl, without version or qualifiers. If the record has no purl, this one is derived from the
    # ecosystem and the name.
    purl: str | None = None
    # The package key, which is equal for all spellings of one package. None for a product that is no package.
    key: str | None = None
    # The distribution release or platform that the statement is limited to.
    release: str = ""
    cpes: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()
    ranges: tuple[Range, ...] = ()
    # The status of the versions in `versions` and `ranges`. CVE5 ranges carry their own status.
    status: ProductStatus = "affected"
    # The status of every other version. OSV lists all affected versions; CVE 5 and CSAF may leave the rest unknown.
    default_status: ProductStatus = "unaffected"
    # GitHub's bound for a range with no fix, such as `<= 2.9`.
    last_known_affected: str | None = None
    # The ratings that are about this package alone.
    severities: tuple[Severity, ...] = ()
    # The RPM module streams that the entry is about, such as `nodejs:20`, if the record names them.
    streams: tuple[str, ...] = ()
    # For a source package: the name and version of each binary package that is built from it.
    binaries: tuple[tuple[str, str], ...] = ()
    # For a product in a CVE record: the ADP that added the product, its vendor, and the address of its source code.
    author: str = ""
    vendor: str | None = None
    repo: str | None = None


class Affected(StatedAffected, frozen=True):
    """Extends `StatedAffected` with the reader's interpretation of the ranges."""

    # The first interval that contains a version decides that version's status. Each range gives at least one interval.
    intervals: tuple[Interval, ...] = ()
    # True if the reader had to drop part of the statement. The versions that the rest does not cover are then unknown.
    partly_read: bool = False


class CpeMatch(OmitsDefaults, frozen=True):
    criteria: str
    # False for a platform, which has to be present but is not itself vulnerable.
    vulnerable: bool = True
    # The version bounds under NVD's own keys, such as `versionEndExcluding`.
    bounds: dict[str, str] = {}
    # The bounds as an interval. None if there are no bounds.
    interval: Interval | None = None


class CpeNode(OmitsDefaults, frozen=True):
    matches: tuple[CpeMatch, ...]
    # True if all the node's matches must hold (AND), and False if one match is enough (OR).
    needs_all: bool = False
    negate: bool = False


class Configuration(OmitsDefaults, frozen=True):
    """Holds one way to be affected, from NVD's `configurations` or CVE 5's `cpeApplicability`."""

    nodes: tuple[CpeNode, ...]
    needs_all: bool = False
    negate: bool = False

    @property
    def vulnerable(self) -> list[CpeMatch]:
        return [match for node in self.nodes if not node.negate for match in node.matches if match.vulnerable]


class Weakness(OmitsDefaults, frozen=True):
    # The weakness's id, such as `CWE-79`.
    cwe: str
    # Who names the weakness, and in which role, if the record has several authors.
    author: str = ""
    role: str = ""


class Link(OmitsDefaults, frozen=True):
    """A reference, with what one author says that it is."""

    url: str
    # The source's own words for the link, in a normalised spelling, such as `fix`, `patch` or `vendor-advisory`.
    types: tuple[str, ...] = ()
    author: str = ""


class Exploitation(OmitsDefaults, frozen=True):
    """An SSVC decision, or an entry in CISA's catalogue of known exploited flaws."""

    system: Literal["ssvc", "kev"]
    author: str = ""
    # When the decision was made, or the entry was added.
    date: Time = None
    # SSVC's decision points, in lower case.
    exploitation: str | None = None
    automatable: str | None = None
    technical_impact: str | None = None
    # KEV's deadline for federal agencies, and whether ransomware is known to use the flaw.
    due_date: Time = None
    known_ransomware: bool | None = None


class Statements(OmitsDefaults, frozen=True):
    severities: tuple[Severity, ...] = ()
    affected: tuple[Affected, ...] = ()
    references: tuple[str, ...] = ()
    # The references that have a type or an author.
    links: tuple[Link, ...] = ()
    weaknesses: tuple[Weakness, ...] = ()
    exploitation: tuple[Exploitation, ...] = ()
    configurations: tuple[Configuration, ...] = ()
    # These two fields are set only for the statements about one flaw of a CSAF document.
    title: str | None = None
    description: str | None = None

    def all_links(self) -> list[Link]:
        described = {link.url for link in self.links}
        return [*self.links, *(Link(url) for url in dict.fromkeys(self.references) if url not in described)]


class Observation(OmitsDefaults, frozen=True):
    """Holds what a reader derives from one version of an upstream record.

    Each `shown` field is also in the observation's document, in its frame and in histories.
    """

    source: Annotated[str, shown("Who published the record, such as ghsa, nvd or kev.")]
    advisory_id: Annotated[str, shown("The record's own id.")]
    format: Annotated[Format, shown("The format of the upstream record.")]
    status: Annotated[Status, shown("active, withdrawn or rejected.", "state vulnStatus")] = "active"
    title: Annotated[str | None, shown("The source's summary.", "summary title vulnerabilityName")] = None
    aliases: Annotated[tuple[str, ...], shown("Its other ids. For CSAF, the CVEs of its flaws.", "aliases cve")] = ()
    published_at: Annotated[
        Time, shown("When the source published it.", "published datePublished initial_release_date dateAdded")
    ] = None
    modified_at: Annotated[
        Time, shown("When the source last changed it.", "modified lastModified dateUpdated current_release_date")
    ] = None
    withdrawn_at: Annotated[Time, shown("When the source withdrew it.", "withdrawn dateRejected")] = None
    cve_tags: Annotated[tuple[str, ...], shown("A CVE's tags, such as disputed.", "tags cveTags isDisputed")] = ()
    description: Annotated[
        str | None, shown("The source's whole text.", "details descriptions description shortDescription")
    ] = None
    cna: Annotated[
        str | None, shown("Who assigned the CVE.", "assignerShortName assignerOrgId sourceIdentifier cna_assigner")
    ] = None
    ecosystems: Annotated[tuple[str, ...], shown("Those of its packages, as OSV names them.", "ecosystem")] = ()

    upstream: tuple[str, ...] = ()
    related: tuple[str, ...] = ()
    # `general` has what the record says as a whole. `by_cve` has what the record says of each CVE in particular, under
    # the CVE's id in upper case.
    general: Statements = Statements()
    by_cve: dict[str, Statements] = {}
    # The record's own hints, where it has any.
    confidence: float | None = None
    fetch_time: str | None = None
    collector: str | None = None
    warnings: tuple[str, ...] = ()

    # Readers state what follows from their format, so that the linking rules need not know any format.
    known_exploited: bool = False
    # False if the `general` links do not set out to list what is known of the flaw, and so cannot raise a conflict.
    cites_sources: bool = True
    # True if the record is converted from another publisher's record. Withdrawing it retires only the conversion, and
    # not the flaw.
    converted: bool = False
    # True if the record holds nothing but ids and dates, as the entries of an index do.
    stub: bool = False
    # For a record of the tenant's own source, the record itself.
    curated: Curated | None = None

    def everything(self) -> Statements:
        if not self.by_cve:
            return self.general
        return joined([self.general, *(self.by_cve[cve] for cve in sorted(self.by_cve))])


def joined(parts: list[Statements]) -> Statements:
    return Statements(
        tuple(severity for part in parts for severity in part.severities),
        each_once(part.affected for part in parts),
        tuple(url for part in parts for url in part.references),
        tuple(link for part in parts for link in part.links),
        tuple(weakness for part in parts for weakness in part.weaknesses),
        tuple(sign for part in parts for sign in part.exploitation),
        tuple(configuration for part in parts for configuration in part.configurations),
    )


def each_once(lists: Iterable[tuple[Affected, ...]]) -> tuple[Affected, ...]:
    """Joins the lists of entries, and drops repeated entries.

    The flaws of one document share the same objects for their common entries, so a quick test of identity is enough.
    """
    distinct_lists = {id(entries): entries for entries in lists}.values()
    return tuple({id(entry): entry for entries in distinct_lists for entry in entries}.values())
