"""A span's units as flat arrays and a table of layers, which is all that the kernels know."""

from typing import NamedTuple

import numpy as np

# What a layer computes from the outputs of the one before.
AFFINE, SHARES, CLASS_TOTALS = range(3)
ACTIVATIONS = None, "relu", "tanh", "sigmoid"
RELU, TANH, SIGMOID = 1, 2, 3
# The columns of the table of layers. The last four are offsets: twice into the parameters, where
# -1 is none, then into the origins, and into a row's activations.
KIND, ACTIVATION, N_INPUTS, N_OUTPUTS, MATRIX, VECTOR, ORIGIN, OUTPUTS = range(8)


class KernelLayer(NamedTuple):
    """One pass of a unit. `matrix` and `vector` name its parameters.

    `AFFINE` is ``(x - origin) @ matrix + vector``. `SHARES` is ``softmax(-gamma * ||x - row||^2)``
    over the rows of `matrix`, with ``vector = log(gamma)``. `CLASS_TOTALS` is the same with the
    shares of each of the `classes` added up, and ends a net under the softmax loss.
    """

    kind: int
    matrix: str
    vector: str | None = None
    origin: np.ndarray | None = None
    classes: np.ndarray | None = None


class FlatNet(NamedTuple):
    """The layers, and their loss as `losses.compiled` describes it."""

    layers: np.ndarray
    origins: np.ndarray
    classes: np.ndarray
    loss: int
    constants: np.ndarray


class FlatRows(NamedTuple):
    """Rows in CSR form or, if `indptr` is empty, dense and flat in `values`."""

    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    targets: np.ndarray
    share: np.ndarray
    """Each row's weight in the loss of a minibatch."""
    noise: np.ndarray
    """Draws to add to dense rows, or to multiply sparse ones by. It may be empty."""


class State(NamedTuple):
    """Vectors with an entry for each parameter."""

    theta: np.ndarray
    rounded: np.ndarray
    """What the passes see."""
    average: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    scales: np.ndarray
    ridge: np.ndarray
    step: np.ndarray
    """Between the levels of a parameter's grid."""
    top: np.ndarray
    """The grid's highest level in steps, or zero for a parameter that is not rounded."""
    group: np.ndarray
    """Parameters of one group share their step. -1 is none."""


class Steps(NamedTuple):
    """Vectors with an entry for each step of one call."""

    rate: np.ndarray
    damping: np.ndarray
    refits: np.ndarray
    """Whether the grids are refitted after it."""


class Scratch(NamedTuple):
    """A minibatch is cut into shards, each with its own activations and gradient."""

    batch: np.ndarray
    """Of shape (shards, 2, rows): the rows' positions, and their offsets into the noise."""
    activations: np.ndarray
    gradients: np.ndarray
    order: np.ndarray
    draws: np.ndarray
    """The state of the generator, and the place in `order`."""
    counters: np.ndarray
