"""Choosing by the validation score, where a value is judged after the other steps have adapted.

Every candidate is a brief joint fit of the whole chain. A walk through the grid finds the good
ones on one split, and the best few then race with longer fits, fold by fold.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from jointfit.holdout import Split
from jointfit.nested.chain import Chain
from jointfit.nested.grid import Choice
from jointfit.nested.grid_walk import search
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.selection import Selection
from jointfit.rows.threads import serial_blas
from jointfit.search.chains.validation import CLEAR_GAIN
from jointfit.search.race import Job, Race, Rung, contenders, fold_by_fold

FIRST_ITERATIONS, FINAL_ITERATIONS = 3, 8
FINALISTS = 4
REACH = 0.25

# (chain, split, iterations) -> the verdict on the best iterate
FitCandidate: TypeAlias = Callable[[Chain, Split | None, int], Verdict]


def choose_parameters(
    selection: Selection, fit: FitCandidate, splits: tuple[Split, ...], judge: Judge
) -> None:
    """Settle `selection`'s choices. `judge` is that of the first split, or of the only rows."""
    values, settings = selection.grid.values, judge.settings
    lists = [options for parameters in values.values() for options in parameters.values()]
    brief, longer = (min(one, settings.max_iter) for one in (FIRST_ITERATIONS, FINAL_ITERATIONS))
    errors: dict[Choice, Exception] = {}

    def by_step(cell: Choice) -> dict[str, Choice]:
        places = iter(cell)
        return {name: tuple(islice(places, len(values[name]))) for name in values}

    def score(cell: Choice, fold: int, iterations: int) -> Verdict | None:
        try:
            return fit(selection.chain(by_step(cell)), splits[fold] if splits else None, iterations)
        except Exception as error:
            errors[cell] = error
            return None

    def job_for(cell: Choice, fold: int, effort: float) -> Job | None:
        if selection.failed & by_step(cell).items():
            return None
        selection.n_candidates += 1
        return partial(score, cell, fold, int(effort))

    def warn_of_errors() -> None:
        for cell in sorted(errors):
            selection.blame(by_step(cell), errors.pop(cell))

    def costs_of(cells: list[Choice]) -> list[float]:
        race.enter(cells, Rung(brief, [0]))
        warn_of_errors()
        return [-race.trials[cell].value if cell in race.trials else np.inf for cell in cells]

    race = Race(job_for, judge.n_threads, partial(settings.is_late, 0.5), shares_memory=True)
    start = tuple(place for name in values for place in selection.choices[name])
    middle, last = tuple(len(one) // 2 for one in lists), tuple(len(one) - 1 for one in lists)
    with serial_blas():
        best = search(lists, start, costs_of, REACH, rivals=[middle, last])
        ranked = sorted(race.trials.values(), key=lambda trial: -trial.value)
        finalists = [trial.candidate for trial in contenders(ranked[:FINALISTS], CLEAR_GAIN)]
        if len(finalists) > 1:
            rungs = fold_by_fold(len(splits) or 1, CLEAR_GAIN, longer)
            best = next((trial.candidate for trial in race.run(finalists, rungs)), best)
            warn_of_errors()
    selection.choices, selection.is_settled = by_step(best), True
