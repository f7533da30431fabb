"""Describes what OSV's schema allows, so that our output cannot fail in a client that validates it."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from concelier_pipeline.packages.identity.package import OSV_ECOSYSTEMS

SCHEMA_VERSION = "1.7.0"
_PREFIXES = (
    "ALBA ALEA ALPINE ALSA ASB-A AZL BELL BIT CGA CLEANSTART CLSA CURL CVE DEBIAN DHI DLA DRUPAL DSA DTSA ECHO EEF ELA "
    "FreeBSD GHSA GO GSD HSEC JLSEC KUBE LBSEC LSN MAL MGASA MINI OESA openSUSE-SU OSEC OSV PHSA PSF PUB-A PYSEC RHBA "
    "RHEA RHSA RLSA ROOT RSEC RUSTSEC RXSA SUSE-FU SUSE-OU SUSE-RU SUSE-SU UBUNTU USN V8"
)
# `x_` is for private databases.
ID_STARTS = ("x_", *(f"{prefix}-" for prefix in _PREFIXES.split()))
_COMMIT = re.compile(r"0|[0-9a-f]{40}|[0-9a-f]{64}")
_VECTORS = {
    "CVSS_V2": re.compile(r"AV:[NAL](/[A-Za-z]+:[A-Z]+)+"),
    "CVSS_V3": re.compile(r"CVSS:3\.[01](/[A-Z]+:[A-Z])+"),
    "CVSS_V4": re.compile(r"CVSS:4\.0/AV:./AC:./AT:./PR:./UI:./VC:./VI:./VA:./SC:./SI:./SA:.(/[A-Z]+:\w+)*"),
    "Ubuntu": re.compile(r"negligible|low|medium|high|critical"),
}
_Ecosystem = Annotated[str, Meta(pattern=rf"^({'|'.join(map(re.escape, OSV_ECOSYSTEMS))}|GIT)(:.+)?$")]
_Object = dict[str, Any]
_Event = Annotated[
    dict[Literal["introduced", "fixed", "last_affected", "limit"], str], Meta(min_length=1, max_length=1)
]
# Some clients accept no more than six decimals in a time.
Timestamp = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?Z$")]


class OsvSeverity(Struct):
    type: str
    score: str

    def __post_init__(self) -> None:
        if self.type not in _VECTORS or not _VECTORS[self.type].fullmatch(self.score):
            raise ValueError


class OsvRange(Struct):
    type: Literal["GIT", "SEMVER", "ECOSYSTEM"]
    events: list[_Event]
    repo: str | UnsetType = UNSET
    database_specific: _Object = {}

    def __post_init__(self) -> None:
        kinds = {kind for event in self.events for kind in event}
        if "introduced" not in kinds or {"fixed", "last_affected"} <= kinds:
            raise ValueError
        bounds = (bound for event in self.events for bound in event.values())
        if self.type == "GIT" and (self.repo is UNSET or not all(map(_COMMIT.fullmatch, bounds))):
            raise ValueError


class OsvPackage(Struct):
    ecosystem: _Ecosystem
    name: str
    purl: str = ""


class OsvEntry(Struct):
    package: OsvPackage | UnsetType = UNSET
    severity: list[OsvSeverity] | None = None
    ranges: list[OsvRange] = []
    versions: list[str] = []
    ecosystem_specific: _Object = {}
    database_specific: _Object = {}


class Reference(Struct):
    type: Literal[
        "ADVISORY", "ARTICLE", "DETECTION", "DISCUSSION", "EVIDENCE", "FIX", "GIT", "INTRODUCED", "PACKAGE",
        "REPORT", "WEB",
    ]  # fmt: skip
    url: str


class Credit(Struct):
    name: str
    contact: list[str] = []
    type: Literal[
        "ANALYST", "COORDINATOR", "FINDER", "OTHER", "REMEDIATION_DEVELOPER", "REMEDIATION_REVIEWER",
        "REMEDIATION_VERIFIER", "REPORTER", "SPONSOR", "TOOL",
    ] = "OTHER"  # fmt: skip


# The only keys that a record may have besides `id` and `affected`, each with its type.
FIELDS: dict[str, Any] = {
    **dict.fromkeys(("schema_version", "summary", "details"), str),
    **dict.fromkeys(("modified", "published", "withdrawn"), Timestamp),
    **dict.fromkeys(("aliases", "related", "upstream"), list[str]),
    "severity": list[OsvSeverity],
    "references": list[Reference],
    "credits": list[Credit],
    "database_specific": _Object,
}


def fits(value: object, shape: Any) -> bool:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return False
    return True
