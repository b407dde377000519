"""Building an ONNX graph. Between steps, rows are a matrix of doubles or a frame of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

DOUBLE, FLOAT, INT64 = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.INT64
ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 3, "com.microsoft": 1}


class Column(NamedTuple):
    """A tensor of shape (rows, 1), of doubles or strings."""

    tensor: str
    is_text: bool


Frame: TypeAlias = dict[str, Column]
Data: TypeAlias = str | Frame
# The tensors that stand for an estimator's methods, by the methods' names.
Outputs: TypeAlias = dict[str, Data]
Converter: TypeAlias = Callable[["Graph", Any, Any], Outputs]


class NoConverterError(Exception):
    """A converter does not cover the settings of the estimator that it was given."""


@dataclass
class Graph:
    """Nodes and constants. `convert` adds those of a fitted estimator, applied to some data."""

    dispatch: Converter
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    _numbers: count = field(default_factory=count)

    def convert(self, estimator: Any, data: Data) -> Outputs:
        return self.dispatch(self, estimator, data)

    def name(self, stem: str) -> str:
        return f"jointfit/{stem}_{next(self._numbers)}"

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node. An input is a tensor's name, or the value of a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = self.name(kind)
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Any) -> str:
        """Add a constant. Single-precision arrays stay small in the file, and load as doubles."""
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind == "U" else array
        name = self.name("constant")
        self.constants.append(numpy_helper.from_array(array, name))
        return self.op("Cast", name, to=DOUBLE) if array.dtype == np.float32 else name

    def matrix(self, data: Data) -> str:
        if isinstance(data, str):
            return data
        if texts := [name for name, column in data.items() if column.is_text]:
            raise NoConverterError(f"it reads the strings of column {texts[0]!r}")
        return self.joined([column.tensor for column in data.values()])

    def frame(self, data: Data, width: int) -> Frame:
        if not isinstance(data, str):
            return data
        return {str(at): Column(self.select(data, [at]), False) for at in range(width)}

    def select(self, matrix: str, columns: Any) -> str:
        return self.op("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def joined(self, matrices: Sequence[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.op("Concat", *matrices, axis=1)

    def affine(self, matrix: str, weight: Any, bias: Any = 0.0) -> str:
        product = self.op("MatMul", matrix, weight)
        return self.op("Add", product, np.asarray(bias, float)) if np.any(bias) else product

    def repeated(self, row: np.ndarray, matrix: str) -> str:
        """Return `row` once for each row of `matrix`."""
        shape = self.op("Concat", self.op("Shape", matrix, end=1), [1], axis=0)
        return self.op("Expand", row[None, :], shape)

    def column(self, vector: str) -> str:
        return self.op("Reshape", vector, [0, -1])

    def vector(self, column: str) -> str:
        return self.op("Reshape", column, [-1])

    def indicator(self, condition: str) -> str:
        return self.op("Cast", condition, to=DOUBLE)

    def best(self, scores: str, classes: np.ndarray) -> str:
        """Return the class with the highest score in each row."""
        labels = np.array(classes.tolist()) if classes.dtype == object else classes
        return self.op("Gather", labels, self.op("ArgMax", scores, axis=1, keepdims=0))

    def squared_distances(self, matrix: str, points: np.ndarray) -> str:
        norms = self.op("ReduceSumSquare", matrix, [1])
        constant = np.square(points, dtype=float).sum(axis=1)
        return self.op("Add", self.affine(matrix, -2 * points.T, constant), norms)

    def normalized(self, matrix: str, norm: str | None) -> str:
        if norm is None:
            return matrix
        reduction = {"l1": "ReduceSum", "l2": "ReduceL2", "max": "ReduceMax"}[norm]
        length = self.op(reduction, self.op("Abs", matrix), [1])
        is_empty = self.op("Less", length, 10 * np.finfo(float).eps)
        return self.op("Div", matrix, self.op("Add", length, self.indicator(is_empty)))
