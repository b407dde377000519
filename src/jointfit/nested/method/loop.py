"""The method of auxiliary coordinates: the one W/Z loop."""

import numpy as np

from jointfit.nested.failures import NUMERICAL_FAILURES
from jointfit.nested.method.assembly import recalibrate_loss, rescale_weight_decay, revise_outputs
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.progress import Progress
from jointfit.nested.method.run import Run
from jointfit.nested.method.schedule import PenaltySchedule
from jointfit.nested.method.selection import Selection

RACE_ITERATIONS = 2


def alternate(
    runs: list[Run],
    judge: Judge,
    schedule: PenaltySchedule,
    progress: Progress,
    selection: Selection | None,
    max_iter: int,
) -> str:
    """Alternate Z and W steps, record each iterate in `progress`, and return why it stopped.

    The runs race for a few iterations, after which only the leader goes on. If all of them
    fail, it raises one of the `NUMERICAL_FAILURES`.
    """
    settings = judge.settings
    for iteration in range(1, max_iter + 1):
        if schedule.finished:
            return "its schedule of steps was over" if schedule.iterations else "the score stalled"
        if settings.is_late():
            return "it reached max_time"
        mu, scored, failure = schedule.mu, [], None
        for run in runs:
            try:
                for _ in range(run.plan.pace.sweeps):
                    run.z_step(mu)
                    run.w_step(mu)
                    if settings.is_late():
                        break
                revise_outputs(run)
                scored.append((judge.of_run(run), run))
            except NUMERICAL_FAILURES as error:
                failure = error
        verdict, leader, runs = _standings(scored, failure)
        if iteration >= RACE_ITERATIONS or selection is not None:
            runs = [leader]
        if selection and not settings.is_late() and selection.revise(leader, judge, iteration, mu):
            verdict = judge.of_run(leader)
            schedule.restart()
        progress.record(verdict, judge, mu, leader)
        rescale_weight_decay(leader, verdict.loss)
        recalibrate_loss(leader)
        schedule.advance(verdict.value, judge.size_of(verdict))
    return "it reached max_iter"


def _standings(
    scored: list[tuple[Verdict, Run]], failure: Exception | None
) -> tuple[Verdict, Run, list[Run]]:
    """Return the best verdict, its run, and the runs that may still catch up."""
    if not (scored := [pair for pair in scored if not np.isnan(pair[0].value)]):
        raise failure or FloatingPointError("its score is not a number")
    best, leader = max(scored, key=lambda pair: pair[0].value)
    # One with twice the leader's loss will not.
    return best, leader, [run for own, run in scored if best.value - own.value <= abs(best.value)]
