"""The first stage: read a run's input, then choose each record's current copy."""

from collections.abc import Iterable

from concelier_pipeline.stages.choose import finish_intake
from concelier_pipeline.stages.intake import Delivery, begin_intake, read_delivery, seal_intake
from concelier_pipeline.stages.mend import mend_events
from concelier_pipeline.stages.replay import replay_if_due
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run


def observe(
    run: Run, deliveries: Iterable[Delivery] = (), allow_removals: bool = False, replay: bool = False
) -> Observed:
    """With `replay`, stored records and rejections are read again. A new reader version asks for that by itself."""
    report = Observed()
    with run.lease():
        finish_intake(run, report)
        replay_if_due(run, report, asked=replay)
        if run.full:
            mend_events(run)
        intake = None
        for delivery in deliveries:
            intake = intake or begin_intake(run, allow_removals)
            read_delivery(run, intake, delivery, report)
        if intake:
            seal_intake(run, intake, report)
            finish_intake(run, report)
    return report
