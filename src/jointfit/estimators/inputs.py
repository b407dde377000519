"""The arguments of one `fit`, checked, with the rows that are to judge."""

from time import perf_counter
from typing import Any, NamedTuple

from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from jointfit.data import Data, check_data, with_units
from jointfit.estimators.checks import check_parameters
from jointfit.features.tables.order import ordered_splits
from jointfit.holdout import Split
from jointfit.rows.shapes import as_array
from jointfit.search.chains.validation import users_splits


class FitInput(NamedTuple):
    """The arguments of one `fit`, checked. `splits` are those of `cv` or of a sorted table.

    `note` says so in the second case. Rows that were sequences or images of this `shape` are flat.
    """

    X: Any
    given: Data
    held: Data | None
    splits: list[Split]
    note: str
    seed: int
    began: float
    is_warm: bool
    shape: tuple[int, ...] = ()


def check_input(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> FitInput:
    began = perf_counter()
    check_parameters(model)
    classify, warm = is_classifier(model), model.warm_start and model.__sklearn_is_fitted__()
    shape = model._row_shape(X := as_array(X))
    X, X_val = model._as_matrix(X, shape), model._as_matrix(X_val, shape)
    given = check_data(X, y, sample_weight, model.n_jobs, classify=classify)
    if model._holds_out or groups is not None:
        given = with_units(given, groups, classify=classify, shape=shape)
    held = None
    if not (X_val is None and y_val is None and sample_weight_val is None):
        held = check_data(
            X_val, y_val, sample_weight_val, model.n_jobs, classify=classify, suffix="_val"
        )
        held = with_units(held.without_weightless(), classify=classify, shape=shape)
    # A warm start keeps its split, so that the rows which judge have not been trained on.
    seed = model._seed if warm else check_random_state(model.random_state).randint(2**31 - 1)
    splits: list[Split] = []
    note = ""
    if held is None and model._holds_out and model.cv is not None:
        splits = users_splits(given, model.cv, groups, classify)
    elif held is None and model._holds_out and groups is None:
        data = given.without_weightless()
        splits, note = ordered_splits(data, model.validation_fraction, classify)
    return FitInput(X, given, held, splits, note, seed, began, bool(warm), shape)
