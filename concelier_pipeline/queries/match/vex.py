"""Applies VEX statements to findings. Of the statements that name a finding's flaw and component, the latest counts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model import tags
from concelier_pipeline.model.accepted_risk import Risk, risk_of
from concelier_pipeline.model.ids import fold, is_advisory_id, is_cve
from concelier_pipeline.model.text import first_few, listed
from concelier_pipeline.model.times import latest_sane_date, now
from concelier_pipeline.model.vex import VexNote, VexStatement
from concelier_pipeline.packages.identity.purl_query import Component
from concelier_pipeline.queries.match.assessment import Asked, ComponentResult, with_suppressed
from concelier_pipeline.queries.match.report import Finding, UnusedVex
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline.snapshot.catalog import Catalog, asked_time
from concelier_pipeline.snapshot.decisions import time_of
from concelier_pipeline.store.judgment_log import tenant_mark

if TYPE_CHECKING:
    from concelier_pipeline.queries.match.vex_links import LaterLinks, ProposedEdit

_MOST_SHOWN = 5
# Times are compared as text, and this text comes after all of them.
_END_OF_TIME = "~"


class Vex(NamedTuple):
    statements: Sequence[VexStatement] = ()
    # The product that the purls and SBOMs belong to, where they do not say so. It is a purl, a CPE or a name.
    product: str | None = None


NO_VEX = Vex()


class VexJudge:
    """Applies the VEX statements during one match. A statement is identified by its index in the list."""

    def __init__(
        self, catalog: Catalog, vex: Vex, lists: Sequence[Sbom], proposed: "ProposedEdit | None" = None
    ) -> None:
        self._statements, self._at = _without_others_acceptances(catalog, vex.statements), time_of(catalog)
        self._as_of = asked_time(catalog)
        self._lists = [SbomComponents(sbom, vex.product) for sbom in lists] if vex.statements else []
        self._catalog, self._proposed = catalog, proposed
        self._by_flaw: dict[str, list[int]] = defaultdict(list)
        for number, statement in enumerate(vex.statements):
            for name in () if self._is_too_late(statement) else _flaws_meant(catalog, statement):
                self._by_flaw[name].append(number)
        # The statements whose flaw was found, and those among them that also name a component with that flaw.
        self._relevant: set[int] = set()
        self._used: set[int] = set()
        # The statements that would clear a finding, but are contradicted by a statement of the same date or by an
        # entry of the same document.
        self._contradicted: set[int] = set()

    @cached_property
    def _later_links(self) -> "LaterLinks":
        # A match in which no statement clears anything should not have to wait for the linking rules to load.
        from concelier_pipeline.queries.match.vex_links import LaterLinks

        return LaterLinks(self._catalog, self._proposed)

    def judged(self, asked: Asked, outcome: ComponentResult) -> ComponentResult:
        def with_note(finding: Finding) -> tuple[Finding, bool]:
            records = [claim.advisory_id for claim in finding.claims]
            note, clears = self.note_on(asked, finding.advisory_id, records, risk_of(finding))
            return replace(finding, vex=note), clears

        if not self._statements:
            return outcome
        already = outcome._replace(suppressed=[with_note(finding)[0] for finding in outcome.suppressed])
        return with_suppressed(already, list(map(with_note, outcome.findings)))

    def note_on(self, asked: Asked, flaw: str, records: Collection[str], risk: Risk) -> tuple[VexNote | None, bool]:
        """Returns the note of the statement that counts, and whether that statement clears the finding.

        `records` are the ids of the records that the finding is based on.
        """
        # An erratum's or a bundle's id covers all its flaws, but a CVE covers only itself.
        names = (fold(name) for name in (flaw, *(record for record in records if not is_cve(record))))
        if not (about_flaw := {number for name in names for number in self._by_flaw.get(name, ())}):
            return None, False
        self._relevant |= about_flaw
        lists, component = (self._lists, asked) if isinstance(asked, Component) else ([self._lists[asked[0]]], asked[1])
        notes = []
        for parts in lists:
            for place in parts.places_of(component):
                applying = [number for number in about_flaw if parts.is_named(place, self._statements[number].targets)]
                self._used.update(applying)
                note = self._deciding_note(sorted(applying), risk)
                if note and note.clears and self._later_links.is_edited(flaw):
                    note = self._across_links(note, sorted(applying), flaw, records, risk)
                notes.append(note)
        # A component that is listed in several places, or several SBOMs, stays a finding unless it is cleared in each.
        standing = [note for note in notes if not note or not note.clears]
        if standing:
            return next(filter(None, standing), None), False
        return min(filter(None, notes), key=lambda note: note.expires_at or _END_OF_TIME), True

    def _across_links(
        self, note: VexNote, applying: list[int], flaw: str, records: Collection[str], risk: Risk
    ) -> VexNote:
        """Returns the note that counts once each of the finding's records is judged by the statements that cover it."""
        notes = [note]
        for record in sorted(records):
            covering = [
                number
                for number in applying
                if not (statement := self._statements[number]).note.suppresses
                or self._later_links.covers(statement.flaws, self._date(number), flaw, record)
            ]
            if not (own := self._deciding_note(covering, risk)):
                return replace(note, reopened_because=f"{record} was not part of this flaw when the statement was made")
            notes.append(own)
        return min(notes, key=lambda note: (note.clears, note.expires_at or _END_OF_TIME))

    def _deciding_note(self, applying: list[int], risk: Risk) -> VexNote | None:
        """Returns the note of the latest statement. Among statements of that date, one that keeps the finding wins."""
        dates = {number: self._date(number) for number in applying if self._statements[number].is_triaged}
        latest_date = max(dates.values(), default=None)
        latest = [number for number, date in dates.items() if date == latest_date]
        clearing = [number for number in latest if self._statements[number].note.suppresses]
        keeping = [number for number in latest if number not in clearing] or self._dissenting(clearing, applying)
        if keeping:
            self._contradicted.update(clearing)
            # The note with the most severe status is shown, so that the order of the entries changes nothing.
            notes = [self._statements[number].note for number in keeping]
            return min(notes, key=lambda note: (note.status != "affected", note.why))
        notes = [self._statements[number].note.on_finding(risk, self._at) for number in clearing]
        return min(notes, key=lambda note: (note.clears, note.expires_at or _END_OF_TIME), default=None)

    def _dissenting(self, clearing: list[int], applying: list[int]) -> list[int]:
        """Returns the entries that keep the finding, and share a document and a target with an entry that clears it.

        Dependency-Track writes one entry for each component that has the flaw, but points all at the whole project.
        The date of one such entry says nothing about the others.
        """
        cleared = {
            (statement.note.document, target.software)
            for statement in (self._statements[number] for number in clearing)
            if statement.must_agree
            for target in statement.targets
        }
        return [
            number
            for number in applying
            if not (statement := self._statements[number]).note.suppresses
            and any((statement.note.document, target.software) in cleared for target in statement.targets)
        ]

    def _date(self, number: int) -> str:
        """Returns the date by which a statement is ordered.

        Any doubt about the date is settled in the way that keeps the finding. So an `affected` statement takes the date
        of its last edit, while a `not_affected` statement keeps the date on which it was made. Likewise a statement
        with no date, or a future one, comes last if it keeps the finding, and first if it clears it.
        """
        statement = self._statements[number]
        clears = statement.note.suppresses
        at = statement.note.at if clears else max(statement.note.at or "", statement.edited_at or "")
        if at and at <= latest_sane_date(now()):
            return at
        return "" if clears else _END_OF_TIME

    def _is_too_late(self, statement: VexStatement) -> bool:
        """Tells whether the statement was made after the moment that was asked about.

        A clearing statement that was edited after that moment is too late as well: it may not have cleared then.
        """
        dates = statement.note.at, statement.edited_at if statement.note.suppresses else None
        return any(date and self._as_of and date > self._as_of for date in dates)

    @property
    def notices(self) -> Iterator[str]:
        """Yields warnings about the VEX documents. Read this only after all findings have been judged."""
        if signed := dict.fromkeys(statement.note.document for statement in self._statements if statement.is_signed):
            yield f"The signature on this VEX was not checked: {listed(signed, _MOST_SHOWN)}."
        if any(parts.took_link_to_other_sbom for parts in self._lists):
            yield "A VEX statement links to an SBOM with another serial number. It was applied by its purl."

    def unused(self) -> tuple[UnusedVex, ...]:
        """Returns the statements that had no effect, with the cause. Call this after all findings have been judged."""
        return tuple(
            UnusedVex(
                statement.note.document,
                statement.flaws[0] if statement.flaws else "no flaw",
                tuple(first_few(map(str, statement.targets), _MOST_SHOWN)),
                cause,
            )
            for number, statement in enumerate(self._statements)
            if statement.is_triaged and (cause := self._why_unused(number))
        )

    def _why_unused(self, number: int) -> str | None:
        statement = self._statements[number]
        if self._is_too_late(statement):
            return "it is dated after the moment that was asked about"
        if number not in self._used:
            return "it names another product or version" if number in self._relevant else "no finding has that flaw"
        if words := statement.note.unreadable_expiry:
            return f"its expiry cannot be read: {words!r}; write it as `Expires 2030-01-31`"
        if statement.note.has_expired(self._at):
            return "it has expired"
        if number in self._contradicted:
            return "a statement of the same date, or an entry of the same document, keeps the finding"
        return None


def _without_others_acceptances(catalog: Catalog, statements: Sequence[VexStatement]) -> Sequence[VexStatement]:
    """Turns each acceptance that another tenant exported into a plain `affected`, which keeps the finding.

    A supplier may live with a flaw, but its customer has not agreed to.
    """
    if not any(statement.tenant_mark for statement in statements):
        return statements
    own = (None, tenant_mark(catalog.store))
    return [
        statement
        if statement.tenant_mark in own
        else statement._replace(note=replace(statement.note, accepted=None, expires_at=None))
        for statement in statements
    ]


def _flaws_meant(catalog: Catalog, statement: VexStatement) -> set[str]:
    """Returns the folded ids of the flaws that the statement is about.

    An advisory that covers several flaws counts only if it is the statement's subject, and not if it is an alias.
    """
    names = [fold(name.strip()) for name in statement.flaws if is_advisory_id(name.strip())]
    found_by_name = (catalog.leads_to(name) for name in names if not is_cve(name))
    rows = catalog.rows([found[0][0] for found in found_by_name if len(found) == 1])
    flaws = {*filter(is_cve, names), *(key for key, row in rows.items() if tags.linkset_kind("flaw") in row.tags)}
    is_about_one_cve = bool(names) and is_cve(names[0])
    return {*names[:1], *(flaw for flaw in flaws if not (is_about_one_cve and is_cve(flaw)))}
