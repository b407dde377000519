"""Repeating the iterations on other folds, where one split cannot tell their gain from noise."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from math import inf
from typing import NamedTuple

from jointfit.holdout import Gain, Split
from jointfit.nested.planner import STANDARD_ERRORS
from jointfit.search.chains.validation import CLEAR_GAIN
from jointfit.search.race import Job, Race, Rung, fold_by_fold
from jointfit.tasks.scoring import Score

# Each fold costs a whole fit, and more of them find few further gains.
MOST_FOLDS = 5
START, ITERATE = range(2)


class Confirmation(NamedTuple):
    """On how many folds an iterate's gain was measured, and whether it held."""

    n_folds: int
    has_held: bool


def confirm(
    first: tuple[Score, Score],
    others: Sequence[Split],
    repeat: Callable[[Split], tuple[Score, Score]],
    is_late: Callable[[], bool],
) -> Confirmation:
    """Race an iterate against its start, fold by fold, until its gain is clear or gone.

    `first` has the scores of both on the split that chose the iterate, and `repeat` gives them
    on one of the `others`.
    """
    scores = cache(lambda fold: repeat(others[fold - 1]) if fold else first)

    def job_for(candidate: int, fold: int, effort: float) -> Job:
        return lambda: scores(fold)[candidate]

    def gain() -> Gain:
        return race.trials[ITERATE].gain(race.trials[START])

    def goes_on(rung: Rung) -> bool:
        # A lead that makes more mistakes is not clear yet, however large it is.
        return not race.trials or (
            gain().exceeds(0) and not gain().is_clear(CLEAR_GAIN) and not is_late()
        )

    race = Race(job_for, shares_memory=True)
    rungs = fold_by_fold(min(1 + len(others), MOST_FOLDS), inf)
    race.run([START, ITERATE], takewhile(goes_on, rungs))
    return Confirmation(len(race.trials[ITERATE].scores), gain().is_clear(STANDARD_ERRORS))
