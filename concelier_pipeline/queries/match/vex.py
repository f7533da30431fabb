"""Findings, once VEX statements are heard. Of those that name a finding's flaw and its component, the latest counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_advisory_id, is_cve
from concelier_pipeline.model.text import first_few
from concelier_pipeline.model.times import latest_sane_date, now
from concelier_pipeline.model.vex import CLEARING, VexNote, VexStatement
from concelier_pipeline.packages.query import Component
from concelier_pipeline.queries.match.assessment import Asked, Outcome, sorted_out
from concelier_pipeline.queries.match.report import Finding, UnusedVex
from concelier_pipeline.queries.match.vex_targets import Parts
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import time_of

_MOST_TARGETS_SHOWN = 5


class Vex(NamedTuple):
    statements: Sequence[VexStatement] = ()
    # A purl, a CPE or a name: what the purls and SBOMs are of, where they do not say.
    product: str | None = None


NO_VEX = Vex()


class VexJudge:
    """For one match. Statements are known by their place in the list."""

    def __init__(self, catalog: Catalog, vex: Vex, lists: Sequence[Sbom]) -> None:
        self._statements, self._at = vex.statements, time_of(catalog)
        self._lists = [Parts(sbom, vex.product) for sbom in lists] if vex.statements else []
        self._by_flaw: dict[str, list[int]] = defaultdict(list)
        for number, statement in enumerate(vex.statements):
            for name in _flaws_meant(catalog, statement):
                self._by_flaw[name].append(number)
        # Those whose flaw was found, and of them those that name a component that has it.
        self._relevant: set[int] = set()
        self._used: set[int] = set()

    def judged(self, asked: Asked, outcome: Outcome) -> Outcome:
        def heard(finding: Finding) -> tuple[Finding, bool]:
            note, clears = self.note_on(asked, finding.advisory_id, [claim.advisory_id for claim in finding.claims])
            return replace(finding, vex=note), clears

        if not self._statements:
            return outcome
        already = outcome._replace(suppressed=[heard(finding)[0] for finding in outcome.suppressed])
        return sorted_out(already, list(map(heard, outcome.findings)))

    def note_on(self, asked: Asked, flaw: str, records: Iterable[str]) -> tuple[VexNote | None, bool]:
        """The statement that counts, and whether it clears the finding. `records` are the ids behind that."""
        # An erratum's or a bundle's id stands for all its flaws, but a CVE only for itself.
        names = (fold(name) for name in (flaw, *(record for record in records if not is_cve(record))))
        if not (about_flaw := {number for name in names for number in self._by_flaw.get(name, ())}):
            return None, False
        self._relevant |= about_flaw
        lists, component = (self._lists, asked) if isinstance(asked, Component) else ([self._lists[asked[0]]], asked[1])
        notes = []
        for parts in (parts for parts in lists if component in parts):
            applying = [number for number in about_flaw if parts.is_named(component, self._statements[number].targets)]
            self._used.update(applying)
            latest = max(applying, key=self._recency, default=None)
            notes.append(None if latest is None else self._statements[latest].note)
        # A component of several SBOMs stays a finding unless it is cleared in each.
        standing = [one for one in notes if not one or one.status not in CLEARING or one.has_expired(self._at)]
        return (standing or notes)[0], not standing

    def _recency(self, number: int) -> tuple[str, int]:
        """With no date, or a future one, its place is unknown. It then comes last only if it keeps the finding."""
        note = self._statements[number].note
        if note.at and note.at <= latest_sane_date(now()):
            return note.at, number
        return "" if note.status in CLEARING else "9", number

    @property
    def notices(self) -> Iterator[str]:
        """Call it after judging."""
        if any(parts.took_link_to_other_sbom for parts in self._lists):
            yield "A VEX statement links to an SBOM with another serial number. It was applied by its purl."

    def unused(self) -> tuple[UnusedVex, ...]:
        """Call it after judging."""
        unused = []
        for number, (flaws, targets, note) in enumerate(self._statements):
            if number not in self._used:
                cause = (
                    "it names another product or version" if number in self._relevant else "no finding has that flaw"
                )
            elif note.has_expired(self._at):
                cause = "it has expired"
            else:
                continue
            products = tuple(first_few(map(str, targets), _MOST_TARGETS_SHOWN))
            unused.append(UnusedVex(note.document, flaws[0] if flaws else "no flaw", products, cause))
        return tuple(unused)


def _flaws_meant(catalog: Catalog, statement: VexStatement) -> set[str]:
    """An advisory that is about other flaws too counts only as the statement's subject, and not as its alias."""
    names = [fold(name.strip()) for name in statement.flaws if is_advisory_id(name.strip())]
    found_by_name = (catalog.leads_to(name) for name in names if not is_cve(name))
    rows = catalog.rows([found[0][0] for found in found_by_name if len(found) == 1])
    flaws = {*filter(is_cve, names), *(key for key, row in rows.items() if tags.linkset_kind("flaw") in row.tags)}
    is_about_one_cve = bool(names) and is_cve(names[0])
    return {*names[:1], *(flaw for flaw in flaws if not (is_about_one_cve and is_cve(flaw)))}
