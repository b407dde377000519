"""The method of auxiliary coordinates: the one W/Z loop."""

from collections.abc import Iterator
from itertools import count
from time import perf_counter
from typing import NamedTuple

import numpy as np

from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.run import Run
from jointfit.nested.schedule import Schedule
from jointfit.nested.tuning.selection import Selection
from jointfit.rows import Rows

RACE_ITERATIONS = 2


class Iterate(NamedTuple):
    verdict: Verdict
    start: str
    mu: float
    objective: float
    rows: Rows
    """A snapshot of the coordinates."""


def alternate(
    runs: list[Run], judge: Judge, schedule: Schedule, deadline: float, selection: Selection | None
) -> Iterator[Iterate]:
    """Alternate Z and W steps, and yield the leading run after each iteration.

    The runs race for a few iterations, after which only the leader goes on. If all of them
    diverge, it raises `FloatingPointError`.
    """
    for iteration in count(1):
        if schedule.finished or perf_counter() > deadline:
            return
        mu, scored = schedule.mu, []
        for run in runs:
            try:
                for _ in range(run.plan.pace.sweeps):
                    run.z_step(mu)
                    run.w_step(mu)
                    if perf_counter() > deadline:
                        break
                run.revise()
                scored.append((judge.of_run(run), run))
            except FloatingPointError:
                continue
        if not (scored := [pair for pair in scored if not np.isnan(pair[0].score)]):
            raise FloatingPointError
        verdict, leader = max(scored, key=lambda pair: pair[0].score)
        # A run with twice the leader's loss will not catch up.
        runs = [run for other, run in scored if verdict.score - other.score <= abs(verdict.score)]
        if iteration >= RACE_ITERATIONS or selection is not None:
            runs = [leader]
        if (
            selection
            and perf_counter() < deadline
            and selection.revise(leader, judge, iteration, mu)
        ):
            verdict = judge.of_run(leader)
            schedule.restart()
        yield Iterate(verdict, leader.start, mu, leader.objective(mu), leader.rows.fork())
        leader.heed(float(np.average(verdict.losses, weights=judge.weight)))
        schedule.advance(verdict.score)
