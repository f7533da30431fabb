"""Tells which corrections, judgments and VEX statements stop applying with a change, or begin to apply."""

from collections.abc import Collection, Iterator, Mapping

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.vex import VexNote
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.match.assessment import Assessment
from concelier_pipeline.queries.match.matching import typed_list
from concelier_pipeline.queries.match.vex import Vex, VexJudge
from concelier_pipeline.queries.match.vex_links import ProposedEdit
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError
from concelier_pipeline.queries.watches.stored import watch_row, watch_sbom, watch_vex
from concelier_pipeline.snapshot.catalog import Catalog

# By a component's purl and a flaw's id: the finding's VEX note, and whether that note suppresses the finding.
_Judged = dict[tuple[str, str], tuple[VexNote | None, bool]]


def correction_notes(before: Catalog, after: Catalog, flaws: Collection[str]) -> Iterator[str]:
    """Yields a sentence for each stored correction of these flaws that reopens, or that stands again."""
    old, new = Corrections(before), Corrections(after)
    for placed in (placed for flaw in sorted(flaws) for placed in old.by_flaw.get(flaw, ())):
        was, becomes = old.stated(placed), new.stated(placed)
        if was.state != becomes.state:
            fate = f"reopens, since {becomes.reopened_because}" if becomes.reopened_because else "stands again"
            yield f"The correction of {was.advisory_id} by {was.author} ({was.statement}) {fate}."


def statement_notes(
    before: Catalog, after: Catalog, flaws: Collection[str], parts: Mapping[str, Sbom], edit: ProposedEdit | None
) -> Iterator[str]:
    """Yields a sentence for each finding that a watch's judgment or VEX statement stops or starts suppressing.

    `parts` has, by watch, the components that can have these flaws. `edit` is the change, if it is a link or unlink.
    """
    for name, part in parts.items():
        row = watch_row(before.store, name)
        try:
            vex = watch_vex(before.store, row)
        except DamagedWatchError:
            yield f"The judgments of the watch {name} are damaged, and were left out."
            continue
        if vex.statements:
            whole = watch_sbom(row)
            old, new = _judged(before, flaws, whole, part, vex), _judged(after, flaws, whole, part, vex, edit)
            yield from (f"In the watch {name}, {sentence}." for sentence in _changes(old, new))


def _judged(
    catalog: Catalog, flaws: Collection[str], whole: Sbom, part: Sbom, vex: Vex, edit: ProposedEdit | None = None
) -> _Judged:
    judge, found = VexJudge(catalog, vex, [typed_list(), whole], edit), _Judged()
    for asked, outcome in Assessment(catalog, typed_list(), [part]).outcomes.items():
        judged = judge.judged(asked, outcome._replace(suppressed=[]))
        for is_suppressed, findings in ((True, judged.suppressed), (False, judged.findings)):
            of_flaws = (finding for finding in findings if fold(finding.advisory_id) in flaws)
            found |= {(judged.label, finding.advisory_id): (finding.vex, is_suppressed) for finding in of_flaws}
    return found


def _changes(old: _Judged, new: _Judged) -> Iterator[str]:
    for purl, flaw in sorted(new):
        (earlier, was_suppressed), (note, is_suppressed) = old.get((purl, flaw), (None, False)), new[purl, flaw]
        cause = note and note.reopened_because
        if note and is_suppressed and not was_suppressed:
            yield f"{_named(note)} suppresses {flaw} in {purl}"
        elif note and cause and not (earlier and earlier.reopened_because):
            yield f"{_named(note)} reopens for {flaw} in {purl}, because {cause}"
        elif earlier and was_suppressed and not is_suppressed:
            yield f"{_named(earlier)} no longer suppresses {flaw} in {purl}"


def _named(note: VexNote) -> str:
    return f"judgment {note.judgment} by {note.author}" if note.judgment else f"a statement in {note.document}"
