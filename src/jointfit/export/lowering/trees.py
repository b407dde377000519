"""Trees, forests and boosting. Each finds leaves, and adds up their rows of a table."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from jointfit.export.lowering.predictors import classified, from_chances, labelled
from jointfit.export.lowering.registry import (
    Data,
    Outputs,
    UnsupportedError,
    checked,
    lowers,
    matrix,
)
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node, Tree

# LightGBM's objectives whose prediction is the sum of the trees, and its exponential.
PLAIN_OBJECTIVES = "regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"
LOG_OBJECTIVES = "poisson", "gamma", "tweedie"


class Linked(NamedTuple):
    """A tree as the libraries hold it: arrays over all nodes, the root first."""

    is_leaf: np.ndarray
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    gap_left: np.ndarray
    value: np.ndarray


def in_order(linked: Linked) -> tuple[Tree, np.ndarray]:
    """Return the splits in the graph's order, and the values of the leaves from left to right."""
    is_leaf, left, right = (array.tolist() for array in linked[:3])
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        if not is_leaf[node]:
            pending += right[node], left[node]
    nodes, rank = np.array(order), np.zeros(len(is_leaf), np.int64)
    rank[nodes] = np.arange(len(nodes))
    splits = nodes[~linked.is_leaf[nodes]]
    # A subtree with n splits has 2n + 1 nodes.
    left_splits = (rank[linked.right[splits]] - rank[splits] - 2) // 2
    column, gap_left = linked.column[splits].astype(np.int64), linked.gap_left[splits] > 0
    tree = Tree(left_splits, column, linked.threshold[splits].astype(float), gap_left)
    return tree, linked.value[nodes[linked.is_leaf[nodes]]]


def _sum(x: Node, members: list[Linked], turns: int = 1) -> Node:
    trees, values = zip(*map(in_order, members), strict=True)
    return graph.sum_of_rows(np.concatenate(values), graph.leaves(x, trees), turns)


def linked_of(model: Any, rate: float = 1.0) -> Linked:
    if getattr(model, "is_categorical_", None) is not None:
        raise UnsupportedError("it splits on categories")
    tree = model.tree_
    sides, split = (tree.children_left, tree.children_right), (tree.feature, tree.threshold)
    return Linked(sides[0] < 0, *sides, *split, tree.missing_go_to_left, rate * tree.value)


def _rounded(model: Any, data: Data) -> Node:
    """scikit-learn's plain trees see their input in single precision, and sparse without gaps."""
    x = checked(model, data)
    return graph.apply("to_single", graph.finite(x) if x.compressed else x)


@lowers("sklearn", "DecisionTreeClassifier DecisionTreeRegressor")
@lowers("sklearn", "ExtraTreeClassifier ExtraTreeRegressor")
@lowers("sklearn", "RandomForestClassifier RandomForestRegressor")
@lowers("sklearn", "ExtraTreesClassifier ExtraTreesRegressor")
def _forest(model: Any, data: Data) -> Outputs:
    if is_classifier(model) and model.n_outputs_ > 1:
        raise UnsupportedError("it has several targets")
    members = [linked_of(member) for member in getattr(model, "estimators_", [model])]
    mean = _sum(_rounded(model, data), members) / len(members)
    return from_chances(mean) if is_classifier(model) else {"predict": mean}


def _boosted(model: Any, x: Node, trees: list[Linked], base: np.ndarray) -> Outputs:
    """The trees take the outputs in turn, and are added to `base`."""
    total = _sum(x, trees, base.size) + base
    if is_classifier(model):
        return classified(total)
    loss = model.loss
    return {
        "predict": graph.apply("exp", total) if loss in ("poisson", "gamma", "tweedie") else total
    }


@lowers("sklearn", "GradientBoostingClassifier GradientBoostingRegressor")
def _gradient_boosting(model: Any, data: Data) -> Outputs:
    if model.init not in (None, "zero") or model.loss == "exponential":
        raise UnsupportedError("it has its own init or the exponential loss")
    trees = [linked_of(member, model.learning_rate) for member in model.estimators_.flat]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return _boosted(model, _rounded(model, data), trees, base)


@lowers("sklearn", "HistGradientBoostingClassifier HistGradientBoostingRegressor")
def _histogram_boosting(model: Any, data: Data) -> Outputs:
    if model.is_categorical_ is not None:
        raise UnsupportedError("it splits on categories")
    fields = "left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "value"
    trees = [
        Linked(tree.nodes["is_leaf"] > 0, *(tree.nodes[name] for name in fields))
        for turn in model._predictors
        for tree in turn
    ]
    return _boosted(model, matrix(data), trees, model._baseline_prediction)


@lowers("lightgbm", "LGBMClassifier LGBMRegressor")
def _lightgbm(model: Any, data: Data) -> Outputs:
    dump = model.booster_.dump_model()
    trees = [_from_lightgbm(tree["tree_structure"]) for tree in dump["tree_info"]]
    total = _sum(matrix(data), trees, dump["num_tree_per_iteration"])
    if dump["average_output"]:
        total = total / (len(trees) // dump["num_tree_per_iteration"])
    # The booster has the objective under its one name, whichever alias set it.
    objective, *options = dump.get("objective", "custom").split()
    if (
        is_classifier(model)
        and objective in ("binary", "multiclass")
        and not dump["average_output"]
    ):
        slope = dict(option.split(":") for option in options).get("sigmoid", 1)
        return classified(total * np.float64(slope)) | {"decision_function": total}
    if is_classifier(model) or objective not in (*PLAIN_OBJECTIVES, *LOG_OBJECTIVES):
        raise UnsupportedError(f"it has the objective {objective} or averages its trees")
    if objective in LOG_OBJECTIVES:
        return {"predict": graph.apply("exp", total)}
    return {"predict": total * graph.apply("abs", total) if "sqrt" in options else total}


def _from_lightgbm(root: dict[str, Any]) -> Linked:
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_coeff" in node:
            raise UnsupportedError("its leaves are linear models")
        if "leaf_value" in node:
            rows.append((True, 0, 0, 0, 0.0, False, node["leaf_value"]))
            continue
        if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
            raise UnsupportedError("it splits on categories, or takes zero as missing")
        # Where it has never seen a gap, it reads one as zero.
        gap_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        split = node["split_feature"], node["threshold"], gap_left
        rows.append((False, len(nodes), len(nodes) + 1, *split, 0.0))
        nodes += node["left_child"], node["right_child"]
    return Linked(*map(np.array, zip(*rows, strict=True)))


@lowers("jointfit", "TreesClassifier TreesRegressor")
def _own_trees(model: Any, data: Data) -> Outputs:
    forest, x = model.forest_, graph.apply("to_single", checked(model, data))
    if forest.axes is not None:
        x = graph.apply("to_single", graph.product(x, 1.0 * forest.axes))
    leaves = graph.leaves(x * forest.resolution, forest.trees, is_coded=forest.resolution > 1)
    scores = graph.sum_of_rows(forest.values, leaves) * forest.unit + forest.bias
    if not is_classifier(model):
        return {"predict": graph.apply("exp", scores) if model._log_link else scores}
    return classified(scores) if model._flat else labelled(scores)
