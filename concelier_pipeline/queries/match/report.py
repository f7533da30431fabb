"""Defines the report of a match, which answers "am I affected, and who says so?"."""

from collections.abc import Collection
from typing import Literal, get_args

from concelier_pipeline.model.curation import StatedCorrection
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.linkset import Rule
from concelier_pipeline.model.severity import band_rank, band_reaches
from concelier_pipeline.model.shapes import Time, WritesEveryKey
from concelier_pipeline.model.text import counted, listed
from concelier_pipeline.model.vex import VexNote
from concelier_pipeline.packages.ranges.verdicts import Verdict
from concelier_pipeline.queries.gate.result import GateResult

FindingVerdict = Literal["affected", "disputed", "unknown"]
Extent = Literal["whole", "part", "declared"]

# The bands in the order in which a report lists them. The flaws that nobody has rated are mostly recent ones, which may
# be of any band, so they come before those that are known to be low.
LISTED_BANDS = ("critical", "high", "medium", "unrated", "low", "none")

_MOST_NAMED = 3


class MatchClaim(WritesEveryKey, frozen=True):
    """Holds what one active record says of the package at the version that was asked about."""

    source: str
    advisory_id: str
    verdict: Verdict
    # The fixed versions, lowest first.
    fixed: tuple[str, ...]
    # The first fixed version above the version that was asked about.
    next_fix: str | None
    # Why the verdict is unknown.
    reason: str | None
    # Whether the record names the package, but says nothing of this version.
    silent: bool
    # The releases or platforms that the record is limited to, where the purl did not name them.
    limited_to: tuple[str, ...]
    # The Go module matched only once letter case was ignored.
    case_folded: bool
    # The rule that put the record ahead of the next record in the linkset's precedence.
    decided_by: Rule | None
    # True if a standing correction decides in place of this record. The record then has no `next_fix`.
    overruled: bool = False


class MatchSeverity(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    band: str
    # Whether this is the distribution's rating of its own build, which sets the finding's band whatever others say.
    decides: bool = False


class Finding(WritesEveryKey, frozen=True):
    # The purl as it was asked. For a component that has no purl, this is the component's first CPE.
    purl: str
    # The package as the sources spell it, without a version.
    package: str
    # The flaw's CVE, where it has one.
    advisory_id: str
    title: str | None
    verdict: FindingVerdict
    # What each record says, in order of precedence.
    claims: tuple[MatchClaim, ...]
    # One rating for each record that rates the flaw or this package.
    severities: tuple[MatchSeverity, ...]
    # The highest band among the severities marked `decides`. If none is marked, the highest band of all.
    band: str | None
    known_exploited: bool
    # The distribution's errata that fix the flaw.
    errata: tuple[str, ...]
    # The reasons of the flaw's conflicts.
    conflicts: tuple[str, ...]
    # What the CVE list or NVD says of the CVE itself.
    cve_status: Literal["rejected", "disputed"] | None
    # If the verdict is unknown: the claims of bundles (records about several flaws) that call the version affected.
    bundles: tuple[MatchClaim, ...] = ()
    epss: Epss | None = None
    # A CPE names software less exactly than a purl does, and knows nothing of backports.
    matched_by: Literal["purl", "cpe"] = "purl"
    # The standing decisions on the flaw's conflicts, which its verdict and band have followed.
    decisions: tuple[Decision, ...] = ()
    # The latest VEX statement on the finding.
    vex: VexNote | None = None
    # In words, what the distribution's packaging means for the finding: another package installed this one, or it
    # holds only kernel headers.
    packaging: str | None = None
    # What the distribution's records say of the package that installed this one.
    owner_claims: tuple[MatchClaim, ...] = ()
    # For a deb, rpm or apk package: the source package that it was built from, as `glibc@2.31-13`.
    source_package: str | None = None
    # True if a version is known that fixes the flaw, or that may fix it where the verdict is unknown.
    fixable: bool = False
    # The tenant's corrections of this package and release, standing or reopened.
    corrections: tuple[StatedCorrection, ...] = ()
    # True if a standing correction has cleared the finding. The verdict is then the one that the sources give.
    cleared_by_correction: bool = False

    @property
    def standing_correction(self) -> StatedCorrection | None:
        return next((correction for correction in self.corrections if correction.state == "standing"), None)

    @property
    def fixed_in(self) -> tuple[str, ...]:
        """Returns the next fixed version that each record names.

        For a library that a distribution's package installed, the versions are those of the distribution's package.
        """
        return tuple(sorted({claim.next_fix for claim in self.owner_claims or self.claims if claim.next_fix}))

    @property
    def threat(self) -> tuple[bool, float]:
        """Returns a sort key by likelihood of attack. Known exploitation outranks any EPSS score."""
        return self.known_exploited, self.epss.score if self.epss else -1

    @property
    def gravity(self) -> tuple[bool, float, int, int]:
        band = band_rank(self.band)
        return *self.threat, band, -get_args(FindingVerdict).index(self.verdict)

    @property
    def urgency(self) -> tuple[bool, int, bool, float, int]:
        """Returns the key by which people are shown findings: exploitation, band, whether there is a fix, then EPSS."""
        exploited, epss, _, verdict = self.gravity
        return exploited, -LISTED_BANDS.index(self.band or "unrated"), self.fixable, epss, verdict

    def reaches(self, threshold: str) -> bool:
        return band_reaches(self.band, threshold)


class Unchecked(WritesEveryKey, frozen=True):
    # The component's purl. For an SBOM's component that has no usable purl, its name and version.
    component: str
    reason: str
    # True for a package of a real ecosystem whose flaws may have been missed. False for an image's name and the like.
    fails_gate: bool


class Coverage(WritesEveryKey, frozen=True):
    """Describes the records that one ecosystem, or one release of it, was checked against."""

    ecosystem: str
    release: str | None
    sources: tuple[str, ...]
    records: int
    # The day on which the latest record was changed.
    newest: str | None
    # With `part`, findings are reported but no package counts as checked. `declared` means that the tenant's
    # settings say that the ecosystem is covered.
    extent: Extent

    @property
    def in_words(self) -> str:
        place = " ".join(filter(None, (self.ecosystem, self.release)))
        held = f"{counted(self.records, 'record')} from {', '.join(self.sources)}"
        held = held + f", the newest of {self.newest}" * bool(self.newest) if self.records else "no records"
        if self.extent == "part":
            return f"Compared {place} with {held}, which may be only part of its database"
        return f"Checked {place} against {held}" + "; covered on the tenant's own word" * (self.extent == "declared")


class Upgrade(WritesEveryKey, frozen=True):
    purl: str
    # The lowest known version that fixes all the flaws that can be fixed. None if no known version fixes any.
    to: str | None
    # The ids of the findings that the upgrade fixes, and of the findings that the package has at the new version.
    fixes: tuple[str, ...]
    remaining: tuple[str, ...]

    @property
    def in_words(self) -> str:
        if not self.to:
            return "No known version fixes any of these."
        if not self.remaining:
            return f"Upgrade to {self.to}"
        left = f"{len(self.remaining):,} remain{'s' * (len(self.remaining) == 1)} there"
        return f"Upgrade to {self.to}, which fixes {len(self.fixes):,}; {left}: {listed(self.remaining, _MOST_NAMED)}"

    def without(self, suppressed: Collection[str], still_open: tuple[str, ...]) -> "Upgrade":
        """Returns the upgrade without the cleared findings. If it fixes only those, no version is advised."""
        if fixes := tuple(flaw for flaw in self.fixes if flaw not in suppressed):
            return Upgrade(self.purl, self.to, fixes, tuple(flaw for flaw in self.remaining if flaw not in suppressed))
        return Upgrade(self.purl, None, (), still_open)


class Totals(WritesEveryKey, frozen=True):
    """Counts some findings, or the flaws behind them."""

    count: int
    exploited: int
    # The number in each band that has any, with `unrated` for those that have no band.
    bands: dict[str, int]

    @property
    def by_band(self) -> list[tuple[str, int]]:
        return [(band, self.bands[band]) for band in LISTED_BANDS if band in self.bands]

    @property
    def in_words(self) -> str:
        bands = ", ".join(f"{count:,} {band}" for band, count in self.by_band)
        return bands + f"; {self.exploited:,} known exploited" * bool(self.exploited)


class RankedUpgrade(WritesEveryKey, frozen=True):
    """Describes one upgrade of a package, or of all the binaries of a source package, by what it removes."""

    # The name and the present version of the package, or of the source package.
    package: str
    to: str
    purls: tuple[str, ...]
    # The flaws that the upgrade removes. One flaw is a finding in each binary that has it.
    flaws: Totals
    findings: int


class CheckedSbom(WritesEveryKey, frozen=True):
    file: str | None
    # The image or the program that the SBOM says it describes.
    describes: str | None
    created_at: Time

    @property
    def in_words(self) -> str:
        facts = (
            self.file,
            self.describes and f"of {self.describes}",
            self.created_at and f"made on {self.created_at[:10]}",
        )
        return f"SBOM {', '.join(filter(None, facts))}"


class StaleFeed(WritesEveryKey, frozen=True):
    name: str
    last_success: str | None


class UnusedVex(WritesEveryKey, frozen=True):
    document: str
    advisory_id: str
    # The first few products that the statement names.
    products: tuple[str, ...]
    cause: str


class MatchReport(WritesEveryKey, frozen=True):
    # The findings are in the order of the purls; then, where there are EPSS scores, by `threat`; then by advisory id.
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    # How many distinct purls were checked.
    checked: int
    # How many of the SBOMs' components were files, operating systems and the like.
    not_packages: int
    coverage: tuple[Coverage, ...]
    # One upgrade for each purl that a source calls affected.
    upgrades: tuple[Upgrade, ...]
    # The feeds that are relevant to these packages and are past their age limit.
    stale_feeds: tuple[StaleFeed, ...]
    # Why the answer may be incomplete.
    notices: tuple[str, ...]
    # Findings that a correction, a decision, a VEX statement or the packaging has cleared. They trip no gate.
    suppressed: tuple[Finding, ...] = ()
    # The VEX statements that apply to no finding.
    unused_vex: tuple[UnusedVex, ...] = ()
    # The upgrades, sorted by the number of exploited flaws that each removes, and then by the number in each band.
    fix_first: tuple[RankedUpgrade, ...] = ()
    sboms: tuple[CheckedSbom, ...] = ()
    # The watch whose judgments were applied.
    watch: str | None = None
    # The time at which the tenant published the advisories that the packages were checked against.
    advisories_at: Time = None
    # None if no threshold was given.
    gate: GateResult | None = None

    @property
    def subject_in_words(self) -> list[str]:
        """Returns lines that say what was checked, and against the advisories of which time."""
        lines = [sbom.in_words for sbom in self.sboms]
        facts = (
            self.advisories_at and f"the advisories of {self.advisories_at[:10]} {self.advisories_at[11:16]} UTC",
            self.watch and f"the judgments of the watch {self.watch}",
        )
        return [*lines, f"Checked with {' and '.join(filter(None, facts))}"] if any(facts) else lines

    @property
    def has_several_packages(self) -> bool:
        """Tells whether more than one package has findings."""
        return any(finding.purl != self.findings[0].purl for finding in self.findings)

    @property
    def upgrade_of(self) -> dict[str, Upgrade]:
        return {upgrade.purl: upgrade for upgrade in self.upgrades}

    def fixing_versions(self) -> dict[tuple[str, str], str | None]:
        """Returns the advised version, by the purl and the flaw of each finding that it fixes."""
        return {(upgrade.purl, flaw): upgrade.to for upgrade in self.upgrades for flaw in upgrade.fixes}
