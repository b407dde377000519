"""Converters of trees, forests and boosting. Each becomes a sum of trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper
from sklearn.base import is_classifier

from jointfit.io.onnx.graph import (
    DOUBLE,
    FLOAT,
    INT64,
    ML,
    Converter,
    Data,
    Graph,
    NoConverterError,
    Outputs,
)
from jointfit.io.onnx.predictors import averaged, from_log_odds


class Tree(NamedTuple):
    """Arrays over the nodes, root first. A row goes left if its value is at most the threshold."""

    is_leaf: np.ndarray
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray


def _sum(graph: Graph, X: str, trees: Sequence[Tree], targets: Sequence[int]) -> str:
    """Add each tree's value to its column of the output."""
    starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    owner = np.repeat(np.arange(len(trees)), np.diff(starts))
    leaf, own = nodes.is_leaf, np.arange(starts[-1])
    # The operator numbers splits and leaves apart, and a lone leaf needs a split that leads to it.
    split = ~leaf | (own == starts[owner])
    left, right = (np.where(leaf, own, side + starts[owner])[split] for side in nodes[1:3])
    as_split = np.cumsum(split) - 1
    number = np.where(leaf, np.cumsum(leaf) - 1, as_split)
    return graph.op(
        "TreeEnsemble",
        X,
        domain=ML,
        n_targets=max(targets) + 1,
        tree_roots=as_split[starts[:-1]].tolist(),
        nodes_modes=numpy_helper.from_array(np.zeros(split.sum(), np.uint8)),
        nodes_featureids=np.maximum(nodes.column[split], 0).tolist(),
        nodes_splits=numpy_helper.from_array(nodes.threshold[split].astype(float)),
        nodes_missing_value_tracks_true=nodes.missing_left[split].astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=leaf[right].astype(int).tolist(),
        leaf_targetids=np.asarray(targets)[owner[leaf]].tolist(),
        leaf_weights=numpy_helper.from_array(nodes.value[leaf].astype(float)),
    )


def _plain(model: Any, value: np.ndarray) -> Tree:
    if getattr(model, "is_categorical_", None) is not None:
        raise NoConverterError("it splits on categories")
    tree = model.tree_
    sides = tree.children_left, tree.children_right
    return Tree(sides[0] < 0, *sides, tree.feature, tree.threshold, tree.missing_go_to_left, value)


def _rounded(graph: Graph, data: Data) -> str:
    """scikit-learn's plain trees see their input in single precision."""
    return graph.op("Cast", graph.op("Cast", graph.matrix(data), to=FLOAT), to=DOUBLE)


def _forest(graph: Graph, model: Any, data: Data) -> Outputs:
    """A leaf of the operator holds one number, so each tree gives a row of a table of values."""
    if is_classifier(model) and model.n_outputs_ > 1:
        raise NoConverterError("it has several targets")
    members, trees, tables, size = getattr(model, "estimators_", [model]), [], [], 0
    for member in members:
        is_leaf = member.tree_.children_left < 0
        trees.append(_plain(member, size + np.cumsum(is_leaf) - 1))
        tables.append(member.tree_.value[is_leaf].reshape(is_leaf.sum(), -1))
        size += is_leaf.sum()
    rows = graph.op("Cast", _sum(graph, _rounded(graph, data), trees, range(len(trees))), to=INT64)
    table, is_vector = np.vstack(tables), not is_classifier(model) and model.n_outputs_ == 1
    return averaged(graph, table[:, 0] if is_vector else table, rows, model)


def _boosted(graph: Graph, model: Any, X: str, trees: list[Tree], base: np.ndarray) -> Outputs:
    """The trees take the outputs in turn, and are added to `base`."""
    total = graph.op(
        "Add", _sum(graph, X, trees, [*np.arange(len(trees)) % base.size]), base.ravel()
    )
    if is_classifier(model):
        return from_log_odds(graph, total, model.classes_)
    is_logarithm = getattr(model, "loss", getattr(model, "objective", None)) in ("poisson", "gamma")
    return {"predict": graph.vector(graph.op("Exp", total) if is_logarithm else total)}


def _gradient_boosting(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.init not in (None, "zero") or model.loss == "exponential":
        raise NoConverterError("it has its own init or the exponential loss")
    trees = [
        _plain(member, model.learning_rate * member.tree_.value.ravel())
        for member in model.estimators_.flat
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return _boosted(graph, model, _rounded(graph, data), trees, base)


def _histogram_boosting(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.is_categorical_ is not None:
        raise NoConverterError("it splits on categories")
    fields = "left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "value"
    trees = [
        Tree(tree.nodes["is_leaf"] > 0, *(tree.nodes[name] for name in fields))
        for turn in model._predictors
        for tree in turn
    ]
    return _boosted(graph, model, graph.matrix(data), trees, model._baseline_prediction)


def lightgbm(graph: Graph, model: Any, data: Data) -> Outputs:
    dump = model.booster_.dump_model()
    trees = [_from_lightgbm(tree["tree_structure"]) for tree in dump["tree_info"]]
    return _boosted(
        graph, model, graph.matrix(data), trees, np.zeros(dump["num_tree_per_iteration"])
    )


def _from_lightgbm(root: dict[str, Any]) -> Tree:
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_value" in node:
            rows.append((True, 0, 0, 0, 0.0, False, node["leaf_value"]))
            continue
        if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
            raise NoConverterError("it splits on categories, or takes zero as missing")
        # Where it has never seen a gap, it reads one as zero.
        gap_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        split = node["split_feature"], node["threshold"], gap_left
        rows.append((False, len(nodes), len(nodes) + 1, *split, 0.0))
        nodes += node["left_child"], node["right_child"]
    return Tree(*map(np.array, zip(*rows, strict=True)))


CONVERTERS: dict[str, Converter] = {
    "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor": _forest,
    "RandomForestClassifier RandomForestRegressor": _forest,
    "ExtraTreesClassifier ExtraTreesRegressor": _forest,
    "GradientBoostingClassifier GradientBoostingRegressor": _gradient_boosting,
    "HistGradientBoostingClassifier HistGradientBoostingRegressor": _histogram_boosting,
}
