"""What a run did, for a person or as JSON."""

from typing import Any

import msgspec
import typer

from concelier_pipeline.cli.launch import Finished
from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS
from concelier_pipeline.cli.output import print_json, say, warn
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import State, load_state

_COUNTS = ("added", "revised", "unchanged", "stale", "removed", "rejected", "skipped", "rederived")


def _summary(finished: Finished, observed: Observed, state: State) -> dict[str, Any]:
    promoted, emitted = finished.reports.get("linkset_cache", {}), finished.reports.get("emitted_events", {})
    return {
        "runId": finished.run_id,
        "observations": {name: getattr(observed, name) for name in _COUNTS},
        "linksets": {
            "written": promoted.get("written", 0),
            "removed": promoted.get("removed", 0),
            "total": state.tally.get("linksets", 0),
        },
        "conflicts": {label.split()[1]: count for label, count in state.tally.items() if label.startswith("reason ")},
        "events": {
            "emitted": emitted.get("emitted", 0),
            "pending": emitted.get("pending", state.revisions - state.released.get(OBSERVATION_UPDATED, 0)),
        },
        "digest": state.digest,
    }


def _line(label: str, counts: dict[str, int]) -> str:
    return f"{label:<13}" + (", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none")


def _listed(prefix: str, examples: list[str], count: int) -> list[str]:
    more = [f"and {count - len(examples):,} more"] if count > len(examples) else []
    return [f"{prefix}: {example}" for example in examples + more]


def report_run(settings: Settings, tenant: str, finished: Finished, as_json: bool) -> None:
    """Exits with status 3 if some input was rejected or held."""
    observed = msgspec.convert(finished.reports["observations"], Observed)
    with open_store(settings, tenant) as store:
        summary = _summary(finished, observed, load_state(store))
    problems = _listed("rejected", observed.rejections, observed.rejected)
    problems += [f"held: {feed}: {cause}" for feed, cause in observed.held.items()]
    warnings = _listed("warning", observed.warnings[:3], observed.warned)
    for line in warnings + problems:
        warn(line)
    if as_json:
        print_json(summary | {"problems": problems, "warnings": warnings})
    else:
        say(_line("observations", summary["observations"]))
        say(_line("linksets", summary["linksets"]))
        say(_line("conflicts", dict(sorted(summary["conflicts"].items()))))
        say(_line("events", summary["events"]))
        say(f"digest       {summary['digest']}\nrun          {finished.run_id} (tenant {tenant})")
    if problems:
        raise typer.Exit(DONE_WITH_PROBLEMS)
