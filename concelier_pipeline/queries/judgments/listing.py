"""Lists the judgments on watches, each with its state."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from concelier_pipeline.model.accepted_risk import Risk
from concelier_pipeline.model.decision import Withdrawal
from concelier_pipeline.model.shapes import RequiredTime, Time, WritesEveryKey, shown
from concelier_pipeline.model.times import now
from concelier_pipeline.model.vex import EXPIRED, VexNote, VexStatement, VexStatus
from concelier_pipeline.packages.identity.vex_names import query_of
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.watches.judgment_log import LoggedDocument, opened
from concelier_pipeline.queries.watches.stored import watch_at, watch_row
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, asked_time
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.tables import JUDGMENT_LOG

JudgmentState = Literal["standing", "reopened", "expired", "unused", "withdrawn"]


class Judgment(WritesEveryKey, frozen=True):
    """Describes one judgment in one watch. A judgment on several watches has the same id in each."""

    id: int
    watch: str
    advisory_id: str
    status: Annotated[VexStatus, shown("`affected` for an accepted risk, and `not_affected` for a ruled-out flaw.")]
    justification: str | None
    why: str
    author: str
    at: RequiredTime
    expires_at: Time
    packages: Annotated[tuple[str, ...], shown("The packages that the judgment names.")]
    accepted: Annotated[tuple[Risk, ...], shown("The risks that the author saw and accepted.")]
    state: Annotated[JudgmentState, shown("`unused` means that it applies to none of the watch's findings now.")]
    reopened_because: str | None
    withdrawal: Withdrawal | None

    @property
    def in_words(self) -> str:
        return "risk accepted" if self.status == "affected" else "ruled out"


def listed_judgments(catalog: Catalog, settings: Settings, watch: str | None = None) -> list[Judgment]:
    """Returns the judgments of one watch or of all, oldest first.

    A watch that has judgments in force is matched afresh.
    """
    store, until = catalog.store, asked_time(catalog)
    logged = {name for (name,) in store.select(JUDGMENT_LOG, ["watch"], Compare("judgment", ">", 0))}
    if watch is not None and watch not in logged:
        watch_row(store, watch)
    found: list[Judgment] = []
    for name in sorted(name for name in logged if watch in (None, name)):
        entries, report = _entries_by_judgment(store, name, until), None
        if any(documents[-1].data or documents[-1].is_damaged for documents in entries.values()):
            stored = watch_at(catalog, name)
            report = match(catalog, settings, sboms=[stored.sbom], vex=stored.vex)
        found += _judgments(entries, report, until)
    return sorted(found, key=lambda judgment: (judgment.id, judgment.watch))


def judgments_of_watch(store: Store, watch: str, report: MatchReport, until: str | None = None) -> list[Judgment]:
    """Returns a watch's judgments, given its report. `until` is the report's time, if that is in the past."""
    return list(_judgments(_entries_by_judgment(store, watch, until), report, until))


def _entries_by_judgment(store: Store, watch: str, until: str | None = None) -> dict[int, list[LoggedDocument]]:
    entries = defaultdict(list)
    for row in sorted(store.find(JUDGMENT_LOG, OneOf("watch", [watch])), key=lambda row: row.number):
        if row.judgment and (not until or row.at <= until):
            entries[row.judgment].append(opened(row))
    return entries


def _judgments(
    entries: dict[int, list[LoggedDocument]], report: MatchReport | None, until: str | None = None
) -> Iterator[Judgment]:
    notes = defaultdict(list)
    for finding in (*report.findings, *report.suppressed) if report else ():
        if finding.vex:
            notes[finding.vex.judgment].append(finding.vex)
    for number, documents in entries.items():
        last, readable = documents[-1], [document for document in documents if document.data]
        if not readable:
            continue
        statements = readable[-1].statements()
        note = statements[0].note
        withdrawal = None if last.data else Withdrawal(last.row.at, last.row.author, last.row.why)
        state, cause = ("withdrawn", None) if withdrawal else _state(note, notes[number], until or now())
        yield Judgment(
            id=number,
            watch=last.row.watch,
            advisory_id=statements[0].flaws[0],
            status=note.status,
            justification=note.justification,
            why=note.why,
            author=note.author,
            at=note.at or last.row.at,
            expires_at=note.expires_at,
            packages=_packages(statements),
            accepted=tuple(dict.fromkeys(stated.note.accepted for stated in statements if stated.note.accepted)),
            state=state,
            reopened_because=cause,
            withdrawal=withdrawal,
        )


def _packages(statements: list[VexStatement]) -> tuple[str, ...]:
    """Returns each package once. A statement spells a Debian package with an epoch in two ways, for other scanners."""
    names: dict[object, str] = {}
    for software in (target.software for statement in statements for target in statement.targets):
        query = query_of(software.purl)
        names[(query.package.key, query.version) if query else software] = str(software)
    return tuple(names.values())


def _state(note: VexNote, on_findings: Sequence[VexNote], at: str) -> tuple[JudgmentState, str | None]:
    """Returns a judgment's state. It counts as reopened as soon as one of its findings is."""
    causes = (applied.reopened_because for applied in on_findings)
    if cause := next((cause for cause in causes if cause and not cause.startswith(EXPIRED)), None):
        return "reopened", cause
    return "expired" if note.has_expired(at) else "standing" if on_findings else "unused", None
