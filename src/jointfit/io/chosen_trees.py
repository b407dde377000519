"""Trees that the first release chose, and stored in scikit-learn's private layout.

Where a later scikit-learn cannot rebuild them, their arrays are read as jointfit's own trees.
"""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import numpy as np
from sklearn.base import is_classifier

from jointfit.export.lowering.trees import Linked, in_order
from jointfit.io import foreign
from jointfit.maps import Forest
from jointfit.nested.own_losses import own_loss
from jointfit.solvers.trees.boosting import TreeSettings
from jointfit.stages.trees import TreesClassifier, TreesRegressor

KINDS = "DecisionTree", "HistGradientBoosting"
NEEDED = "_predictors", "_baseline_prediction"
# The logarithm of a share of zero. Its exponential is zero again.
NEVER = -1000.0


def with_own_trees(packed: bytes, trusted: list[str], model: Any) -> list[Any]:
    """Load the foreign objects of the JSON `model`, or none unless jointfit chose a tree."""
    source, buffer = ZipFile(BytesIO(packed)), BytesIO()
    schema = json.loads(source.read("schema.json"))
    chosen = [at for at in _chosen(model) if schema["content"][at]["__class__"].startswith(KINDS)]
    if not chosen:
        return []
    for at in chosen:
        state = schema["content"][at]["content"]
        pairs = zip(state["content"].items(), state["key_types"]["content"], strict=True)
        kept = [
            (name, one, kind) for (name, one), kind in pairs if name[0] != "_" or name in NEEDED
        ]
        state["content"] = {name: _as_dicts(one) for name, one, _ in kept}
        state["key_types"]["content"] = [kind for *_, kind in kept]
    with ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, json.dumps(schema) if name == "schema.json" else source.read(name)
            )
    objects = foreign.loads(buffer.getvalue(), trusted)
    return [_own(one) if at in chosen else one for at, one in enumerate(objects)]


def _chosen(node: Any) -> Iterator[int]:
    """Yield the places of the foreign last steps of models that were given no steps."""
    if isinstance(node, dict) and node.get("parameters", {}).get("steps", ...) is None:
        for step in node["fields"].get("steps", {}).get("items", [])[-1:]:
            if (last := step["fields"]["estimator"])["type"] == "foreign":
                yield last["index"]
    for part in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _chosen(part)


def _as_dicts(node: dict[str, Any]) -> dict[str, Any]:
    """Return skops's description of a value, with each tree's state in place of the tree."""
    if node["__class__"] == "list":
        return node | {"content": [*map(_as_dicts, node["content"])]}
    return node["content"] if node["__class__"] in ("Tree", "TreePredictor") else node


def _own(old: Any) -> Any:
    trees, bias = _boosted(old) if hasattr(old, "_predictors") else _single(old)
    splits, values = zip(*map(in_order, trees), strict=True)
    left_splits, column, threshold, _ = map(np.concatenate, zip(*splits, strict=True))
    sizes, unit = np.array([len(one.column) for one in splits]), np.ones(len(bias))
    rate = getattr(old, "learning_rate", 1.0)
    settings = TreeSettings(
        getattr(old, "max_iter", 1), old.max_leaf_nodes, rate, old.min_samples_leaf
    )
    new: Any = (
        TreesClassifier(settings)
        if is_classifier(old)
        else TreesRegressor(settings, own_loss(old).loss)
    )
    new.forest_ = Forest(sizes, left_splits, column, threshold, np.concatenate(values), unit, bias)
    new.n_features_in_, new._flat = old.n_features_in_, is_classifier(old) or len(bias) == 1
    new.leaf_rows_ = None
    if hasattr(old, "tree_"):
        counts = old.tree_["nodes"]["n_node_samples"]
        new.leaf_rows_ = in_order(trees[0]._replace(value=counts))[1]
    new.__dict__.update(
        {k: v for k, v in vars(old).items() if k in ("classes_", "feature_names_in_")}
    )
    return new


def _single(old: Any) -> tuple[list[Linked], np.ndarray]:
    nodes, values = old.tree_["nodes"], old.tree_["values"]
    values = values.reshape(len(values), -1)
    if is_classifier(old):
        values = np.log(values, where=values > 0, out=np.full_like(values, NEVER))
        values = np.diff(values) if values.shape[1] == 2 else values
    left, right, threshold = nodes["left_child"], nodes["right_child"], nodes["threshold"]
    tree = _checked(Linked(left < 0, left, right, nodes["feature"], threshold, 0 * left, values))
    return [tree], np.zeros(values.shape[1])


def _boosted(old: Any) -> tuple[list[Linked], np.ndarray]:
    bias, trees = np.ravel(old._baseline_prediction), []
    for turn in old._predictors:
        for output, tree in zip(np.eye(len(bias)), turn, strict=True):
            nodes = tree["nodes"]
            is_leaf, values = nodes["is_leaf"] > 0, np.outer(nodes["value"], output)
            # A threshold may equal a training value, so it is rounded as the values will be.
            threshold = nodes["num_threshold"].astype(np.float32).astype(float)
            links = nodes["left"], nodes["right"], nodes["feature_idx"]
            trees.append(_checked(Linked(is_leaf, *links, threshold, is_leaf, values)))
    return trees, bias


def _checked(tree: Linked) -> Linked:
    children = np.concatenate([tree.left, tree.right])[np.tile(~tree.is_leaf, 2)]
    if sorted(children.tolist()) != [*range(1, len(tree.is_leaf))]:
        raise ValueError("a tree's nodes do not form a tree")
    return tree
