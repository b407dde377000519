"""scikit-learn's trees and forests as the maps that integer layers are rounded from."""

from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from jointfit.export.lowering.trees import in_order, linked_of
from jointfit.integer.rounding import Logarithm, NotIntegerError
from jointfit.maps import Forest

TREES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
# The levels of a class's share in a forest's leaf, and of its logarithm in a single tree's.
SHARE_LEVELS, LOGARITHM_LEVELS = 255, 1023
# What stands for a share of zero, which has no logarithm.
LEAST_SHARE = 2.0**-20


def tree_maps(model: Any) -> list[Any]:
    """Return the maps to a regressor's targets, or to a classifier's logits."""
    if is_classifier(model) and model.n_outputs_ > 1:
        raise NotIntegerError("its trees have several labels")
    members = [linked_of(member) for member in getattr(model, "estimators_", [model])]
    splits, leaves = zip(*map(in_order, members), strict=True)
    left_splits, column, threshold, _ = map(np.concatenate, zip(*splits, strict=True))
    shape = np.array([len(one.column) for one in splits]), left_splits, column, threshold
    values = np.concatenate(leaves).reshape(len(column) + len(members), -1)
    ones = np.ones(values.shape[1])
    if not is_classifier(model):
        least = values.min(axis=0)
        return [Forest(*shape, values - least, ones / len(members), least)]
    if len(members) > 1:
        codes, step = _coded(values, SHARE_LEVELS)
        return [Forest(*shape, codes, ones * step / len(members), 0 * ones), Logarithm(LEAST_SHARE)]
    logits = np.log(np.maximum(values / LEAST_SHARE, 1))
    codes, step = _coded(np.diff(logits) if len(ones) == 2 else logits, LOGARITHM_LEVELS)
    return [Forest(*shape, codes, np.full(codes.shape[1], step), np.zeros(codes.shape[1]))]


def _coded(values: np.ndarray, n_levels: int) -> tuple[np.ndarray, float]:
    """Return whole numbers and their step. Those of pure leaves are 0 and 1."""
    step = (abs(values).max() or 1.0) / n_levels
    codes = np.rint(values / step).astype(np.int64)
    shared = max(np.gcd.reduce(codes, axis=None), 1)
    return codes // shared, float(step * shared)
