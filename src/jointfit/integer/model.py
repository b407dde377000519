"""A whole integer model, as the last step of a chain."""

from dataclasses import dataclass
from functools import partial, reduce
from math import floor
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from jointfit.integer import arrays
from jointfit.integer.cost import Usage
from jointfit.integer.functions import MOST
from jointfit.integer.inputs import Origins, Reader
from jointfit.integer.layers import Layer, Prototypes
from jointfit.integer.packing import Packed
from jointfit.integer.trees import Trees
from jointfit.integer.unknown import Guard, unclipped
from jointfit.rows import in_pieces

# Python predicts so many cells of its widest layer at a time.
BLOCK_CELLS = 2**19


class Coordinates(NamedTuple):
    """`transform` is ``unit * x + zero``, for the output x of the first branch's first layers."""

    n_layers: int
    unit: np.ndarray
    zero: np.ndarray

    def of(self, whole: Any) -> Any:
        return whole * self.unit + self.zero


@dataclass(frozen=True, eq=False)
class IntegerNet:
    """Branches of layers behind one reader. The scores are the sum of their outputs.

    Attributes
    ----------
    kind : {"classes", "labels", "numbers", "logarithms", "inputs"}
        What the scores stand for, once they are multiplied by `unit`. The first two are logits.
        The last are those of a later step in floats, and have an `offset`.
    unit : ndarray
        For numbers and logarithms, powers of two.
    """

    reader: Any
    """A `Reader`, a `TextReader` or a `SignalReader`."""
    branches: tuple[tuple[Layer, ...], ...]
    kind: str
    unit: np.ndarray
    coordinates: Coordinates
    guard: Guard | None = None
    """With `reject`, what tells whether a row is known."""
    offset: np.ndarray | None = None

    @property
    def width(self) -> int:
        return len(self.unit)

    @property
    def nearest(self) -> Any:
        """The last layer, if the label is that of the nearest prototype."""
        last = self.branches[0][-1] if self.branches[0] else None
        return last if isinstance(last, Prototypes) and last.shift is None else None

    @property
    def exponents(self) -> np.ndarray:
        return np.log2(self.unit).round().astype(np.int64)

    @property
    def takes_integers(self) -> bool:
        return bool(self.reader.takes_integers)

    def cut(self, threshold: float) -> int:
        """Return the highest score whose probability does not exceed the threshold."""
        return floor(np.clip(logit(threshold) / self.unit[0], -2 * MOST + 1, 2 * MOST - 1))

    def scores(self, ops: Any, X: Any) -> Any:
        x = self.reader.forward(ops, X)
        return reduce(add, (_through(ops, branch, x) for branch in self.branches))

    def known(self, ops: Any, X: Any) -> Any:
        assert self.guard is not None
        return self.guard.forward(ops, unclipped(self.reader).forward(ops, X), self.scores(ops, X))

    def watched(self, X: Any) -> Any:
        """Return the vectors that a guard reads."""
        if isinstance(self.reader, Reader) or not sparse.issparse(X):
            return self.run(
                unclipped(self.reader).forward, X if sparse.issparse(X) else np.asarray(X)
            )
        return self.reader.forward(arrays, sparse.csr_array(X))

    def as_inputs(self, ops: Any, scores: Any) -> Any:
        """One product of floats, so that the next step gets the same bits in Python and in C."""
        return ops.apply("to_single", (scores + self.offset) * self.unit)

    def whole_coordinates(self, ops: Any, X: Any) -> Any:
        layers = self.branches[0][: self.coordinates.n_layers]
        return _through(ops, layers, self.reader.forward(ops, X))

    def transformed(self, ops: Any, X: Any) -> Any:
        return self.coordinates.of(self.whole_coordinates(ops, X))

    def run(self, method: Any, X: Any) -> np.ndarray:
        """Return `scores` or `transformed` for a NumPy or CSR matrix, block by block."""
        counts = (_n_cells(layer) for branch in self.branches for layer in branch)
        widest = max(getattr(self.reader, "n_cells", self.reader.width), self.width, *counts)
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        with np.errstate(over="ignore"):  # a double may be too large for a float
            return in_pieces(partial(method, arrays), X, BLOCK_CELLS // widest)

    def usage(self, origins: Origins, as_integers: bool) -> Usage:
        """Return that of `predict` or, `as_integers`, of `predict_int`."""
        layers = (one.usage(not k) for branch in self.branches for k, one in enumerate(branch))
        usage = sum(layers, ending(self.kind, self.width, as_integers, self.nearest is not None))
        usage += Usage(reads=self.width * (not self.branches[0]))
        if self.guard is not None:
            usage += self.guard.usage(self.width, self.nearest is not None)
        usage += blending(self.width) if len(self.branches) > 1 else Usage()
        if self.kind in ("numbers", "logarithms") and np.ptp(self.unit):
            usage += Packed.of(self.exponents).usage(self.width).in_function()
        return self.reader.usage(origins, as_integers).before(usage)


def _n_cells(layer: Any) -> int:
    """Return about how many numbers a layer works out for a row."""
    if isinstance(layer, Trees) and layer.axes is not None:
        return int(layer.axes.shape[1])
    return len(getattr(layer, "codes", ()))


def _through(ops: Any, layers: tuple[Layer, ...], x: Any) -> Any:
    return reduce(lambda x, layer: layer.forward(ops, x), layers, x)


def ending(kind: str, width: int, as_integers: bool, is_nearest: bool = False) -> Usage:
    """Return the usage of the way from the scores to the answer."""
    if is_nearest:
        return Usage()
    if kind == "classes":
        return Usage.of("argmax", argmax=width) if width > 1 else Usage.of("cut")
    usage = Usage.of("outputs" if width > 1 else "output", output=width)
    if kind in ("labels", "inputs") or as_integers:
        return usage + Usage.of("cut") if kind == "labels" else usage
    usage += Usage.of("jf_real", jf_real=width)
    usage += Usage.of("jf_exp", jf_exp=width) if kind == "logarithms" else Usage()
    return usage.in_function()


def blending(width: int) -> Usage:
    return Usage.of("blend", blend=width)
