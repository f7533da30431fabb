"""Makes and withdraws corrections. Each call previews its effects, and then saves unless it is a dry run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.curated import corrected_entry
from concelier_pipeline.linking.corrections import product_claims_on, settled_reasons
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.curation import Correction, StatedCorrection
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.curation import curating, new_record_id, rows_after
from concelier_pipeline.operations.judgments import checked_why_and_author
from concelier_pipeline.packages.ranges.corrections import checked_range, says_the_same
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.corrections.subject import CorrectionSubject, named_purls, subject_of
from concelier_pipeline.queries.effects.comparing import effects_of_rows
from concelier_pipeline.queries.effects.report import Effects
from concelier_pipeline.queries.match.corrected import entries_about
from concelier_pipeline.queries.range_text import entry_text
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.snapshot.disputes import disputes_of
from concelier_pipeline.store.packing import unpack_flaw_outline
from concelier_pipeline.store.protocol import Store

_MOST_NAMED, _SEEN_LENGTH = 10, 16


class CorrectionRequest(NamedTuple):
    """Holds what a person asks for: a range, `not_affected` or `withdraw`."""

    flaw: str
    purl: str
    why: str
    author: str
    range: str | None = None
    not_affected: bool = False
    withdraw: bool = False


class SourceStatement(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    says: Annotated[tuple[str, ...], shown("What the record says of the package, in words.")]
    agrees: Annotated[bool, shown("Whether it calls the same versions affected as the correction does.")]


class Corrected(WritesEveryKey, frozen=True):
    correction: StatedCorrection
    replaces: Annotated[tuple[StatedCorrection, ...], shown("The package's earlier correction, as it was.")]
    claims: Annotated[tuple[SourceStatement, ...], shown("The sources' claims, which a correction is bound to.")]
    effects: Effects
    settles: Annotated[tuple[str, ...], shown("The reasons of the conflicts that leave the open queue.")]
    notes: tuple[str, ...]
    seen: Annotated[str, shown("Give it with the same request, to save only what this preview shows.")]
    saved: Annotated[bool, shown("False for a dry run, and if the same correction stands already.")] = False


class _Plan(NamedTuple):
    records: list[Correction]
    preview: Corrected


def correct(
    store: Store, settings: Settings, request: CorrectionRequest, seen: str | None = None, dry_run: bool = False
) -> Corrected:
    """Makes, replaces or withdraws the correction of one package, and publishes it.

    Raises OutdatedError if `seen` is given, and is not that of the preview that the request has now.
    """
    if (request.range is not None) + request.not_affected + request.withdraw != 1:
        raise UsageError("give exactly one of these: a range, not affected, or withdraw")
    why, author = checked_why_and_author(request.why, request.author)
    plan_on: Callable[[Catalog], _Plan] = partial(_plan, request._replace(why=why, author=author))
    if dry_run:
        with store.snapshot():
            return plan_on(catalog_of(store)).preview
    with curating(store, settings) as curation:
        with store.snapshot():
            records, preview = plan_on(curation.catalog)
        if not records:
            return preview
        if seen is not None and seen != preview.seen:
            raise OutdatedError(
                "the correction, the sources' claims or its effects are no longer those of the preview. "
                "Nothing was saved; preview it again."
            )
        curation.save(records)
    return replace(preview, saved=True)


def _plan(request: CorrectionRequest, catalog: Catalog) -> _Plan:
    corrections = Corrections(catalog)
    subject = subject_of(catalog, corrections, request.flaw, request.purl)
    before = tuple(map(corrections.stated, subject.live))
    records = _withdrawals(request, subject) if request.withdraw else _new_records(request, subject)
    record, statements = records[-1], tuple(_statements(subject, records[-1]))
    # The same request may come twice, as after a double click or after a save that was killed.
    if len(before) == 1 and before[0].state == "standing" and _is_same(subject.live[0].record, record):
        return _Plan([], Corrected(before[0], (), statements, Effects(), (), ("It stands already.",), ""))
    effects = effects_of_rows(catalog, rows_after(catalog, records))
    shown_parts = [subject.flaw, record.package, record.release, record.range, record.is_withdrawn]
    bound = [
        [claim for _, claim in subject.claims],
        record.product_claims,
        [old.observation_id for old in subject.live],
    ]
    preview = Corrected(
        correction=StatedCorrection.of(record, subject.flaw),
        replaces=before,
        claims=statements,
        effects=effects,
        settles=_newly_settled(corrections, subject, records),
        notes=() if request.withdraw else tuple(_notes(subject, record)),
        seen=sha256_hex(canonical_json([shown_parts, bound, effects]))[:_SEEN_LENGTH],
    )
    return _Plan(records, preview)


def _is_same(old: Correction, new: Correction) -> bool:
    return replace(new, at=old.at, flaw=old.flaw, claims=old.claims) == old


def _withdrawals(request: CorrectionRequest, subject: CorrectionSubject) -> list[Correction]:
    if not subject.live:
        raise NotFoundError(f"{subject.flaw} has no correction of {shortened(request.purl, 200)} to withdraw")
    signed = partial(replace, author=request.author, why=request.why, at=now(), is_withdrawn=True)
    return [signed(placed.record) for placed in subject.live]


def _new_records(request: CorrectionRequest, subject: CorrectionSubject) -> list[Correction]:
    """Returns the records to save, with the new correction last. It is a revision of the package's earlier one."""
    if request.not_affected and not (subject.claims or subject.live):
        named = listed(named_purls(subject.row), _MOST_NAMED) if subject.row else ""
        raise UsageError(
            f"no source names {shortened(request.purl, 200)} for {subject.flaw}, so there is nothing to clear."
            + f" The sources name: {named}" * bool(named)
        )
    conflict_claims = disputes_of(subject.row).claims if subject.row else ()
    record = Correction(
        record_id=subject.live[-1].record.record_id if subject.live else new_record_id(),
        flaw=subject.flaw,
        author=request.author,
        why=request.why,
        at=now(),
        package=subject.package,
        release=subject.release,
        range=None if request.range is None else checked_range(subject.package_key, request.range),
        claims=tuple(sorted({claim for _, claim in subject.claims})),
        product_claims=product_claims_on(subject.package, conflict_claims),
    )
    superseded = _withdrawals(request._replace(why="A later correction replaced it."), subject) if subject.live else []
    return [*superseded[:-1], record]


def _statements(subject: CorrectionSubject, record: Correction) -> Iterator[SourceStatement]:
    corrected = [corrected_entry(record.package, record.release, record.range)]
    for mention, claim in subject.claims:
        entries = entries_about(mention, subject.package_key, subject.release)
        texts = (entry_text(replace(entry, purl=None, cpes=()), None) for entry in entries)
        says = tuple(dict.fromkeys(text or "names it, with no versions" for text in texts))
        agrees = says_the_same(subject.package_key, entries, corrected)
        yield SourceStatement(claim.source, claim.advisory_id, says, agrees)


def _newly_settled(corrections: Corrections, subject: CorrectionSubject, records: list[Correction]) -> tuple[str, ...]:
    claims, before = disputes_of(subject.row).claims if subject.row else (), corrections.standing(fold(subject.flaw))
    after = {correction.record_id: correction for correction in (*before, *records)}.values()
    standing = [correction for correction in after if not correction.is_withdrawn]
    return tuple(sorted(settled_reasons(claims, standing) - settled_reasons(claims, before)))


def _notes(subject: CorrectionSubject, record: Correction) -> Iterator[str]:
    if not subject.claims:
        yield f"No source names {StatedCorrection.of(record, subject.flaw).place} for this flaw. Check its spelling."
    if subject.row and (covers := unpack_flaw_outline(subject.row.match_index).covers):
        flaws = listed(covers, _MOST_NAMED)
        yield f"This is a bundle. Its flaws keep their findings until they are corrected: {flaws}."
