"""Accepts a risk, or rules a flaw out. Either is a VEX statement, which goes into a file or into the watches' log."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS
from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.formats.vex import openvex, read_vex, vex_bytes
from concelier_pipeline.formats.vex.terms import Terms
from concelier_pipeline.formats.vex.writing import NewStatement, document_bytes, openvex_document, openvex_statement
from concelier_pipeline.model.accepted_risk import Risk, greatest_risk, risk_of, why_risk_has_grown
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, TooLargeError, UsageError
from concelier_pipeline.model.files import atomic_write, edit_lock, output_file, path_text
from concelier_pipeline.model.shapes import Time, WritesEveryKey
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.model.vex import JUSTIFICATIONS, Software, Target, VexStatus
from concelier_pipeline.operations.judgments import checked_expiry, checked_why_and_author
from concelier_pipeline.operations.watch import mark_changed
from concelier_pipeline.operations.withdraw_judgments import replace_earlier_judgments
from concelier_pipeline.packages.identity.portable_names import component_names, product_names
from concelier_pipeline.packages.identity.vex_names import identity_of, stated_product
from concelier_pipeline.queries.judgments.choice import (
    PlacedFinding,
    chosen_findings,
    flaw_names,
    is_built_from_named,
    placed_findings,
    views_by_purl,
)
from concelier_pipeline.queries.judgments.reach import names_apart, narrowed, reached
from concelier_pipeline.queries.match.matching import match, typed_list
from concelier_pipeline.queries.match.vex import Vex, VexJudge
from concelier_pipeline.queries.watches.stored import Watch, read_watch, watch_row, watch_vex
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.store.judgment_log import append, judgment_entry, next_number
from concelier_pipeline.store.protocol import Store

MOST_WATCHES = 200


class Judging(NamedTuple):
    """Holds the judgment that a person asks for. With a justification it rules the flaw out; without, it accepts it."""

    advisory_id: str
    why: str
    author: str
    expires_at: str | None = None
    justification: str | None = None
    # The package, as a purl, a CPE or a name. If it is None, the judgment covers the flaw in the whole product.
    package: str | None = None
    # If True, a source package's name means only the binary of the same name, and not all its binaries.
    only_this_binary: bool = False
    # The product that the statement is limited to. If it is None, the statement holds wherever it is applied.
    product: str | None = None

    @property
    def status(self) -> VexStatus:
        return "affected" if self.justification is None else "not_affected"

    def checked(self) -> "Judging":
        if self.justification is not None and self.justification not in JUSTIFICATIONS:
            raise UsageError(f"the justification must be one of: {', '.join(JUSTIFICATIONS)}")
        if self.justification is None and not self.expires_at:
            raise UsageError("an accepted risk needs an expiry, such as 2027-06-30")
        if self.package is not None and not self.package.strip():
            raise UsageError("the package is empty. To judge the flaw in the whole product, leave the package out.")
        why = self.why or JUSTIFICATIONS.get(self.justification or "", "")
        why, author = checked_why_and_author(why, " ".join(self.author.split()))
        expires_at = f"{checked_expiry(self.expires_at)[:19]}.000000Z" if self.expires_at else None
        return self._replace(
            why=why, author=author, expires_at=expires_at, package=self.package and self.package.strip()
        )


class CoveredFinding(WritesEveryKey, frozen=True):
    # The watch's name, or null for a judgment in a file.
    watch: str | None
    purl: str
    risk: Risk
    # A fingerprint of the finding as it was before the judgment. Send it back to be sure that nothing has changed.
    seen: str


class JudgmentMade(WritesEveryKey, frozen=True):
    # The judgment's id in the watches' log. It is null for a file, and for a dry run.
    id: int | None
    advisory_id: str
    status: VexStatus
    expires_at: Time
    covers: list[CoveredFinding]


class _Choice(NamedTuple):
    """Holds the findings that a judgment covers in one product."""

    watch: Watch | None
    sbom: Sbom
    findings: list[PlacedFinding]
    # The flaw's other findings in the product, which the judgment must leave as they are.
    spared: list[PlacedFinding]

    def views(self) -> dict[str, str]:
        return views_by_purl(placed.finding for placed in self.findings)


def _choose(
    catalog: Catalog, settings: Settings, judging: Judging, watch: Watch | None, sbom: Sbom, place: str
) -> _Choice:
    findings = placed_findings(match(catalog, settings, sboms=[sbom], vex=watch.vex if watch else Vex()), sbom)
    chosen = chosen_findings(
        catalog, findings, judging.advisory_id, judging.package, not judging.only_this_binary, place
    )
    same_flaw = [placed for placed in findings if placed.finding.advisory_id == chosen[0].finding.advisory_id]
    return _only(_Choice(watch, sbom, same_flaw, []), {placed.finding.purl for placed in chosen})


def _only(choice: _Choice, purls: Container[str]) -> _Choice:
    return choice._replace(
        findings=[placed for placed in choice.findings if placed.finding.purl in purls],
        spared=[*choice.spared, *(placed for placed in choice.findings if placed.finding.purl not in purls)],
    )


def _names(placed: PlacedFinding, spared: Sequence[PlacedFinding]) -> list[Software]:
    purl = shortened(placed.finding.purl, 200)
    if not (usual := component_names(placed.identity)):
        raise UsageError(f"{purl} has no version, and a statement would cover every version")
    if names := names_apart(placed, spared):
        return names
    twin = reached([Target(name) for name in usual], spared)[0].finding.purl
    raise UsageError(f"a statement on {purl} would also cover {shortened(twin, 200)}, so judge the two together")


def _acceptance(judging: Judging, placed: PlacedFinding, names: list[Software], choice: _Choice) -> Terms:
    """Returns the terms on which one finding is accepted."""
    risk = risk_of(placed.finding)
    graver = [other for other in choice.findings if why_risk_has_grown(risk, risk_of(other.finding))]
    # No statement can tell two copies of one package apart, so the statement has to accept the risk of both.
    copies = reached([Target(name) for name in names], graver)
    risk = greatest_risk([risk, *(risk_of(other.finding) for other in copies)])
    # Another chosen finding with a greater risk gets a statement of its own. This statement must not cover that
    # finding, because accepting a smaller risk would reopen the finding.
    spared = [*choice.spared, *(other for other in graver if why_risk_has_grown(risk, risk_of(other.finding)))]
    # The binaries of one source package share their findings, so the author has seen the risk of them all.
    is_source = bool(judging.package) and is_built_from_named(placed, judging.package or "")
    widest = Target(names[0], with_patches=True, with_binaries=is_source and not judging.only_this_binary)
    target = narrowed(widest, spared) or Target(names[0])
    return Terms(judging.author, judging.expires_at, None, risk, target.with_patches, target.with_binaries)


def _statements(catalog: Catalog, judging: Judging, choice: _Choice, at: str) -> list[dict[str, Any]]:
    """Returns the OpenVEX statements. An acceptance has one for each distinct risk among the findings."""
    by_terms: dict[Terms, list[Software]] = defaultdict(list)
    for placed in choice.findings:
        names, terms = _names(placed, choice.spared), Terms(judging.author, judging.expires_at)
        by_terms[_acceptance(judging, placed, names, choice) if judging.status == "affected" else terms] += names
    flaws = flaw_names(catalog, choice.findings[0].finding.advisory_id)
    products = product_names(identity_of(stated_product(judging.product))) if judging.product else []
    return [
        openvex_statement(
            NewStatement(flaws, judging.status, judging.why, judging.justification, terms, at), names, products
        )
        for terms, names in by_terms.items()
    ]


def _require_effect(catalog: Catalog, choice: _Choice, vex: Vex, at: str) -> None:
    """Raises UsageError unless the statements that were made at the time `at` suppress each chosen finding."""
    statements = VexJudge(catalog, vex, [typed_list(), choice.sbom])
    for placed in choice.findings:
        finding = placed.finding
        records = [claim.advisory_id for claim in finding.claims]
        note, clears = statements.note_on(placed.asked, finding.advisory_id, records, risk_of(finding))
        if note and not clears and note.at != at:
            cause = f"a statement in {note.document} keeps the finding open, and has no date or a later one"
        elif not (note and clears):
            cause = "the package is not inside the product that was named"
        else:
            continue
        raise UsageError(
            f"the judgment would not apply to {shortened(finding.purl, 200)}, so nothing was saved: {cause}"
        )


def _made(judging: Judging, choices: Sequence[_Choice], judgment: int | None) -> JudgmentMade:
    covers = []
    for choice in choices:
        watch, views = choice.watch.row.name if choice.watch else None, choice.views()
        findings = (placed.finding for placed in choice.findings)
        covers += [CoveredFinding(watch, finding.purl, risk_of(finding), views[finding.purl]) for finding in findings]
    flaw = choices[0].findings[0].finding.advisory_id
    return JudgmentMade(judgment, flaw, judging.status, judging.expires_at, covers)


def judge(
    store: Store,
    settings: Settings,
    judging: Judging,
    watches: Sequence[str],
    file: Path | None,
    sbom: Sbom | None,
    dry_run: bool,
) -> JudgmentMade:
    """Makes the judgment in the watches, or else in the file."""
    if (file is None) == (not watches):
        raise UsageError("say where the statement goes: --vex FILE or --watch NAME")
    if file:
        return judge_in_file(store, settings, judging, file, sbom, dry_run)
    if sbom:
        raise UsageError("a watch has its own SBOM, so --sbom goes only with --vex")
    return judge_in_watches(store, settings, judging, watches, dry_run=dry_run)


def judge_in_file(
    store: Store, settings: Settings, judging: Judging, path: Path, sbom: Sbom | None = None, dry_run: bool = False
) -> JudgmentMade:
    """Adds the judgment to an OpenVEX file. Without an SBOM, it covers the one package that is named."""
    judging, file, name = judging.checked(), output_file(path), path_text(path)
    if not sbom and not judging.package:
        raise UsageError("name the package, or give the product's SBOM with --sbom, so that we know what is covered")
    place, sbom = ("the SBOM", sbom) if sbom else (judging.package or "", typed_list([judging.package or ""]))
    with edit_lock(file), store.snapshot():
        catalog, at = catalog_of(store), now()
        try:
            choice = _choose(catalog, settings, judging, None, sbom, place)
        except NotFoundError as error:
            advice = "If a report of an SBOM shows the finding, add --sbom FILE: an SBOM can say more than a purl does."
            raise NotFoundError(*error.args, *[advice] * (not sbom.entries)) from None
        statements = _statements(catalog, judging, choice, at)
        document = _with_statements(vex_bytes(file) if file.exists() else b"", name, statements, judging.author, at)
        _require_effect(catalog, choice, Vex(read_vex(document, name), judging.product), at)
        if not dry_run:
            with atomic_write(file) as out:
                out.write(document)
    return _made(judging, [choice], None)


def _with_statements(earlier: bytes, name: str, statements: list[dict[str, Any]], author: str, at: str) -> bytes:
    """Returns the earlier OpenVEX document with the statements appended, or else a new document."""
    if not earlier:
        return document_bytes(openvex_document(statements, author, at))
    read_vex(earlier, name)
    try:
        document = msgspec.json.decode(decode_text(earlier))
    except INPUT_FAULTS:
        # `read_vex` accepted the file above, so the file is gzipped or holds several attestations.
        document = {}
    if "statements" not in document or document.get("@context") != openvex.CONTEXT:
        raise UsageError(f"{name} is not plain OpenVEX 0.2, so nothing can be added to it. Name another file.")
    number = document.get("version")
    document |= {"version": number + 1 if isinstance(number, int) else 1, "last_updated": at}
    document["statements"] = [*(document.pop("statements", None) or ()), *statements]
    return document_bytes(document)


# For each watch, the purls of the findings that a person picked, each with the fingerprint of what they were shown.
Picked = Mapping[str, Mapping[str, str]]


def judge_in_watches(
    store: Store,
    settings: Settings,
    judging: Judging,
    watches: Sequence[str],
    picked: Picked | None = None,
    dry_run: bool = False,
) -> JudgmentMade:
    """Makes one judgment in all these watches, or in none of them if one fails. It waits for no run."""
    judging, names = judging.checked(), list(dict.fromkeys(watches))
    if not names:
        raise UsageError("name at least one watch")
    if len(names) > MOST_WATCHES:
        raise TooLargeError(f"one judgment may cover {MOST_WATCHES} watches")

    def choose(name: str) -> _Choice:
        watch = read_watch(store, watch_row(store, name))
        choice = _choose(catalog_of(store), settings, judging, watch, watch.sbom, name)
        if picked is not None and not (choice := _only(choice, picked.get(name, ()))).findings:
            raise OutdatedError(f"{name} no longer has the findings that were picked. Look again.")
        # A dry run, too, is to refuse a package that no statement can name.
        for placed in choice.findings:
            _names(placed, choice.spared)
        return choice

    # Matching takes time, so it is done before the transaction, and is repeated only for a watch that has just changed.
    with store.snapshot():
        choices = {name: choose(name) for name in names}
    if dry_run:
        return _made(judging, list(choices.values()), None)
    with store.transaction():
        for name, choice in choices.items():
            choices[name] = choice if choice.watch and choice.watch.row == watch_row(store, name) else choose(name)
        judgment = _same_as_standing(judging, list(choices.values())) or _save(store, judging, choices, picked)
    return _made(judging, list(choices.values()), judgment)


def _same_as_standing(judging: Judging, choices: list[_Choice]) -> int | None:
    """Returns the id of the judgment that already says the same of all the findings, as after a double click."""
    notes = [placed.finding.vex for choice in choices for placed in choice.findings]
    wanted = judging.status, judging.author, judging.why, judging.justification, judging.expires_at
    ids = {
        note.judgment
        if note and note.clears and (note.status, note.author, note.why, note.justification, note.expires_at) == wanted
        else None
        for note in notes
    }
    return ids.pop() if len(ids) == 1 else None


def _save(store: Store, judging: Judging, choices: Mapping[str, _Choice], picked: Picked | None) -> int:
    catalog, at, judgment, entries = catalog_of(store), now(), next_number(store), []
    for name, choice in choices.items():
        for purl, view in choice.views().items():
            if picked is not None and picked[name][purl] != view:
                raise OutdatedError(
                    f"the finding in {shortened(purl, 200)} of {name} has changed or been judged "
                    "since you looked. Look again."
                )
        document = openvex_document(_statements(catalog, judging, choice, at), judging.author, at)
        entries.append(judgment_entry(name, judgment, document_bytes(document)))
    append(store, entries, judging.author)
    for name, choice in choices.items():
        replace_earlier_judgments(store, name, judgment, choice.findings, judging.author)
        mark_changed(store, name)
        _require_effect(catalog, choice, watch_vex(store, watch_row(store, name)), at)
    return judgment
