"""The graph's operations that integer layers use, on NumPy arrays.

A layer's `forward` is given either this module or `graph.operations`, so Python and ONNX share one
definition. Both hold whole numbers in doubles, which are exact below 2**53.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.graph.operations import Tree
from jointfit.maps import Forest

FUNCTIONS: dict[str, Any] = {
    "abs": abs,
    "equal": lambda x, y: 1.0 * (x == y),
    "floor": np.floor,
    "greater": lambda x, y: 1.0 * (x > y),
    "is_nan": lambda x: np.isnan(x).astype(float),
    "log": np.log,
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "sign": np.sign,
    "tanh": np.tanh,
    "to_single": lambda x: x.astype(np.float32).astype(float),
    "where": np.where,
}


def apply(op: str, *operands: Any) -> np.ndarray:
    return FUNCTIONS[op](*operands)


def take(x: Any, columns: Any) -> np.ndarray:
    x = x[:, columns]
    return np.asarray(x.toarray() if sparse.issparse(x) else x, float)


def concat(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.hstack(parts)


def reduce(x: np.ndarray, kind: str, groups: Any = None) -> np.ndarray:
    """`groups` are sorted, and none is empty."""
    if sparse.issparse(x):  # which is only ever summed
        return np.asarray(x.sum(axis=1), float).reshape(-1, 1)
    starts = [0] if groups is None else np.flatnonzero(np.diff(groups, prepend=-1))
    return {"sum": np.add, "max": np.maximum}[kind].reduceat(x, starts, axis=1)


def product(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return x @ weight


def sliding(
    x: np.ndarray, starts: Any, offsets: Any, code: Callable[[Any], Any], *, adds: bool = False
) -> np.ndarray:
    codes = code(np.asarray(x[:, np.add.outer(starts, offsets)], float).reshape(-1, len(offsets)))
    codes = codes.reshape(len(x), len(starts), codes.shape[1])
    return codes.sum(axis=1) if adds else codes.reshape(len(x), -1)


def places(shape: tuple[int, ...], axis: int) -> np.ndarray:
    return np.indices(shape)[axis].reshape(1, -1)


def guarded(x: np.ndarray, refused: np.ndarray) -> np.ndarray:
    if refused.any():
        raise ValueError(
            "X has a NaN that this model cannot take as padding, which is whole samples of NaN at "
            "the end of a sequence. Fill the gaps."
        )
    return x


def whole_unit_rows(x: sparse.csr_array, bits: int) -> sparse.csr_array:
    counts = np.diff(x.indptr)
    values = np.floor(np.sqrt(4**bits / np.maximum(counts, 1)))
    return sparse.csr_array((np.repeat(values, counts), x.indices, x.indptr), x.shape)


def squared_distances(x: np.ndarray, points: Any) -> np.ndarray:
    points = np.asarray(points, float)
    return x @ (-2 * points.T) + np.vecdot(points, points) + np.vecdot(x, x)[:, None]


def leaves(x: np.ndarray, trees: Sequence[Tree], *, is_coded: bool) -> Any:
    """They are found together with their sum."""
    return x, trees


def sum_of_rows(table: np.ndarray, found: Any) -> np.ndarray:
    x, trees = found
    splits, width = Tree(*map(np.concatenate, zip(*trees, strict=True))), table.shape[1]
    sizes = np.array([len(tree.column) for tree in trees])
    return Forest(sizes, *splits[:3], table, np.ones(width), np.zeros(width))(x)
