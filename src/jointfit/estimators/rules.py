"""A chain's final decision tree, as text that a person can audit."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from jointfit.estimators.formulas import Formula, number, through, variables
from jointfit.losses.links import probabilities

INDENT = "    "


def tree_rules(model: Any, encoders: Sequence[Any] = ()) -> str:
    """Write out the axes and the splits. `encoders` are fitted steps in front of the model."""
    check_is_fitted(model)
    *body, (name, last) = model._steps
    if (tree := _tree_of(last)) is None:
        raise ValueError(
            f"rules() writes out a decision tree, but the last step {name!r} is a "
            f"{type(last).__name__}. End the chain with one, or see explain()."
        )
    first = (*encoders, model)[0]
    numbered = [f"x{at}" for at in range(getattr(first, "n_features_in_", 1))]
    inputs = variables(getattr(first, "feature_names_in_", numbered))
    notes: list[str] = []
    for step in (*encoders, *(step for _, step in body)):
        inputs = through(step, inputs, notes)
    used = np.unique(tree.feature[tree.children_left >= 0])
    axes = [f"axis{at} = {inputs[at]}" for at in used if len(inputs[at].weights) != 1]
    parts = axes, _lines(model, tree, inputs), dict.fromkeys(notes)
    return "\n\n".join(filter(None, ("\n".join(map(_on_one_line, part)) for part in parts)))


def _tree_of(last: Any) -> Any:
    """Return a single tree in scikit-learn's arrays, or None if the step is none."""
    if getattr(last, "leaf_rows_", None) is None:
        return getattr(last, "tree_", None)
    forest = last.forest_
    scores = forest.values * forest.unit + forest.bias
    if not is_classifier(last):
        values = scores[:, :, None]
    elif last._flat:
        values = probabilities(scores, False)[:, None, :]
    else:
        values = probabilities(scores, True)[:, :, None]
    # Splits keep their numbers, and the leaves follow them.
    n_splits, n_leaves = len(forest.column), len(values)
    children, pending = np.full((2, n_splits + n_leaves), -1), [(0, n_splits, n_splits)]
    while pending:
        split, size, leaf = pending.pop()
        if size:
            left = forest.left_splits[split]
            sides = (split + 1, left, leaf), (split + 1 + left, size - 1 - left, leaf + left + 1)
            children[:, split] = [first if count else own for first, count, own in sides]
            pending += sides
    return SimpleNamespace(
        children_left=children[0],
        children_right=children[1],
        feature=np.pad(forest.column, (0, n_leaves)),
        threshold=forest.threshold / forest.resolution,
        value=np.pad(values, [(n_splits, 0), (0, 0), (0, 0)]),
        n_node_samples=np.pad(last.leaf_rows_, (n_splits, 0)),
    )


def _on_one_line(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _lines(model: Any, tree: Any, inputs: list[Formula]) -> Iterator[str]:
    pending: list[tuple[int | None, int]] = [(0, 0)]
    while pending:
        node, depth = pending.pop()
        if node is None:
            yield f"{INDENT * depth}else:"
        elif tree.children_left[node] < 0:
            yield INDENT * depth + _prediction(model, tree.value[node], tree.n_node_samples[node])
        else:
            at = tree.feature[node]
            yield f"{INDENT * depth}if {_test(inputs[at], at, tree.threshold[node])}:"
            left, right = tree.children_left[node], tree.children_right[node]
            pending += (right, depth + 1), (None, depth), (left, depth + 1)


def _test(formula: Formula, at: int, threshold: float) -> str:
    """Return the condition of the left branch. An axis of one column is solved for that column."""
    if len(formula.weights) != 1:
        return f"axis{at} <= {number(threshold)}"
    ((name, weight),) = formula.weights.items()
    if np.isinf(threshold):
        return f"{name} is not missing"
    bound = (threshold - formula.constant) / weight
    if name[0] + name[-1] == "[]" and 0 < bound < 1:
        return f"not {name}" if weight > 0 else name
    return f"{name} {'<=' if weight > 0 else '>='} {number(bound)}"


def _prediction(model: Any, values: np.ndarray, n_rows: int) -> str:
    if not is_classifier(model):
        return f"predict {', '.join(map(number, values[:, 0]))}  # {n_rows} rows"
    if model._targets.multilabel:
        classes = model._steps[-1].estimator.classes_
        chances = values[:, 0]
        if isinstance(classes, list):  # scikit-learn has the shares of each label's own classes
            chances = np.array([one[: len(c)] @ c for one, c in zip(values, classes, strict=True)])
        return (
            f"predict labels {np.flatnonzero(chances > model.threshold_).tolist()}  # {n_rows} rows"
        )
    (shares,) = values
    at = int(shares[1] > model.threshold_) if len(shares) == 2 else shares.argmax()
    return f"predict {model.classes_[at]}  # {shares[at]:.0%} of {n_rows} rows"
