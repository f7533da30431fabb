"""The files that held no advisory. Those of each feed's last read are kept, so that they can be listed."""

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.stages.observe.reading import ReadResult
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.store.protocol import OneOf, Store, key_pages, starting_with
from concelier_pipeline.store.state import Container, Intake
from concelier_pipeline.store.tables import SKIPPED, SkippedRow


def note_skipped(store: Store, intake: Intake, feed: str, read: ReadResult, report: Observed) -> None:
    rows = []
    for file in read.skipped:
        if not (skip := file.skip):
            continue
        line = f"{file.name}: {skip.cause}"
        key = f"{feed}\t{intake.id}\t{sha256_hex(file.name.encode())[:24]}"
        rows.append(SkippedRow(key, feed, file.name, skip.cause))
        if file.named_by_user:
            keep_examples(report.skipped_by_name, [line])
            continue
        if skip.doubtful:
            report.warn([f"skipped {line}"])
        if file.root and not skip.harmless:
            intake.containers.setdefault(file.root, Container(feed)).include(Container(feed, skipped=1, example=line))
    for root in read.roots_with_advisories:
        intake.containers.setdefault(root, Container(feed)).has_advisories = True
    store.add(SKIPPED, rows)
    report.skipped += len(rows)


def forget_earlier_skips(store: Store, intake: Intake) -> None:
    for feed in intake.feeds:
        for keys in key_pages(store, SKIPPED, *starting_with("key", f"{feed}\t")):
            if earlier := [key for key in keys if not key.startswith(f"{feed}\t{intake.id}\t")]:
                store.delete(SKIPPED, OneOf("key", earlier))
