"""Converts a match's findings into a watch's findings, and reads a watch's findings from the store."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.severity import band_rank
from concelier_pipeline.model.vex import VexNote
from concelier_pipeline.model.watch import WatchedFinding, WatchSummary
from concelier_pipeline.model.worsening import VERDICTS
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Compare, OneOf, Store, pages, starting_with
from concelier_pipeline.store.tables import EVENTS, FINDINGS, WATCHES, FindingRow

if TYPE_CHECKING:
    from concelier_pipeline.queries.match.report import Finding

decode_finding = msgspec.json.Decoder(WatchedFinding).decode
decode_summary = msgspec.json.Decoder(WatchSummary).decode


def as_watched(finding: "Finding", is_suppressed: bool = False) -> WatchedFinding:
    """Returns the finding in the form that a watch stores.

    `is_suppressed` says that a correction, a decision or the packaging has cleared the finding. VEX is applied later.
    """
    packaging = finding.packaging if is_suppressed else None
    clearing = (
        applied
        for applied in finding.decisions
        if applied.prefer and applied.reason in ("range-disagree", "status-disagree")
    )
    correction = finding.standing_correction if finding.cleared_by_correction else None
    decision = next(clearing, None) if is_suppressed and not (packaging or correction) else None
    judgment = correction or decision
    reopened = (
        f"{stated.reopened_because}, which reopened a correction"
        for stated in finding.corrections
        if stated.state == "reopened"
    )
    return WatchedFinding(
        purl=finding.purl,
        advisory_id=finding.advisory_id,
        verdict=finding.verdict,
        title=finding.title,
        band=finding.band,
        known_exploited=finding.known_exploited,
        fixed_in=finding.fixed_in,
        fixable=finding.fixable,
        records=tuple(sorted({claim.advisory_id for claim in finding.claims})),
        decisions=tuple(applied.id for applied in finding.decisions),
        suppressed_by="correction" if correction else "decision" if decision else "packaging" if packaging else None,
        author=judgment.author if judgment else None,
        reason=judgment.why if judgment else packaging,
        reopened_because=None if is_suppressed else next(reopened, None),
        expires_at=min((applied.expires_at for applied in finding.decisions if applied.expires_at), default=None),
    )


def with_vex(finding: WatchedFinding, note: VexNote | None, clears: bool) -> WatchedFinding:
    """Returns the finding with the VEX statement that counts. `clears` says that the statement suppresses it."""
    if not note or finding.suppressed_by:
        return finding
    if not clears:
        return replace(finding, reopened_because=note.reopened_because or finding.reopened_because)
    return replace(
        finding,
        suppressed_by="vex",
        vex_status=note.status,
        author=note.author,
        reason=note.why or note.justification,
        expires_at=note.expires_at,
    )


def bare_purl(purl: str) -> str:
    """Returns the purl without its qualifiers.

    Qualifiers change with the SBOM tool, or with a point release of the system, and that must make no new finding.
    """
    name, _, rest = purl.partition("?") if purl.startswith("pkg:") else (purl, "", "")
    return name + "".join(rest.partition("#")[1:])


def component_in_words(label: str) -> str:
    """Returns a component's label for people: without qualifiers, and with `+` in place of `%2B`."""
    return readable_purl(bare_purl(label))


def package_key_prefix(watch: str, purl: str) -> str:
    return f"{watch}\t{sha256_hex(bare_purl(purl).encode())[:20]}"


def by_key(watch: str, findings: Iterable[WatchedFinding]) -> dict[str, WatchedFinding]:
    """Returns the findings by their keys in the store. Of several builds of one version, the worst affected is kept."""

    def gravity(finding: WatchedFinding) -> tuple[object, ...]:
        band = band_rank(finding.band)
        return not finding.suppressed_by, VERDICTS.index(finding.verdict), band, finding.fixed_in, finding.purl

    return {
        f"{package_key_prefix(watch, finding.purl)}\t{fold(finding.advisory_id or '')}": finding
        for finding in sorted(findings, key=gravity)
    }


def rows_of(store: Store, watch: str) -> list[FindingRow]:
    return store.find(FINDINGS, *starting_with("key", f"{watch}\t"))


def stored_findings(catalog: Catalog) -> Iterator[tuple[str, str, str, WatchedFinding]]:
    """Yields each finding as its watch, its id, the time since which it is open or suppressed, and the finding.

    For a past moment, only the open findings are known.
    """
    from concelier_pipeline.queries.exports import finding_events_by

    store = catalog.store
    if not catalog.moment:
        # A removed watch keeps its rows until the next run closes its findings.
        removed = tuple(f"{name}\t" for (name,) in store.select(WATCHES, ["name"], OneOf("removed", [1])))
        rows = (row for page in pages(store, FINDINGS) for row in page if not row.key.startswith(removed))
        yield from ((row.key.partition("\t")[0], row.id, row.since, decode_finding(row.body)) for row in rows)
        return
    found: dict[str, tuple[str, str, str, WatchedFinding]] = {}
    for page in pages(store, EVENTS[FINDING_UPDATED], Compare("cursor", "<=", finding_events_by(catalog))):
        for event in page:
            envelope, earlier = msgspec.json.decode(event.body), found.pop(event.subject, None)
            if envelope["change"] != "closed":
                finding = msgspec.convert(envelope["finding"], WatchedFinding)
                since = earlier[2] if earlier else envelope["occurred_at"]
                found[event.subject] = envelope["watch"], event.subject, since, finding
    yield from sorted(found.values(), key=lambda entry: entry[:2])
