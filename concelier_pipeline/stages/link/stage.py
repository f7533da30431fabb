"""The second stage: build the linksets that changed, check them, and publish them."""

from concelier_pipeline.stages.checks import gate
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.stages.link.publish import publish
from concelier_pipeline.stages.reports import Linked
from concelier_pipeline.stages.run import Run


def link_and_publish(run: Run) -> Linked:
    """Builds, checks and publishes. If a check fails, nothing is published, and CheckFailedError has the results."""
    with run.lease():
        examined = link(run)
        results = {check: gate.run_check(run, check) for check in gate.OF_LINKSETS}
        if any(result.failed for result in results.values()):
            raise gate.CheckFailedError(results, run.store.tenant)
        report = publish(run)
    report.examined, report.checks = examined, {check.name: result for check, result in results.items()}
    return report
