"""Defines the linkset, which describes one flaw across sources, and the parts of it that the cache holds."""

from typing import Annotated, Literal, get_args

from msgspec import UNSET, UnsetType

from concelier_pipeline.model.claim_values import CvssValue, DisputedVersion
from concelier_pipeline.model.observation import Exploitation, Status
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.model.shapes import OmitsDefaults, WritesEveryKey, shown

Reason = Literal[
    "cvss-disagree", "package-disagree", "range-disagree", "reference-disagree", "severity-disagree", "status-disagree"
]
Kind = Literal["flaw", "bundle", "erratum", "downstream", "malware"]
Effect = Literal["verdict", "fix", "band", "nothing"]
Caveat = Literal["spelling", "own-fix", "pre-release", "older-major", "retired"]
Rule = Literal["status", "rank", "range", "confidence", "lexical"]

REASONS: tuple[Reason, ...] = get_args(Reason)
# A decision can only acknowledge a conflict with one of these reasons. A correction clears a wrongly named package.
ONLY_ACKNOWLEDGED: tuple[Reason, ...] = ("package-disagree",)
KINDS: tuple[Kind, ...] = get_args(Kind)
FIELD_OF_REASON = {
    "cvss-disagree": "cvss",
    "package-disagree": "packages",
    "range-disagree": "ranges",
    "reference-disagree": "references",
    "severity-disagree": "severity",
    "status-disagree": "status",
}
_EFFECT_IN_WORDS = {
    "verdict": "changes a version's verdict",
    "fix": "disputes the fixed version, which no match shows",
    "nothing": "changes no verdict or band",
}
_CAVEAT_IN_WORDS = {
    "spelling": "but may be one version spelt two ways",
    "own-fix": "but the record that calls it affected also names it as a fix",
    "pre-release": "but only of pre-releases",
    "older-major": "but only in major versions that one record may not cover",
}


class Member(WritesEveryKey, frozen=True):
    observation_id: str
    source: str
    advisory_id: str
    status: Status
    bundle: bool
    published_at: str | None
    modified_at: str | None
    confidence: float
    # The severity bands that the member gives this flaw, lowest first.
    bands: tuple[str, ...]
    # The highest band of any word or score that the member gives the flaw as a whole, and not one package. Few members
    # need this field or the next. So `highest_band` is left out if it equals the last of `bands`, and `tags` is left
    # out if there are no tags.
    highest_band: str | UnsetType | None = UNSET
    tags: tuple[str, ...] | UnsetType = UNSET
    # Present, and true, if the record is a member only because of a curator's link.
    linked: bool | UnsetType = UNSET


class Place(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    # The rule that put this member ahead of the next member. None for the last member.
    decided_by: Rule | None


class Conflict(WritesEveryKey, frozen=True):
    field: str
    reason: str
    values: tuple[str, ...]


class Claim(OmitsDefaults, frozen=True):
    """Names who stated one of a conflict's values."""

    reason: str
    value: str
    observation_id: str
    source: str
    advisory_id: str
    scorer: str = ""
    # For `range-disagree`: whether this record calls the disputed version `affected` or `unaffected`.
    verdict: str | None = None
    # For `severity-disagree`: what the band was derived from: `cvssv3`, `cvssv4` or `word`.
    basis: str | None = None
    # For a rating: the party that the rating comes from, and whether this record only passes the rating on.
    scored_by: str | None = None
    relayed: bool = False
    # For `range-disagree`: the product that the record names, if that product is paired with the package.
    product: str | None = None
    # For `range-disagree`: a hash of all the record's ranges for the package, since `value` names only one version.
    ranges_hash: str | None = None

    @property
    def cvss(self) -> CvssValue | None:
        return CvssValue.parse(self.value) if self.reason == "cvss-disagree" else None

    @property
    def disputed_version(self) -> DisputedVersion | None:
        return DisputedVersion.parse(self.value) if self.reason == "range-disagree" else None


class Relationship(OmitsDefaults, frozen=True, order=True):
    type: str
    # `source` is the id of the advisory that states the relationship, and `target` is the id that it names.
    source: str
    target: str
    # For a `duplicate` relationship, which we infer ourselves: the reasons why the two are taken to be one flaw.
    evidence: tuple[str, ...] = ()


class Score(OmitsDefaults, frozen=True):
    source: str
    advisory_id: str
    system: str
    score: float
    vector: str | None = None
    scorer: str = ""


class PackageRange(OmitsDefaults, frozen=True):
    source: str
    type: str
    events: tuple[dict[str, str], ...]
    purl: str | None = None
    # The package's name, which is given only if there is no purl.
    package: str | None = None
    release: str = ""
    repo: str | None = None
    status: str = "affected"


class Normalized(WritesEveryKey, frozen=True):
    purls: tuple[str, ...]
    versions: tuple[str, ...]
    ranges: tuple[PackageRange, ...]
    severities: tuple[Score, ...]


class Provenance(WritesEveryKey, frozen=True):
    observation_hashes: tuple[str, ...]


class Attributed(WritesEveryKey, frozen=True):
    """Names the author of a statement. `author` is the source itself, unless its record has several authors."""

    source: str
    advisory_id: str
    author: str

    @property
    def who(self) -> str:
        return _who(self.source, self.author)


def _who(source: str, author: str) -> str:
    return source if author == source else f"{source} ({author})"


class Scorer(Attributed, frozen=True):
    # `CNA` or `ADP` in a CVE record, and `Primary` or `Secondary` in NVD's.
    role: str | None
    system: str
    # The party that the rating comes from (`nvd`, `cna`, `adp`, or a source that makes its own ratings), and whether
    # this record only passes the rating on.
    scored_by: str
    relayed: bool


class Pairing(WritesEveryKey, frozen=True):
    """A product of a CVE or NVD record that is taken to be a package which other members name."""

    source: str
    advisory_id: str
    product: str
    purl: str
    evidence: tuple[str, ...]


class Consequence(WritesEveryKey, frozen=True):
    """Describes what a conflict would change for a user who followed its other side."""

    reason: str
    effect: Effect
    bands_apart: int
    # The scorers on the conflict's sides or, if it is not about ratings, the sources. A mirror counts as its original.
    between: tuple[str, ...]
    # A conflict with a higher priority should be reviewed sooner.
    priority: float
    # The reason why the conflict may matter less than its effect suggests.
    caveat: Caveat | None = None

    @property
    def in_words(self) -> str:
        if self.effect == "band":
            return f"{self.bands_apart} band{'s' * (self.bands_apart > 1)} apart"
        if self.caveat == "retired":
            return "only retires a record, and does not deny the flaw"
        if self.reason == "package-disagree":
            return "changes which package is affected"
        return _EFFECT_IN_WORDS[self.effect] + (f", {_CAVEAT_IN_WORDS[self.caveat]}" if self.caveat else "")


class StatedWeakness(Attributed, frozen=True):
    role: str | None
    cwe: str


class FixCommit(Attributed, frozen=True):
    repo: str | None
    commit: str


class StatedExploitation(Exploitation, frozen=True, kw_only=True):
    source: str
    advisory_id: str

    @property
    def who(self) -> str:
        return _who(self.source, self.author)

    @property
    def in_words(self) -> str:
        if self.system == "kev":
            parts = {"added": self.date and self.date[:10], "due": self.due_date and self.due_date[:10]}
            parts["used by"] = "ransomware" if self.known_ransomware else None
        else:
            parts = {"exploitation": self.exploitation, "automatable": self.automatable}
            parts |= {"impact": self.technical_impact, "on": self.date and self.date[:10]}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value) or "listed"


class Linkset(WritesEveryKey, frozen=True, omit_defaults=True):
    """Holds one flaw across sources.

    A linkset holds no time and no run id, so the same observations and policy give the same bytes.

    A field at its default is not stored, so adding a field changes only the linksets that have a value for it.
    """

    advisory_id: Annotated[str, shown("The flaw's CVE or, where it has none, an advisory's own id.")]
    source: Annotated[str, shown("The source of the first member by precedence.")]
    title: Annotated[str | None, shown("The title of the first member that has one.")]
    known_exploited: Annotated[bool, shown("Whether the flaw is known to be exploited.")]
    aliases: Annotated[tuple[str, ...], shown("The flaw's other ids.")]
    observations: Annotated[tuple[str, ...], shown("The ids of the members' observations.")]
    members: Annotated[tuple[Member, ...], shown("Each member's source, id, status, dates and severity bands.")]
    precedence: Annotated[tuple[Place, ...], shown("The members in order, with the rule that put each ahead.")]
    normalized: Annotated[Normalized, shown("The members' purls, versions, ranges and scores, side by side.")]
    conflicts: Annotated[tuple[Conflict, ...], shown("Each disagreement: its field, reason code and values.")]
    claims: Annotated[tuple[Claim, ...], shown("Who stated each value of each conflict.")]
    covers: Annotated[tuple[str, ...], shown("For an advisory about several CVEs, their linksets.")]
    relationships: Annotated[
        tuple[Relationship, ...], shown("Upstream, related and duplicate advisories, from both ends.")
    ]
    provenance: Annotated[Provenance, shown("The content hashes of the members.")]
    kind: Annotated[Kind, shown("A flaw, or a record that is about flaws with linksets of their own.")] = "flaw"
    cna: Annotated[str | None, shown("Who assigned the CVE, as the CVE record says, or else another member.")] = None
    ecosystems: Annotated[tuple[str, ...], shown("Those of its packages, as OSV names them.")] = ()
    scorers: Annotated[tuple[Scorer, ...], shown("Who rates the flaw in each member, and in which role.")] = ()
    weaknesses: Annotated[tuple[StatedWeakness, ...], shown("Each CWE, with who names it.")] = ()
    exploitation: Annotated[tuple[StatedExploitation, ...], shown("SSVC decisions and KEV entries.")] = ()
    fix_commits: Annotated[tuple[FixCommit, ...], shown("The commits that a member says fix the flaw.")] = ()
    pairings: Annotated[tuple[Pairing, ...], shown("Products that are taken to be packages, with the evidence.")] = ()
    consequences: Annotated[tuple[Consequence, ...], shown("What each conflict would change, the gravest first.")] = ()

    @property
    def ranked_conflicts(self) -> list[tuple[Conflict, Consequence]]:
        """Returns each conflict with its consequence, the highest priority first."""
        by_reason = {conflict.reason: conflict for conflict in self.conflicts}
        return [(by_reason[consequence.reason], consequence) for consequence in self.consequences]

    @property
    def cve_tags(self) -> tuple[str, ...]:
        return tuple(sorted({tag for member in self.members for tag in member.tags or ()}))

    @property
    def highest_score(self) -> float | None:
        return max((severity.score for severity in self.normalized.severities), default=None)

    @property
    def highest_band(self) -> str | None:
        """Returns the highest band of the active members' severity words and CVSS 3 and 4 scores."""
        bands = [band for member in self.members for band in member.bands]
        bands += [
            band_of_score(severity.score) for severity in self.normalized.severities if severity.system != "cvssv2"
        ]
        return max(bands, key=BANDS.index, default=None)
