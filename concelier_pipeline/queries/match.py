"""Which flaws affect these packages, and who says so."""

from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from concelier_pipeline.formats.reader import READER_VERSION
from concelier_pipeline.linking.summary import ecosystems_in
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.packages.identity import Query, ecosystem_of, has_advisory_database, parse_query
from concelier_pipeline.packages.verdicts import Claim, Judgement
from concelier_pipeline.queries.catalog import Catalog, Present
from concelier_pipeline.queries.match_candidates import Candidate, candidates_of
from concelier_pipeline.queries.match_origins import Origins
from concelier_pipeline.queries.match_report import Finding, MatchReport, MatchSeverity, Unchecked
from concelier_pipeline.queries.match_verdicts import claims_of, verdict_of
from concelier_pipeline.queries.past import Past
from concelier_pipeline.queries.readiness import require_first_run_finished
from concelier_pipeline.store.state import State, load_state

__all__ = ["Finding", "MatchReport", "Unchecked", "match"]

_PURLS_AT_ONCE = 100


def match(
    catalog: Catalog, purls: Sequence[str], unchecked: Iterable[tuple[str, str]] = (), most_bytes: int | None = None
) -> MatchReport:
    """`unchecked` has the name and reason of each component that has no purl to ask about, as in an SBOM.

    Raises UsageError for text that is no purl, NotFoundError where there is nothing to check against, and
    TooLargeError as soon as the findings pass `most_bytes` as JSON.
    """
    queries = {purl: parse_query(purl) for purl in purls}
    findings: dict[str, list[Finding]] = {}
    reasons, size = {}, 0
    with catalog.store.snapshot():
        state = load_state(catalog.store)
        require_first_run_finished(catalog.store, state)
        edition = _edition(catalog, state)
        notices = _notices(catalog, state)
        covered = catalog.publication.ecosystems.split() if isinstance(catalog, Past) else ecosystems_in(state.tally)
        # Versions of one package stand together, so that it is read once.
        for batch in batched(sorted(queries), _PURLS_AT_ONCE):
            by_package = candidates_of(catalog, {key for purl in batch for key in queries[purl].keys}, edition)
            origins = Origins(catalog)
            for purl in batch:
                candidates = [candidate for key in queries[purl].keys for candidate in by_package[key]]
                findings[purl] = _findings(purl, queries[purl], candidates, origins)
                if most_bytes and (size := size + len(canonical_json(findings[purl]))) > most_bytes:
                    raise TooLargeError(
                        f"the findings pass {most_bytes >> 20} MiB; send fewer purls, or use `concelier match`"
                    )
                if reason := _why_unchecked(queries[purl], candidates, covered):
                    reasons[purl] = reason
    listed = [*((purl, reasons[purl]) for purl in queries if purl in reasons), *unchecked]
    return MatchReport(
        tuple(finding for purl in queries for finding in findings[purl]),
        tuple(Unchecked(*one) for one in listed),
        len(queries) - len(reasons),
        notices,
    )


def _notices(catalog: Catalog, state: State) -> tuple[str, ...]:
    """Why the answer may lack what the tenant has been given."""
    run = f"`concelier run --tenant {catalog.store.tenant}`"
    notices = []
    if catalog.is_latest and state.published_through < state.revisions:
        waiting = state.revisions - state.published_through
        notices.append(f"Changed records that this answer lacks: {waiting:,}. {run} publishes them.")
    if state.reader_version != READER_VERSION:
        notices.append(f"The records may still be as an earlier release read them. {run} reads them again.")
    return tuple(notices)


def _edition(catalog: Catalog, state: State) -> Hashable:
    """What the present is known by. None for the past, and while a replay rewrites observations."""
    is_present = isinstance(catalog, Present)
    if not (state.tally.get("linksets") if is_present else catalog.revision):
        raise NotFoundError(
            f"tenant {catalog.store.tenant!r} has published no advisories to check against; "
            f"`concelier run --tenant {catalog.store.tenant} --feed osv:PyPI` adds some"
        )
    if not (is_present and state.reader_version) or state.relink_all:
        return None
    return catalog.store.address, state.linkset_sum, state.reader_version, state.build


def _why_unchecked(query: Query, candidates: list[Candidate], covered: list[str]) -> str | None:
    ecosystem = ecosystem_of(query.package.key)
    if not candidates and ecosystem not in covered:
        if has_advisory_database(ecosystem):
            return f"the tenant holds no advisory database for {ecosystem} packages"
        return "no source covers packages of this type or distribution"
    return None if query.version else "the purl has no version"


def _findings(purl: str, query: Query, candidates: list[Candidate], origins: Origins) -> list[Finding]:
    by_linkset: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_linkset.setdefault(candidate.key, []).append(candidate)
    found: dict[str, Finding] = {}
    bundles = []
    judged: dict[Claim, Judgement | None] = {}

    def judge(claim: Claim) -> Judgement | None:
        if claim not in judged:
            judged[claim] = claim.judge(query)
        return judged[claim]

    for key, own in by_linkset.items():
        if verdict := verdict_of(claims := claims_of(own, judge)):
            outline, package = own[0].outline, own[0].package
            severities, exploited = origins.gravity(outline, package)
            found[key] = Finding(
                purl, package, outline.advisory_id, outline.title, verdict, claims, *_rated(severities), exploited
            )
            if outline.covers:
                bundles.append((key, [fold(name) for name in outline.covers if fold(name) in by_linkset]))
    for key, covered in sorted(bundles):
        _give_way(found, key, covered)
    return [found[key] for key in sorted(found)]


def _give_way(found: dict[str, Finding], key: str, covered: list[str]) -> None:
    """A bundle's own linkset gives a finding only where none of the linksets that it covers does."""
    bundle = found[key]
    standing = [other for other in covered if other in found]
    if standing or (covered and all(claim.silent for claim in bundle.claims)):
        del found[key]
    if bundle.verdict == "affected" and all(found[other].verdict == "unknown" for other in standing):
        for other in standing:
            one = found[other]
            severities, band = _rated([*one.severities, *bundle.severities])
            found[other] = replace(
                one,
                bundles=(*one.bundles, *bundle.claims),
                severities=severities,
                band=band,
                known_exploited=one.known_exploited or bundle.known_exploited,
            )


def _rated(severities: list[MatchSeverity]) -> tuple[tuple[MatchSeverity, ...], str | None]:
    return tuple(dict.fromkeys(severities)), max([one.band for one in severities], key=BANDS.index, default=None)
