"""Defines the effects of a change: the versions and the watched products that `match` would judge differently."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, get_args

from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.text import listed
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.queries.match.report import Finding

# The verdict of a finding, or `suppressed` for a finding that is cleared, or `unaffected` where there is no finding.
ReportedAs = Literal["affected", "disputed", "unknown", "suppressed", "unaffected"]


class Reported(WritesEveryKey, frozen=True):
    """Holds what `match` reports about one flaw in one version of a package."""

    verdict: ReportedAs
    band: Annotated[str | None, shown("The band of an open finding.")] = None

    @classmethod
    def of(cls, finding: Finding, is_suppressed: bool) -> "Reported":
        return cls("suppressed") if is_suppressed else cls(finding.verdict, finding.band)

    @property
    def is_open(self) -> bool:
        return self.verdict not in ("suppressed", "unaffected")


NO_FINDING = Reported("unaffected")


class ChangedReport(WritesEveryKey, frozen=True):
    advisory_id: str
    before: Reported
    after: Reported
    moved_to: Annotated[
        str | None, shown("The flaw to which a link or an unlink moves the finding. `after` is then of that flaw.")
    ]

    @property
    def in_words(self) -> str:
        before, after = self.before, self.after
        verdicts = f"{before.verdict} → {after.verdict}".replace("unaffected", "not affected")
        bands = f"band {before.band or 'unrated'} → {after.band or 'unrated'}"
        has_other_band = before.is_open and after.is_open and before.band != after.band
        changes = ", ".join([verdicts] * (before.verdict != after.verdict) + [bands] * has_other_band)
        return f"moves to {self.moved_to}, {changes or f'still {after.verdict}'}" if self.moved_to else changes


class VersionChange(ChangedReport, frozen=True):
    package: Annotated[str, shown("The purl without a version, or a product's CPE.")]
    package_key: str
    release: str
    versions: Annotated[VersionSpan | None, shown("Null stands for the versions that cannot be ordered.")]


class ComponentChange(ChangedReport, frozen=True):
    watch: str
    purl: str


class ChangedSpans(NamedTuple):
    """Holds the spans of one package that change in the same way."""

    advisory_id: str
    # The package, followed by its release if it has one.
    package: str
    spans: list[str]


class Effects(WritesEveryKey, frozen=True):
    versions: Annotated[tuple[VersionChange, ...], shown("The spans whose verdict or band changes.")] = ()
    watched: Annotated[tuple[ComponentChange, ...], shown("The watched components that change, before any VEX.")] = ()
    silenced: Annotated[tuple[str, ...], shown("The flaws that had open findings, and are left with none.")] = ()
    notes: Annotated[tuple[str, ...], shown("What the list of spans does not tell.")] = ()
    unlisted: Annotated[tuple[str, ...], shown("The packages that may change, but have too many spans to list.")] = ()

    @classmethod
    def joined(cls, several: Iterable["Effects"]) -> "Effects":
        parts = list(several)
        return cls(
            tuple(change for part in parts for change in part.versions),
            tuple(change for part in parts for change in part.watched),
            tuple(flaw for part in parts for flaw in part.silenced),
            tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            tuple(dict.fromkeys(package for part in parts for package in part.unlisted)),
        )

    @property
    def flaws(self) -> list[str]:
        names = (name for change in (*self.versions, *self.watched) for name in (change.advisory_id, change.moved_to))
        return list(dict.fromkeys(filter(None, names)))

    def by_change(self) -> dict[str, list[ChangedSpans]]:
        """Groups the spans for display, under the change in words.

        Changes that close a finding come first, and among them those of the surest findings. The versions that cannot
        be ordered change in nearly every package, so `unordered_in_words` sums them up.
        """
        grouped: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
        verdicts = get_args(ReportedAs)
        for change in sorted(self.versions, key=lambda it: (it.after.is_open, verdicts.index(it.before.verdict))):
            if change.versions:
                package = change.package + f" ({change.release})" * bool(change.release)
                grouped[change.in_words][change.advisory_id, package].append(change.versions.in_words)
        return {words: [ChangedSpans(*key, spans) for key, spans in lines.items()] for words, lines in grouped.items()}

    @property
    def unordered_in_words(self) -> str:
        changes = listed((change.in_words for change in self.versions if not change.versions), None, "; ")
        return changes and f"Versions that cannot be ordered, such as a commit: {changes}."
