"""The search through a grid."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

from jointfit.nested.grid import Choice, is_ordered

MOST_EXHAUSTIVE = 12


def search(
    lists: list[list[Any]],
    start: Choice,
    costs_of: Callable[[list[Choice]], list[float]],
    reach: float,
    rivals: Sequence[Choice] = (),
) -> Choice:
    """Return the cheapest choice of a small grid, or a local minimum of a large one.

    The walk goes along one list at a time. In a list of numbers, its stride begins at the share
    `reach` of the length, and halves when no move gains. It sets out from the best of `start`
    and its `rivals`, and `start` wins ties.
    """
    costs: dict[Choice, float] = {}

    def best_with(choices: list[Choice]) -> Choice:
        new = [choice for choice in dict.fromkeys(choices) if choice not in costs]
        costs.update(zip(new, costs_of(new), strict=True))
        return min(costs, key=costs.__getitem__)

    if prod(map(len, lists)) <= MOST_EXHAUSTIVE:
        return best_with([start, *product(*(range(len(options)) for options in lists))])
    best = best_with([start, *rivals])
    while True:
        here, strides = best, [max(round(reach * len(options)), 1) for options in lists]
        for axis, (options, stride) in enumerate(zip(lists, strides, strict=True)):
            near = [max(best[axis] - stride, 0), min(best[axis] + stride, len(options) - 1)]
            places = near if is_ordered(options) else range(len(options))
            best = best_with([(*best[:axis], place, *best[axis + 1 :]) for place in places])
        if best == here:
            if max(strides) == 1:
                return best
            reach /= 2
