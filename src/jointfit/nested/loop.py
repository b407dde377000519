"""The method of auxiliary coordinates: the one W/Z loop."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import NamedTuple

from jointfit.nested.judge import Verdict
from jointfit.nested.run import Run
from jointfit.nested.schedule import Schedule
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
    runs: list[Run], judge: Callable[[Run], Verdict], schedule: Schedule, deadline: float
) -> Iterator[Iterate]:
    """Alternate Z and W steps, and yield the leading run after each iteration.

    The runs race for a few iterations, after which only the leader goes on.
    """
    iteration = 0
    while not schedule.finished and perf_counter() < deadline:
        iteration += 1
        for run in runs:
            for _ in range(run.plan.pace.sweeps):
                run.z_step(schedule.mu)
                run.w_step(schedule.mu)
                if perf_counter() > deadline:
                    break
            run.revise()
        verdict, leader = max(((judge(run), run) for run in runs), key=lambda pair: pair[0].score)
        if iteration >= RACE_ITERATIONS:
            runs = [leader]
        objective = leader.objective(schedule.mu)
        yield Iterate(verdict, leader.start, schedule.mu, objective, leader.rows.fork())
        schedule.advance(verdict.score)
