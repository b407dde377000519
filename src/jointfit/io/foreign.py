"""Other libraries' objects in a model file, which skops stores."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from inspect import isfunction
from typing import Any

import numpy as np
import skops.io
from sklearn import feature_selection, metrics, model_selection
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.metadata_routing import MetadataRequest

from jointfit.io.stored_types import stored_name
from jointfit.io.values import SPARSE, defaults, is_index

# The only key of the dict that holds the place of a value which jointfit stores itself.
HOLE = "jointfit.inner"
# skops writes a zip member for each NumPy integer of a vocabulary, in quadratic time.
MOST_ENTRIES = 100

# skops distrusts these only because prediction follows their node indices unchecked.
TREE = "sklearn.tree._tree.Tree"
BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"

# Beyond skops's own list, ordinary models hold these, splitters and measures. They only compute.
HARMLESS = {
    "builtins.object",
    "builtins.range",
    "numpy.dtype",
    "numpy.number",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
}
MEASURE_ENDINGS = "_score", "_error", "_loss", "_classif", "_regression", "chi2"


class UntrustedError(Exception):
    """Its arguments are the names of the types that the caller has not vouched for."""


def qualified(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def hollow(value: Any, inner: list[Any]) -> Any:
    """Return `value` with jointfit's objects moved to `inner`, so that skops names none of them."""

    def belongs_inside(part: Any) -> bool:
        is_large = type(part) is dict and len(part) > MOST_ENTRIES
        # skops distrusts sparse matrices, whose indices jointfit's own reader checks.
        is_plain = is_large or is_index(part) or type(part) in (MetadataRequest, *SPARSE.values())
        return is_plain or bool(stored_name(type(part)))

    def hole(part: Any) -> dict[str, int]:
        inner.append(part)
        return {HOLE: len(inner) - 1}

    return _substitute(value, belongs_inside, hole)


def fill(value: Any, inner: Callable[[int], Any]) -> Any:
    """The inverse of `hollow`."""
    return _substitute(
        value, lambda part: type(part) is dict and HOLE in part, lambda part: inner(part[HOLE])
    )


def libraries(objects: list[Any]) -> set[str]:
    """Return the top-level modules that define the objects and their parts."""
    return {type(part).__module__.partition(".")[0] for part in _parts(objects)}


def dumps(objects: list[Any]) -> bytes:
    """Serialise the objects, and make sure that they can be read back."""
    data = skops.io.dumps(objects)
    skops.io.loads(data, skops.io.get_untrusted_types(data=data))  # a lambda fails only here
    return data


def loads(data: bytes, trusted: Iterable[str]) -> list[Any]:
    """Rebuild the objects, unless one is of a type that is neither harmless nor `trusted`."""
    unusual = skops.io.get_untrusted_types(data=data)
    doubtful = set(unusual) - _harmless() - set(trusted)
    if refused := doubtful - {TREE, BOOSTED_TREE}:
        raise UntrustedError(*sorted(refused))
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        objects = skops.io.loads(data, unusual)
    if doubtful and not _trees_are_sound(objects):
        raise UntrustedError(*sorted(doubtful))
    for part in _parts(objects):
        if isinstance(part, BaseEstimator):
            for name, default in defaults(type(part)).items():
                if not hasattr(part, name):  # the library has added the parameter since
                    setattr(part, name, default)
    return objects


def _harmless() -> set[str]:
    splitters = [kind for kind in vars(model_selection).values() if hasattr(kind, "get_n_splits")]
    measures = [
        function
        for name, function in (vars(metrics) | vars(feature_selection)).items()
        if isfunction(function) and name.endswith(MEASURE_ENDINGS)
    ]
    return HARMLESS | {qualified(kind) for kind in (*splitters, *measures)}


def _trees_are_sound(objects: list[Any]) -> bool:
    """Whether every split leads to later nodes, and reads a column that its estimator checks."""
    widths: dict[int, int] = {}
    for owner in _parts(objects):
        # Ensembles check the input once, and hand it to their trees unchecked.
        state = getattr(owner, "__dict__", {})
        members = [state.get(name) for name in ("tree_", "estimators_", "_predictors")]
        for part in _parts(members, lambda part: hasattr(part, "steps")):
            width = state.get("n_features_in_", 0)
            widths[id(part)] = min(widths.get(id(part), width), width)
    for tree in _parts(objects):
        if qualified(type(tree)) == TREE:
            nodes = tree.__getstate__()["nodes"]
            left, right, column = nodes["left_child"], nodes["right_child"], nodes["feature"]
            splits, categorical = left != -1, False
        elif qualified(type(tree)) == BOOSTED_TREE:
            nodes = tree.nodes
            left, right, column = nodes["left"], nodes["right"], nodes["feature_idx"]
            splits, categorical = nodes["is_leaf"] == 0, nodes["is_categorical"].any()
        else:
            continue
        onward = (np.minimum(left, right) > np.arange(len(nodes))) & (
            np.maximum(left, right) < len(nodes)
        )
        inside = (column >= 0) & (column < widths.get(id(tree), 0))
        if categorical or not len(nodes) or not (onward & inside)[splits].all():
            return False
    return True


def _parts(root: Any, is_leaf: Callable[[Any], bool] = lambda part: False) -> Iterator[Any]:
    """Yield `root` and everything in its containers and attributes, once each."""
    pending, seen = [root], set()
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if is_leaf(part):
            continue
        if isinstance(part, dict):
            pending += part.values()
        elif isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, np.ndarray):
            pending += [*part.flat] if part.dtype == object else []
        elif type(getattr(part, "__dict__", None)) is dict and not hasattr(part, "__name__"):
            pending += vars(part).values()


def _substitute(root: Any, is_wanted: Callable[[Any], bool], stand_in: Callable[[Any], Any]) -> Any:
    """Return a copy of `root` with stand-ins for the wanted parts, or `root` if it has none."""
    memo = {id(part): stand_in(part) for part in _parts(root, is_wanted) if is_wanted(part)}
    return deepcopy(root, memo) if memo else root
