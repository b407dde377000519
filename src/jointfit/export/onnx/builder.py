"""ONNX nodes for the graph's operations. A node becomes a matrix of doubles, a row for each row."""

from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from jointfit.graph.operations import ELEMENTWISE, Node, Tree

BOOL, DOUBLE, FLOAT = TensorProto.BOOL, TensorProto.DOUBLE, TensorProto.FLOAT
INT64 = TensorProto.INT64
ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 3, "com.microsoft": 1}
HOUR, DAY = 3600, 86_400

Writer = Callable[["Builder", Node], str]
WRITERS: dict[str, Writer] = {}


def writes(*ops: str) -> Callable[[Writer], Writer]:
    def register(function: Writer) -> Writer:
        WRITERS.update(dict.fromkeys(ops, function))
        return function

    return register


class Builder:
    """ONNX nodes and constants. Indexed by a node of the graph, it gives that node's tensor."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.columns: list[str] = []
        """The tensor of each input column, of shape (rows, 1), where they come one by one."""
        self.numbers = ""
        self.shared: dict[Any, Any] = {}
        self._numbers = count()

    def __getitem__(self, node: Node) -> str:
        if node not in self.shared:
            self.shared[node] = WRITERS[node.op](self, node)
        return self.shared[node]

    def name(self, stem: str) -> str:
        return f"jointfit/{stem}_{next(self._numbers)}"

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node. An input is a tensor's name, a node of the graph, or a constant's value."""
        names = [self._tensor(item) for item in inputs]
        output = self.name(kind)
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def _tensor(self, item: Any) -> str:
        if isinstance(item, str | Node):
            return item if isinstance(item, str) else self[item]
        array = np.asarray(item)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(array, name := self.name("constant")))
        return name

    def real(self, values: Any) -> str:
        """Add doubles. Those that single precision holds exactly stay small in the file."""
        doubles = np.asarray(values, float)
        with np.errstate(all="ignore"):
            singles = doubles.astype(np.float32)
        if doubles.size > 1 and np.array_equal(singles, doubles):
            return self.cast(singles, DOUBLE)
        return self._tensor(doubles)

    def cast(self, tensor: Any, kind: int) -> str:
        return self.op("Cast", tensor, to=kind)

    def smallest(self, tensor: Any, k: Any) -> str:
        """Return the columns of each row's `k` smallest values, in order."""
        self.op("TopK", tensor, k, largest=0)
        self.nodes[-1].output.append(columns := self.name("columns"))
        return columns

    def repeated(self, row: Any, matrix: Any) -> str:
        """Return `row` once for each row of `matrix`."""
        return self.op(
            "Expand", row, self.op("Concat", self.op("Shape", matrix, end=1), [1], axis=0)
        )


FUNCTIONS = {"greater_equal": "GreaterOrEqual", "is_nan": "IsNaN", "is_inf": "IsInf"}


@writes(*ELEMENTWISE)
def _elementwise(build: Builder, node: Node) -> str:
    x, *others = node.inputs
    match node.op:
        case "to_single":
            return build.cast(build.cast(x, FLOAT), DOUBLE)
        case "square":
            return build.op("Mul", x, x)
        case "log_count":
            return build.op(
                "Add", build.op("Log", build.op("Max", x, 1.0)), build.op("Min", x, 1.0)
            )
        case "where":
            return build.op("Where", build.cast(x, BOOL), *others)
        case "not_finite":
            return build.cast(build.op("IsNaN", build.op("Sub", x, x)), DOUBLE)
    result = build.op(FUNCTIONS.get(node.op, node.op.capitalize()), x, *others)
    is_test = node.op in ("greater", "equal", *FUNCTIONS)
    return build.cast(result, DOUBLE) if is_test else result


@writes("numbers")
def _numbers(build: Builder, node: Node) -> str:
    return build.numbers


@writes("constant", "literal")
def _constant(build: Builder, node: Node) -> str:
    return build.real(np.ravel(node["value"]))


@writes("repeated")
def _repeated(build: Builder, node: Node) -> str:
    return build.repeated(*node.inputs)


@writes("guard")
def _guard(build: Builder, node: Node) -> str:
    return build[node.inputs[0]]


@writes("integers")
def _integers(build: Builder, node: Node) -> str:
    return build[node.inputs[1]]


@writes("take")
def _take(build: Builder, node: Node) -> str:
    return build.op("Gather", *node.inputs, node["columns"], axis=1)


@writes("concat")
def _concat(build: Builder, node: Node) -> str:
    return build.op("Concat", *node.inputs, axis=1)


@writes("reduce")
def _reduce(build: Builder, node: Node) -> str:
    kind = {"sum": "ReduceSum", "max": "ReduceMax", "logsumexp": "ReduceLogSumExp"}[node["kind"]]
    (x,), groups = node.inputs, node["groups"]
    if node.width == 1:
        return build.op(kind, x, [1])
    # Each group gathers its columns, and is filled up from one more column that has no effect.
    members = np.full((node.width, np.bincount(groups).max()), x.width)
    for group in range(node.width):
        members[group, : np.sum(groups == group)] = np.flatnonzero(groups == group)
    padded = build.op("Pad", x, [0, 0, 0, 1], 0.0 if node["kind"] == "sum" else -np.inf)
    return build.op(kind, build.op("Gather", padded, members, axis=1), [2], keepdims=0)


@writes("argmax")
def _argmax(build: Builder, node: Node) -> str:
    return build.cast(build.op("ArgMax", *node.inputs, axis=1), DOUBLE)


@writes("softmax")
def _softmax(build: Builder, node: Node) -> str:
    return build.op("Softmax", *node.inputs, axis=1)


@writes("product")
def _product(build: Builder, node: Node) -> str:
    (x,), weight, groups = node.inputs, np.asarray(node["weight"]), node["groups"]
    if not groups.any():
        return build.op("MatMul", x, build.real(weight))
    parts = [
        build.op("MatMul", build.op("Slice", x, [start], [end], [1]), build.real(weight[start:end]))
        for start, end in pairwise(np.searchsorted(groups, np.arange(groups.max() + 2)))
    ]
    return build.op("Concat", *parts, axis=1)


@writes("distances")
def _distances(build: Builder, node: Node) -> str:
    (x,), points = node.inputs, np.asarray(node["points"], float)
    cross = build.op("MatMul", x, build.real(-2 * points.T))
    norms = build.op("ReduceSumSquare", x, [1])
    return build.op("Add", build.op("Add", cross, np.square(points).sum(axis=1)), norms)


@writes("neighbors")
def _neighbors(build: Builder, node: Node) -> str:
    (x, distances), model = node.inputs, node["estimator"]
    nearest = build.smallest(distances, [model.n_neighbors])
    values = build.op("Gather", build.real(node["values"]), nearest)
    if model.weights != "distance":
        return build.op("ReduceMean", values, [1], keepdims=0)
    # From differences, so that a training row is at a distance of exactly zero, and alone counts.
    points = build.op("Gather", build.real(node["points"]), nearest)
    lengths = build.op("ReduceL2", build.op("Sub", points, build.op("Unsqueeze", x, [1])), [2])
    is_hit = build.op("Equal", build.op("ReduceMin", lengths, [1]), 0.0)
    hits = build.cast(build.op("Equal", lengths, 0.0), DOUBLE)
    weights = build.op("Where", is_hit, hits, build.op("Div", 1.0, lengths))
    weights = build.op("Div", weights, build.op("ReduceSum", weights, [1]))
    return build.op("ReduceSum", build.op("Mul", values, weights), [1], keepdims=0)


@writes("leaves")
def _leaves(build: Builder, node: Node) -> str:
    """The operator numbers splits and leaves apart, and a lone leaf needs a split to lead to it.

    ONNX Runtime 1.24 misplaces later trees if both sides of that split are one leaf, so it has two.
    """
    roots, trees = [], []
    sides: list[tuple[int, ...]] = []
    owners: list[int] = []
    numbers = [-1]
    for owner, tree in enumerate(node["trees"]):
        n_splits = len(tree.column)
        trees.append(tree := tree if n_splits else Tree(*np.zeros((4, 1), int)))
        roots.append(len(sides))
        sides += _children(tree.left_splits.tolist(), len(sides), len(owners))
        owners += [owner] * (len(tree.column) + 1)
        numbers += [*(numbers[-1] + 1 + np.arange(len(tree.column) + 1).clip(0, n_splits))]
    splits = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    left, left_is_leaf, right, right_is_leaf = map(list, zip(*sides, strict=True))
    return build.op(
        "TreeEnsemble",
        *node.inputs,
        domain=ML,
        n_targets=node.width,
        tree_roots=roots,
        nodes_modes=numpy_helper.from_array(np.zeros(len(sides), np.uint8)),
        nodes_featureids=splits.column.tolist(),
        nodes_splits=numpy_helper.from_array(splits.threshold.astype(float)),
        nodes_missing_value_tracks_true=splits.gap_left.astype(int).tolist(),
        nodes_truenodeids=left,
        nodes_trueleafs=left_is_leaf,
        nodes_falsenodeids=right,
        nodes_falseleafs=right_is_leaf,
        leaf_targetids=owners,
        leaf_weights=numpy_helper.from_array(np.array(numbers[1:], float)),
    )


def _children(left_splits: list[int], first_split: int, first_leaf: int) -> list[tuple[int, ...]]:
    """Return each split's left child, whether that is a leaf, and the same for the right."""
    sides: list[tuple[int, ...]] = []
    pending = [(len(left_splits), first_leaf)]
    for split, left in enumerate(left_splits, first_split):
        size, leaf = pending.pop()
        right = size - left - 1
        to_right = (split + 1 + left, 0) if right else (leaf + left + 1, 1)
        sides.append((*((split + 1, 0) if left else (leaf, 1)), *to_right))
        pending += [part for part in ((right, leaf + left + 1), (left, leaf)) if part[0]]
    return sides


@writes("sum_of_rows")
def _sum_of_rows(build: Builder, node: Node) -> str:
    rows = build.op("Gather", build.real(node["table"]), build.cast(node.inputs[0], INT64))
    shape = [0, node.inputs[0].width // node["turns"], node.width]
    return build.op("ReduceSum", build.op("Reshape", rows, shape), [1], keepdims=0)


@writes("one_hot")
def _one_hot(build: Builder, node: Node) -> str:
    return build.cast(build.op("Equal", *node.inputs, build.real(np.arange(node.width))), DOUBLE)


@writes("dates")
def _dates(build: Builder, node: Node) -> str:
    return build.columns[node["position"]]


@writes("calendar")
def _calendar(build: Builder, node: Node) -> str:
    seconds = build.cast(node.inputs[0], DOUBLE)

    def whole(tensor: str, unit: float, shift: float = 0.0) -> str:
        return build.op("Floor", build.op("Div", build.op("Add", tensor, shift), float(unit)))

    def rest(tensor: str, unit: float) -> str:
        return build.op("Sub", tensor, build.op("Mul", whole(tensor, unit), float(unit)))

    days = whole(seconds, DAY)
    # Years begin in March, so that leap days come last. 400 years have 146,097 days.
    of_century = whole(rest(build.op("Add", build.op("Mul", days, 4.0), 2_877_875.0), 146_097), 4)
    of_year = whole(rest(build.op("Add", build.op("Mul", of_century, 4.0), 3.0), 1461), 4)
    from_march = whole(build.op("Mul", of_year, 5.0), 153, 2.0)
    is_gap = build.op("Equal", *node.inputs, np.iinfo(np.int64).min)
    parts = {
        "trend": build.op("Sub", build.op("Div", seconds, float(DAY)), float(node["origin"])),
        "month": build.op("Add", rest(build.op("Add", from_march, 2.0), 12), 1.0),
        "weekday": rest(build.op("Add", days, 3.0), 7),
        "hour": rest(whole(seconds, HOUR), 24),
    }
    joined = build.op("Concat", *(parts[part] for part in node["parts"]), axis=1)
    return build.op("Where", is_gap, np.nan, joined)
