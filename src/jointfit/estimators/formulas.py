"""What a chain's fitted steps compute, as sums over the user's columns."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from jointfit.features.scaler import GAP, LOGGED, SCALED, CoarseScaler
from jointfit.features.tables.readers import Numbers, Strings
from jointfit.nested.chain import AFFINE_REDUCERS

SCALERS = "MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"


class Formula(NamedTuple):
    """``constant + sum(weight * variable)``. A variable in brackets is 1 if true, and else 0."""

    weights: dict[str, float]
    constant: float = 0.0

    @property
    def name(self) -> str:
        return next(iter(self.weights)) if len(self.weights) == 1 else f"({self})"

    def __str__(self) -> str:
        terms = [f"{number(weight)} * {name}" for name, weight in self.weights.items()]
        terms += [number(self.constant)] * bool(self.constant or not terms)
        return terms[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])


def number(value: float) -> str:
    return f"{value:.6g}"


def variables(names: Iterable[Any]) -> list[Formula]:
    return [Formula({str(name): 1.0}) for name in names]


def through(step: Any, inputs: list[Formula], notes: list[str]) -> list[Formula]:
    """Return the outputs of a fitted step. Those that are no sums become new variables.

    What a reader must know beside the formulas is added to `notes`.
    """
    is_identity = isinstance(step, FunctionTransformer) and step.func is None
    if is_identity or isinstance(step, Strings | Numbers):
        return inputs
    if isinstance(step, Pipeline):
        for _, part in step.steps:
            inputs = through(part, inputs, notes)
        return inputs
    if isinstance(step, ColumnTransformer):
        return _side_by_side(step, inputs, notes)
    if isinstance(step, SimpleImputer) and step.statistics_.dtype.kind == "f":
        return _imputed(step, inputs, notes)
    if hasattr(step, "get_support"):
        return [inputs[at] for at in step.get_support(indices=True)]
    if isinstance(step, CoarseScaler):
        return _coarsely_scaled(step, inputs, notes)
    if type(step).__name__ in SCALERS and not getattr(step, "clip", False):
        low, high = _probed(step, np.outer([0.0, 1.0], np.ones(len(inputs))))
        return [_sum([one], [b - a], a) for one, a, b in zip(inputs, low, high, strict=True)]
    if getattr(getattr(step, "_traits", None), "affine", False):
        affine = step._model
        weights, constants = affine.weight, affine.intercept + step._offset
    elif type(step) in AFFINE_REDUCERS:
        values = _probed(step, np.eye(len(inputs) + 1, len(inputs), -1))
        weights, constants = values[1:] - values[0], values[0]
    else:
        return variables(_output_names(step, [one.name for one in inputs], notes))
    return [_sum(inputs, *pair) for pair in zip(weights.T, constants, strict=True)]


def _coarsely_scaled(step: CoarseScaler, inputs: list[Formula], notes: list[str]) -> list[Formula]:
    outputs = []
    for at, (source, kind) in enumerate(zip(step.sources_, step.kinds_, strict=True)):
        one = inputs[source]
        if kind == GAP:
            one = Formula({f"[{one.name} is missing]": 1.0})
        elif kind == LOGGED:
            one = Formula({f"log(1 + {number(step.gain_[at])} * {one.name})": 1.0})
        if kind in (LOGGED, SCALED):
            factor, shift = step.factor_[at], step.shift_[at]
            if step.gaps == "fill" and source in step.sources_[step.kinds_ == GAP]:
                notes.append(f"Where {one.name} is missing, it counts as {number(shift / factor)}.")
            one = _sum([one], [step.step * factor], -step.step * shift)
        outputs.append(one)
    return outputs


def _probed(step: Any, X: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(step.transform(X), float)


def _sum(inputs: list[Formula], weights: Any, constant: float) -> Formula:
    total: dict[str, float] = {}
    for at in np.flatnonzero(weights):
        constant += weights[at] * inputs[at].constant
        for name, weight in inputs[at].weights.items():
            total[name] = total.get(name, 0.0) + weights[at] * weight
    return Formula(total, constant)


def _side_by_side(
    step: ColumnTransformer, inputs: list[Formula], notes: list[str]
) -> list[Formula]:
    names, outputs = np.array(getattr(step, "feature_names_in_", [])), []
    for name, part, chosen in step.transformers_:
        if (places := step.output_indices_[name]).stop > places.start:
            keys = np.arange(len(inputs))[chosen] if isinstance(chosen, slice) else np.ravel(chosen)
            keys = np.flatnonzero(keys) if keys.dtype == bool else keys
            own = [inputs[names.tolist().index(k) if isinstance(k, str) else k] for k in keys]
            outputs += through(part, own, notes)
    return outputs


def _imputed(step: SimpleImputer, inputs: list[Formula], notes: list[str]) -> list[Formula]:
    flagged = step.indicator_.features_ if step.add_indicator else range(len(inputs))
    for at in flagged:
        if len((one := inputs[at]).weights) == 1 and not np.isnan(step.statistics_[at]):
            value = (step.statistics_[at] - one.constant) / one.weights[one.name]
            notes.append(f"Where {one.name} is missing, it counts as {number(value)}.")
    kept = [one for one, fill in zip(inputs, step.statistics_, strict=True) if not np.isnan(fill)]
    return kept + variables(
        f"[{inputs[at].name} is missing]" for at in flagged if step.add_indicator
    )


def _output_names(step: Any, names: list[str], notes: list[str]) -> Iterable[str]:
    if isinstance(step, OneHotEncoder):
        own = getattr(step, "feature_names_in_", [f"x{at}" for at in range(len(names))])
        labels = []
        for output in step.get_feature_names_out():
            # Outputs come column by column, and one column's name may begin another's.
            starts = [at for at, name in enumerate(own) if output.startswith(f"{name}_")]
            at = max(starts, key=lambda at: len(own[at]))
            value = output[len(own[at]) + 1 :].replace("infrequent_sklearn", "rare") or "missing"
            labels.append(f"[{names[at]} is {value}]")
        return labels
    if hasattr(step, "terms_") or hasattr(step, "vocabulary_"):
        notes.append("A word stands for its weight in the text, which is 0 if it is absent.")
        return [f"{names[0]}:{word!r}" for word in map(str, step.get_feature_names_out())]
    if hasattr(step, "sublinear_tf"):
        return names
    notes.append(
        f"{type(step).__name__} is not a sum of columns, so its outputs go by their names."
    )
    with suppress(ValueError):  # it may have been fitted under other names
        return [*step.get_feature_names_out(names)]
    return [*step.get_feature_names_out()]
