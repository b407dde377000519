"""Choosing by the validation score, where a value is judged after the other steps have adapted.

Every candidate is a brief joint fit of the whole chain. A walk through the grid finds the good
ones on one split, and the best few then get longer fits, on other folds if there are any.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from jointfit.holdout import Split
from jointfit.nested.chain import Chain
from jointfit.nested.grid import Choice
from jointfit.nested.grid_walk import search
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.selection import Selection, attempt

FIRST_ITERATIONS, FINAL_ITERATIONS = 3, 8
FINALISTS, FINAL_FOLDS = 4, 2
# A candidate that trails the best by this many standard errors is no finalist.
HOPELESS = 3.0
REACH = 0.25

# (chain, split, iterations) -> the verdict on the best iterate
Rehearse: TypeAlias = Callable[[Chain, Split | None, int], Verdict]


def choose_by_rehearsal(
    selection: Selection, rehearse: Rehearse, splits: tuple[Split, ...], judge: Judge
) -> None:
    """Settle `selection`'s choices. `judge` is that of the first split, or of the only rows."""
    values, settings = selection.grid.values, judge.settings
    lists = [options for parameters in values.values() for options in parameters.values()]
    first: dict[Choice, Verdict] = {}

    def by_step(cell: Choice) -> dict[str, Choice]:
        places = iter(cell)
        return {name: tuple(islice(places, len(values[name]))) for name in values}

    def verdicts_of(cells: list[Choice], split: Split | None, count: int) -> dict[Choice, Verdict]:
        def tried(cell: Choice) -> Any:
            if settings.is_late(0.5) or selection.failed & by_step(cell).items():
                return None
            chain = selection.chain(by_step(cell))
            return attempt(
                lambda count: rehearse(chain, split, count), min(count, settings.max_iter)
            )

        results = dict(zip(cells, judge.concurrently(tried, cells), strict=True))
        selection.n_candidates += sum(result is not None for result in results.values())
        for cell, error in results.items():
            if isinstance(error, Exception):
                selection.blame(by_step(cell), error)
        return {cell: one for cell, one in results.items() if isinstance(one, Verdict)}

    def costs_of(cells: list[Choice]) -> list[float]:
        first.update(verdicts_of(cells, splits[0] if splits else None, FIRST_ITERATIONS))
        return [_cost([first[cell]]) if cell in first else np.inf for cell in cells]

    start = tuple(place for name in values for place in selection.choices[name])
    middle, last = tuple(len(one) // 2 for one in lists), tuple(len(one) - 1 for one in lists)
    best = search(lists, start, costs_of, REACH, rivals=[middle, last])
    ranked = sorted(first, key=lambda cell: _cost([first[cell]]))[:FINALISTS]
    finalists = [one for one in ranked if not first[best].gain(first[one]).exceeds(HOPELESS)]
    if len(finalists) > 1:
        folds = splits[1 : 1 + FINAL_FOLDS] or splits or (None,)
        rounds = [verdicts_of(finalists, split, FINAL_ITERATIONS) for split in folds]
        # The first scores count too, unless the longer fits were judged on the same rows.
        rounds += [first] * (len(splits) > 1)
        whole = [cell for cell in finalists if all(cell in found for found in rounds)]
        best = min(whole, key=lambda cell: _cost([found[cell] for found in rounds]), default=best)
    selection.choices, selection.is_settled = by_step(best), True


def _cost(verdicts: list[Verdict]) -> float:
    return float(np.nan_to_num(-np.mean([verdict.value for verdict in verdicts]), nan=np.inf))
