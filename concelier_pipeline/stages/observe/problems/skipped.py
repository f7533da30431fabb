"""Records the files that held no advisory. The names from each feed's last read are kept, so they can be listed."""

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.stages.observe.problems.lifecycle import record_problems
from concelier_pipeline.stages.observe.read.files import ReadResult
from concelier_pipeline.stages.observe.read.rows import ReadContext, problem_row
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.store.protocol import OneOf, Store, key_pages, starting_with
from concelier_pipeline.store.state import Container, Intake
from concelier_pipeline.store.tables import SKIPPED, SkippedRow


def note_skipped(store: Store, intake: Intake, feed: str, read: ReadResult, report: Observed) -> None:
    rows = []
    for file in read.skipped:
        if not (skip := file.problem):
            continue
        line = f"{file.name}: {skip.cause}"
        key = f"{feed}\t{intake.id}\t{sha256_hex(file.name.encode())[:24]}"
        rows.append(SkippedRow(key, feed, file.name, skip.cause))
        if file.named_by_user:
            keep_examples(report.skipped_by_name, [line])
            continue
        if skip.blocks_removals:
            report.warn([f"skipped {line}"])
        if file.root and skip.kind != "harmless":
            intake.containers.setdefault(file.root, Container(feed)).include(Container(feed, skipped=1, example=line))
    for root in read.roots_with_advisories:
        intake.containers.setdefault(root, Container(feed)).has_advisories = True
    store.add(SKIPPED, rows)
    report.skipped += len(rows)


def skipped_by_intake(store: Store, intake: Intake, feed: str) -> list[tuple[str, str]]:
    """Returns the name and the cause of each file of this feed that the intake skipped."""
    return store.select(SKIPPED, ("name", "cause"), *starting_with("key", f"{feed}\t{intake.id}\t"))


def reject_containers_without_advisories(store: Store, intake: Intake, report: Observed) -> None:
    """Rejects each named folder or archive in which every file was skipped, as the path is most likely a mistake."""
    rows = []
    for path, found in sorted(intake.containers.items()):
        if found.skipped and not found.has_advisories:
            cause = f"it holds no advisory; files skipped: {found.skipped:,}, such as {found.example}"
            context = ReadContext(intake.id, intake.run_id, found.feed, None)
            rows.append(problem_row(context, path, intake.began_at, rejected(path, cause)))
    record_problems(store, intake, rows)
    report.reject(rows)


def forget_earlier_skips(store: Store, intake: Intake) -> None:
    for feed in intake.feeds:
        for keys in key_pages(store, SKIPPED, *starting_with("key", f"{feed}\t")):
            if earlier := [key for key in keys if not key.startswith(f"{feed}\t{intake.id}\t")]:
                store.delete(SKIPPED, OneOf("key", earlier))
