"""Applies a tenant's decisions to one flaw. A match, the OSV protocol and the OSV mirror all use this module."""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.disputed_span import DisputedSpan, SpanRecord
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.distros.releases import variant_of
from concelier_pipeline.packages.identity.package import Package, identify
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery, without_epoch
from concelier_pipeline.packages.ranges.verdicts import Verdict
from concelier_pipeline.packages.ranges.version_spans import has_version
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.queries.match.report import Finding, MatchClaim
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions
from concelier_pipeline.store.protocol import PAGE_SIZE

_DecidedSpan = tuple[Decision, DisputedSpan]


class _DecidedBand(NamedTuple):
    band: str
    # The sources that were sides of the conflict.
    sides: frozenset[str]

    def applies_to(self, finding: Finding) -> bool:
        """A distribution's rating of its own build is kept, unless the distribution was a side of the conflict."""
        return not any(severity.decides and severity.source not in self.sides for severity in finding.severities)


class StandingDecisions:
    """Holds the decisions on one flaw that are in force."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        in_force = [decision for decision in decisions if decision.state == "standing"]
        # If two linksets have merged and each had a decision for the same reason, the later decision counts.
        self._by_reason = {decision.reason: decision for decision in in_force if decision.reason != "range-disagree"}
        self._spans = [(decision, span) for decision in in_force for span in decision.own_spans]
        on_ratings = filter(None, map(self._by_reason.get, ("severity-disagree", "cvss-disagree")))
        self._bands = tuple(filter(None, map(_decided_band, on_ratings)))

    @property
    def substance(self) -> Hashable:
        """Returns a value that is equal only for sets of decisions that give the same verdicts and bands."""
        spans = tuple((decision.prefer, decision.record, span) for decision, span in self._spans)
        return self.withdrawal is not None, self._bands, spans

    @property
    def withdrawal(self) -> Decision | None:
        """Returns the decision to follow a source that has withdrawn or rejected the flaw, if there is one."""
        decision = self._by_reason.get("status-disagree")
        return decision if decision and decision.denies_the_flaw else None

    def applied_to(self, finding: Finding, query: PackageQuery) -> tuple[Finding, bool]:
        """Returns the finding with the decisions applied, and whether they clear it. The claims are left unchanged.

        A standing correction wins over any decision on the verdict. Decisions on ratings still set the band.
        """
        withdrawal = None if finding.standing_correction else self.withdrawal
        covering = self._covering(finding, query)
        verdict = _verdict(finding, covering)
        bands = (decided.band for decided in self._bands if decided.applies_to(finding))
        # A watch names the first decision as the one that suppresses the finding.
        applied = filter(None, (withdrawal, *(decision for decision, _ in covering), *self._by_reason.values()))
        finding = replace(
            finding,
            verdict=finding.verdict if verdict is None or verdict == "unaffected" else verdict,
            band=next(bands, finding.band),
            decisions=tuple({decision.id: decision for decision in applied}.values()),
        )
        return finding, verdict == "unaffected" or withdrawal is not None or finding.cleared_by_correction

    def overruled(self, finding: Finding, query: PackageQuery) -> set[tuple[str, str]]:
        """Returns the source and id of each record whose "affected" no longer counts for this finding."""
        return _overruled(finding, self._covering(finding, query))

    def cleared_of(self, source: str, advisory_id: str, package: Package) -> list[VersionSpan]:
        """Returns the spans of a package in which this record says "affected", and is overruled.

        A side that is about only one variant or platform clears nothing in a match, so it clears nothing here.
        """
        return [
            span.versions
            for decision, span in self._spans
            if (span.package_key, span.release) == (package.key, package.release)
            and SpanRecord(source, advisory_id) in span.affected
            and _clears(decision, span)
            and not variant_of(span.release)
        ]

    def _covering(self, finding: Finding, query: PackageQuery) -> list[_DecidedSpan]:
        """Returns the decided spans that hold the finding's version. A decision changes no verdict outside them."""
        if not self._spans or finding.standing_correction:
            return []
        key = known.key if (known := identify(None, None, finding.package)) else finding.package
        lookup = next((lookup for lookup in query.lookups if lookup.key == key), Lookup(key, query.version))
        return [
            (decision, span)
            for decision, span in self._spans
            if span.package_key == key and is_of_release(span, query.package.release) and holds_version(span, lookup)
        ]


def is_of_release(span: DisputedSpan, release: str) -> bool:
    """Tells whether a span is of this release, of a variant of it (`RELEASE:VARIANT`), or of all releases."""
    return span.release == release or span.release.partition(":")[0] in ("", release)


def holds_version(span: DisputedSpan, lookup: Lookup) -> bool:
    version, bounds = lookup.version or "", filter(None, (span.versions.start, span.versions.end))
    # A source RPM's name never shows the epoch, so it is taken from the span's bounds if they agree on one.
    if not lookup.epoch_known and len(epochs := {bound[: bound.find(":") + 1] for bound in bounds}) == 1:
        version = epochs.pop() + without_epoch(version)
    return has_version(scheme_of(span.package_key), span.versions, version)


def _clears(decision: Decision, span: DisputedSpan) -> bool:
    return bool(decision.prefer) and not span.is_with_product and not decision.calls_affected(span)


def _followed_claims(finding: Finding, decision: Decision, side: Iterable[SpanRecord]) -> list[MatchClaim]:
    followed = {(record.source, record.advisory_id) for record in side if decision.follows(record)}
    return [claim for claim in finding.claims if (claim.source, claim.advisory_id) in followed]


def _overruled(finding: Finding, covering: list[_DecidedSpan]) -> set[tuple[str, str]]:
    """Returns the records on the other side of a followed record that clears the finding's very version and release."""
    overruled: set[tuple[str, str]] = set()
    for decision, span in covering:
        followed = _followed_claims(finding, decision, span.unaffected) if _clears(decision, span) else []
        if followed and all(claim.verdict == "unaffected" and not claim.limited_to for claim in followed):
            overruled.update((record.source, record.advisory_id) for record in span.affected)
    return overruled


def _verdict(finding: Finding, covering: list[_DecidedSpan]) -> Verdict | None:
    """Returns the verdict once the overruled records are left out, or None if the decisions do not change it."""
    for decision, span in covering:
        followed = [] if span.is_with_product else _followed_claims(finding, decision, span.affected)
        if any(claim.verdict == "affected" for claim in followed):
            return "affected"
    overruled = _overruled(finding, covering)
    speaking = (claim for claim in finding.claims if not claim.silent)
    remaining = {claim.verdict for claim in speaking if (claim.source, claim.advisory_id) not in overruled}
    if not overruled or "affected" in remaining:
        return None
    return "unknown" if "unknown" in remaining else "unaffected"


def standing_decisions(catalog: Catalog, findings: Collection[Finding]) -> dict[str, StandingDecisions]:
    """Returns the decisions on the flaws of these findings, by the key of the flaw."""
    keys = {fold(finding.advisory_id) for finding in findings if finding.conflicts}
    return {
        key: StandingDecisions(decisions)
        for batch in (batched(keys, PAGE_SIZE) if keys and has_decisions(catalog) else ())
        for key, decisions in decisions_of(catalog, catalog.rows(batch).values()).items()
    }


def _decided_band(decision: Decision) -> _DecidedBand | None:
    claims = decision.followed
    words = [claim.value for claim in claims if claim.basis == "word"]
    bands = [claim.value for claim in claims if claim.basis]
    bands += [band_of_score(cvss.score) for claim in claims if (cvss := claim.cvss) and cvss.system != "cvssv2"]
    band = max(words or bands, key=BANDS.index, default=None)
    return _DecidedBand(band, frozenset(claim.source for claim in decision.claims)) if band else None
