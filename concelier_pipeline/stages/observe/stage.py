"""The first stage: read a run's input, then choose each record's current copy."""

from collections.abc import Iterable, Sequence

from concelier_pipeline.model.times import now
from concelier_pipeline.stages.damage.stage import repair_if_due
from concelier_pipeline.stages.observe.choose.current_copies import finish_intake
from concelier_pipeline.stages.observe.choose.events import mend_events
from concelier_pipeline.stages.observe.problems.lifecycle import dismiss_problems, reopen_problems
from concelier_pipeline.stages.observe.read.intake import InputBatch, begin_intake, read_delivery, seal_intake
from concelier_pipeline.stages.observe.remove.deliveries import adopt_earlier_feeds, take_back_reads
from concelier_pipeline.stages.observe.repair.replay import finish_replay, rederive_if_due
from concelier_pipeline.stages.observe.repair.take_back import plan, take_back
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.state import Intake


def observe(
    run: Run,
    deliveries: Iterable[InputBatch] = (),
    allow_removals: bool = False,
    replay: bool = False,
    dismiss: Sequence[str] = (),
    mistakes: Sequence[str] = (),
) -> Observed:
    """Reads the deliveries, and makes their records current.

    With `replay`, stored records and rejections are read again. A new reader version also causes a replay.
    """
    report = Observed(repaired=repair_if_due(run, replay))
    with run.lease():
        # This comes first, since no other step can read observations that an earlier release stored in another shape.
        to_choose_again = rederive_if_due(run, report, asked=replay)
        finish_intake(run, report)
        adopt_earlier_feeds(run)
        if dismiss:
            report.dismissed = dismiss_problems(run.store, dismiss)
        if to_choose_again is not None:
            finish_replay(run, to_choose_again, report)
        # Coverage is withdrawn before the records, so a kill between the two cannot leave it claiming too much.
        if mistakes and plan(run.store, mistakes):
            names = [name.strip() for name in mistakes]
            take_back_reads(run.store, names)
            reopen_problems(run.store, names)
        take_back(run, mistakes, report)
        if run.full:
            mend_events(run)
        intake = None
        for delivery in deliveries:
            if ahead := delivery.head_start:
                prepared = Intake(ahead.context.intake, run.id, now(), allow_removals=allow_removals)
                intake = begin_intake(run, prepared=prepared)
            intake = intake or begin_intake(run, allow_removals)
            read_delivery(run, intake, delivery, report)
        if intake:
            seal_intake(run, intake, report)
            finish_intake(run, report)
    return report
