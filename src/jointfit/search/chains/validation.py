"""Which rows judge a chain: one split, folds, or none, as the evidence allows."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from jointfit.data import Data
from jointfit.holdout import Split, count_evidence, random_folds, random_split
from jointfit.rows import Rows, fetched, zeros_in_place_of
from jointfit.tasks import Task

FRACTION = 0.1
# With this much evidence held out, one split decides.
ENOUGH_EVIDENCE = 200
# With less than this in all the rows, nothing can be decided.
LEAST_EVIDENCE = 20
# Folds are as small as leaves each this much, since the first is never trained on.
FOLD_EVIDENCE, LEAST_FOLDS, MOST_FOLDS = 120, 5, 10
FEW_GROUPS = 30


class Validation(NamedTuple):
    """The iterations use the first of `splits`, and the others confirm what it suggests.

    With no splits, the rows `held` judge or, lacking those, the training rows do.
    """

    splits: tuple[Split, ...] = ()
    held: Data | None = None
    shortage: str | None = None
    """Why no rows could be held out, if some should have been."""

    @property
    def split(self) -> Split | None:
        return self.splits[0] if self.splits else None


def users_splits(data: Data, cv: Any, groups: Any, classify: bool) -> list[Split]:
    """Return the splits of `cv`, last first, as positions among the rows that have weight."""
    X, y = (zeros_in_place_of(one) if isinstance(one, Rows) else one for one in (data.X, data.y))
    splits = deque(check_cv(cv, y, classifier=classify).split(X, y, fetched(groups)), MOST_FOLDS)
    every, kept = np.arange(len(data)), data.weighted_rows
    return [
        Split(*(np.flatnonzero(np.isin(kept, every[p])) for p in one)) for one in reversed(splits)
    ]


def plan_validation(
    data: Data, task: Task, fraction: Any, given: list[Split], seed: int
) -> Validation:
    """Return the user's splits, or else splits as the parameter `validation_fraction` asks."""
    split = given[0] if given else None
    if split is None and fraction is None:
        return Validation()
    units, strata = data.units, task.required(data.y)
    if split is None and fraction == "auto":
        evidence = count_evidence(units, strata, task.row_weights(data.y, data.weight))
        if evidence < LEAST_EVIDENCE:
            return Validation(
                shortage=f"the rows are worth only about {evidence:.0f} independent ones, counting "
                "groups, copies and rare classes, which is too few to tell a gain from noise"
            )
        if FRACTION * evidence < ENOUGH_EVIDENCE:
            count = int(np.clip(evidence // FOLD_EVIDENCE, LEAST_FOLDS, MOST_FOLDS))
            folds = [
                one for one in random_folds(units, strata, count, seed) if _is_usable(data, one)
            ]
            if folds:
                return Validation(tuple(folds))
    if split is None:
        split = random_split(units, strata, FRACTION if fraction == "auto" else fraction, seed)
    if _is_usable(data, split):
        # A few groups can prove nothing, so the user's other folds confirm what they suggest.
        has_few = len(np.unique(units[split.test])) < min(len(split.test), FEW_GROUPS)
        held = np.concatenate([one.test for one in given or [split]])
        others = given[1:] if has_few and len(np.unique(held)) == len(held) else []
        return Validation((split, *(one for one in others if _is_usable(data, one))))
    return Validation(
        shortage="too few rows, or too few distinct targets, are left beside the validation rows"
    )


def _is_usable(data: Data, split: Split) -> bool:
    return min(map(len, split)) >= 2 and not data.has_one_target(split.train)
