"""Which rows judge a chain: one split, folds, or none, as the evidence allows."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from jointfit.data import Data
from jointfit.holdout import Split, count_evidence, enough_splits, random_folds, random_split
from jointfit.recordings.overlaps import overlapping
from jointfit.rows import Rows, fetched, zeros_in_place_of
from jointfit.tasks import Task

FRACTION = 0.1
# A choice between starts or parameters is made on this much held-out evidence, if there is as much.
ENOUGH_EVIDENCE = 700
# A gain that this much cannot prove is too small to be worth another fit.
MOST_EVIDENCE = 5 * ENOUGH_EVIDENCE
# With less than this in all the rows, nothing can be decided.
LEAST_EVIDENCE = 20
# Folds are as small as leaves each this much, since the first is never trained on.
FOLD_EVIDENCE, LEAST_FOLDS, MOST_FOLDS = 120, 5, 10
FEW_GROUPS = 30
# A lead of this many standard errors needs no further fold.
CLEAR_GAIN = 2.5
# A split of `cv` loses its overlapping windows if at least this share of its training rows stays.
LEAST_KEPT = 0.25


class Validation(NamedTuple):
    """The iterations use the first of `splits`, and the others confirm what it suggests.

    With no splits, the rows `held` judge or, lacking those, the training rows do.
    """

    splits: tuple[Split, ...] = ()
    held: Data | None = None
    shortage: str | None = None
    """Why no rows could be held out, if some should have been."""
    spare: tuple[Split, ...] = ()
    """Where one split is enough as a rule, the folds that settle a close call on it."""

    @property
    def split(self) -> Split | None:
        return self.splits[0] if self.splits else None


def users_splits(data: Data, cv: Any, groups: Any, classify: bool) -> list[Split]:
    """Return the splits of `cv`, last first, as positions among the rows that have weight."""
    X, y = (zeros_in_place_of(one) if isinstance(one, Rows) else one for one in (data.X, data.y))
    splits = deque(check_cv(cv, y, classifier=classify).split(X, y, fetched(groups)), MOST_FOLDS)
    every, kept = np.arange(len(data)), data.weighted_rows
    given = [
        Split(*(np.flatnonzero(np.isin(kept, every[p])) for p in one)) for one in reversed(splits)
    ]
    if data.starts is None:
        return given
    return _without_overlaps(given, data.starts[kept], data.y[kept] if classify else None)


def _without_overlaps(given: list[Split], starts: np.ndarray, classes: Any) -> list[Split]:
    """Return the splits without the training windows that overlap held-out ones, if enough stay."""
    every, splits = np.arange(len(starts)), []
    for train, test in given:
        left = train[~overlapping(starts, np.isin(every, test))[train]]
        lacks_class = classes is not None and not np.isin(classes[train], classes[left]).all()
        if lacks_class or len(left) < LEAST_KEPT * len(train):
            warnings.warn(
                "The windows that cv holds out overlap most of those that it trains on, so their "
                "scores will be too good. Leave out cv, or pass one that holds out long stretches.",
                stacklevel=2,
            )
            return given
        splits.append(Split(left, test))
    return splits


def plan_validation(
    data: Data, task: Task, fraction: Any, given: list[Split], seed: int
) -> Validation:
    """Return the user's splits, or else splits as the parameter `validation_fraction` asks."""
    split = given[0] if given else None
    if split is None and fraction is None:
        return Validation()
    units, strata, others = data.units, task.required(data.y), given[1:]
    if split is None and fraction == "auto":
        evidence = count_evidence(*_evidence(data, task))
        if evidence < LEAST_EVIDENCE:
            return Validation(
                shortage=f"the rows are worth only about {evidence:.0f} independent ones, counting "
                "groups, copies and rare classes, which is too few to tell a gain from noise"
            )
        if FRACTION * evidence < MOST_EVIDENCE:
            count = int(np.clip(evidence // FOLD_EVIDENCE, LEAST_FOLDS, MOST_FOLDS))
            others = random_folds(units, strata, count, seed, data.starts)
        if FRACTION * evidence < ENOUGH_EVIDENCE and (folds := _usable(data, others)):
            return Validation(folds)
    if split is None:
        share = FRACTION if fraction == "auto" else fraction
        split = random_split(units, strata, share, seed, data.starts)
    if not _usable(data, [split]):
        return Validation(
            shortage="too few rows, or too few distinct targets, are left beside the "
            "validation rows"
        )
    spare = _usable(data, _apart(split, others))
    # A few groups can prove nothing, so the user's other folds judge from the beginning.
    if len(np.unique(units[split.test])) < min(len(split.test), FEW_GROUPS):
        return Validation((split, *spare))
    _, *needed = enough_splits((split, *spare), MOST_EVIDENCE, *_evidence(data, task))
    return Validation((split,), spare=tuple(needed))


def needed_splits(splits: tuple[Split, ...], data: Data, task: Task) -> tuple[Split, ...]:
    """Return the first splits, as many as hold out enough evidence between them."""
    return tuple(enough_splits(splits, ENOUGH_EVIDENCE, *_evidence(data, task)))


def _evidence(data: Data, task: Task) -> tuple[np.ndarray, Any, np.ndarray]:
    return data.units, task.required(data.y), task.row_weights(data.y, data.weight)


def _apart(first: Split, others: list[Split]) -> Iterator[Split]:
    """Yield the splits that hold out no row which an earlier one did."""
    held = first.test
    for split in others:
        if not np.isin(split.test, held).any():
            held = np.concatenate([held, split.test])
            yield split


def _usable(data: Data, splits: Iterable[Split]) -> tuple[Split, ...]:
    return tuple(
        one for one in splits if min(map(len, one)) >= 2 and not data.has_one_target(one.train)
    )
