"""`concelier verify`: checks a tenant's stored data against what its upstream records give."""

import typer

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.operations import verify as verification
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.checks.gate import repair_advice
from concelier_pipeline.stages.run import open_run
from concelier_pipeline.store.state import load_state

app = typer.Typer()


@app.command()
def verify(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Check the store for damage, by deriving its data again from the upstream records. This changes nothing."""
    with open_run(load_settings(), tenant, "verify", create=False) as run, progress_bar():
        results = verification.verify(run)
        # If the tenant's state is itself damaged, only the stored values were checked, and there is no digest to show.
        digest = load_state(run.store).digest if "digest" in results else None
    sound = not any(result.failed for result in results.values())
    if as_json:
        print_json({"ok": sound, "digest": digest, "checks": results})
    else:
        for name, result in results.items():
            say(f"{name:<22}{result.checked:>10,} checked, " + (f"{result.failed:,} FAILED" if result.failed else "ok"))
            for subject, cause in result.faults.items():
                say(f"  {subject}: {cause}")
        say(f"Sound, with digest {digest}" if sound else repair_advice(tenant))
    if not sound:
        raise typer.Exit(1)
