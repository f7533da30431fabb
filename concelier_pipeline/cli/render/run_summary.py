"""Reports what a run did, as text for the terminal or as JSON."""

from typing import Any

import msgspec
import typer
from rich.filesize import decimal

from concelier_pipeline.cli.launch import Finished
from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.queries.problems import held_feeds
from concelier_pipeline.queries.repositories import unfinished_backfill
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.fetch.stage import FeedFetched, Fetched
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import TenantState, load_state

_COUNTS = ("added", "revised", "unchanged", "stale", "removed", "rejected", "skipped", "rederived")
# NVD's terms of use ask for this notice.
_NVD_NOTICE = "This product uses data from the NVD API but is not endorsed or certified by the NVD."


def _summary(finished: Finished, observed: Observed, state: TenantState) -> dict[str, Any]:
    linked, emitted = finished.reports.get("linksets", {}), finished.reports.get("emitted_events", {})
    return {
        "runId": finished.run_id,
        "observations": {name: getattr(observed, name) for name in _COUNTS},
        "linksets": {
            "written": linked.get("written", 0),
            "removed": linked.get("removed", 0),
            "total": state.tally.get("linksets", 0),
        },
        "conflicts": {label.split()[1]: count for label, count in state.tally.items() if label.startswith("reason ")},
        "events": {
            "emitted": emitted.get("emitted", 0),
            "pending": emitted.get("pending", state.revisions - state.released.get(OBSERVATION_UPDATED, 0)),
        },
        "findings": {
            name: finished.reports.get("findings", {}).get(name, 0) for name in ("opened", "changed", "closed")
        },
        "messages": {name: emitted.get("messages", {}).get(name, 0) for name in ("sent", "waiting")},
        "damage": {"mended": observed.repaired.mended, "lost": observed.repaired.lost},
        "epss": finished.reports.get("epss"),
        "digest": state.digest,
    }


def counts_line(label: str, counts: dict[str, int]) -> str:
    return f"{label:<13}" + (", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none")


def _outcome(fetched: FeedFetched) -> str:
    return f"{fetched.outcome} ({decimal(fetched.bytes)})" if fetched.bytes else fetched.outcome


def listed_examples(prefix: str, examples: list[str], count: int) -> list[str]:
    more = [f"and {count - len(examples):,} more"] if count > len(examples) else []
    return [f"{prefix}: {example}" for example in examples + more]


def report_run(settings: Settings, tenant: str, finished: Finished, as_json: bool) -> None:
    """Prints the run's summary. Exits with status 3 after any problem, such as rejected input or a failed feed."""
    fetched = msgspec.convert(finished.reports.get("feeds", {}), Fetched).feeds
    observed = msgspec.convert(finished.reports["observations"], Observed)
    with open_store(settings, tenant, for_upkeep=True) as store:
        state = load_state(store)
        summary = _summary(finished, observed, state)
        # A feed snapshot that an earlier run held back stays held while its feed has nothing new, so report it too.
        held = {name: cause for name, cause in held_feeds(store).items() if name in fetched}
    problems = listed_examples("rejected", observed.rejections, observed.rejected - observed.bad_records)
    problems += [f"held: {feed}: {cause}" for feed, cause in (held | observed.held).items()]
    problems += [f"failed: {feed}: {fetch.error}" for feed, fetch in fetched.items() if fetch.error]
    problems += [line for fault in finished.faults for line in f"failed: {fault}".split("\n")]
    problems += listed_examples("damaged", observed.repaired.losses, observed.repaired.lost)
    problems += [f"damaged: {cause}" for cause in finished.reports.get("findings", {}).get("damaged", ())]
    warnings = listed_examples("warning", observed.warnings[:3], observed.warned)
    warnings += listed_examples("broken", observed.broken_versions, observed.broken)
    warnings += [f"warning: {feed}: {warning}" for feed, fetch in fetched.items() for warning in fetch.warnings]
    if notice := finished.reports.get("emitted_events", {}).get("notice"):
        warnings += [f"notice: {line}" for line in notice.split("\n")]
    troubles = finished.reports.get("emitted_events", {}).get("messages", {}).get("troubles", ())
    warnings += [f"notice: {line}" for line in troubles]
    if backfill := unfinished_backfill(state, tenant):
        warnings.append(f"notice: {backfill}")
    warnings += [f"skipped: {line}" for line in observed.skipped_by_name]
    for line in warnings + problems:
        warn(line)
    if as_json:
        print_json(summary | {"feeds": fetched, "problems": problems, "warnings": warnings})
    else:
        if fetched:
            say("feeds        " + ", ".join(f"{feed} {_outcome(fetch)}" for feed, fetch in fetched.items()))
        say(counts_line("observations", summary["observations"]))
        if observed.skipped > len(observed.skipped_by_name):
            say(f"{'':<13}`concelier status --skipped --tenant {tenant}` lists the skipped files")
        say(counts_line("linksets", summary["linksets"]))
        say(counts_line("conflicts", dict(sorted(summary["conflicts"].items()))))
        say(counts_line("events", summary["events"]))
        for name in ("findings", "messages", "damage"):
            if any(summary[name].values()):
                say(counts_line(name, summary[name]))
        if (epss := summary["epss"]) and epss["date"]:
            say(f"epss         {epss['scores']:,} scores of {epss['date']}" + ", unchanged" * (not epss["replaced"]))
        say(f"digest       {summary['digest']}", f"run          {finished.run_id} (tenant {tenant})")
        if "nvd" in fetched:
            say(_NVD_NOTICE)
    if problems:
        raise typer.Exit(DONE_WITH_PROBLEMS)
