"""A span's units as flat arrays and a table of layers, which is all that the kernels know."""

from typing import Any, NamedTuple

import numpy as np

# What a layer computes from the outputs of the one before.
AFFINE, SHARES, CLASS_TOTALS, FILTERS, UNFOLD, POOL = range(6)
ACTIVATIONS = None, "relu", "tanh", "sigmoid"
RELU, TANH, SIGMOID = 1, 2, 3
# The columns of the table of layers. Then come four offsets: twice into the parameters, where
# -1 is none, then into the origins, and into a row's activations. The last counts the windows of a
# row that the layer has outputs for.
KIND, ACTIVATION, N_INPUTS, N_OUTPUTS, MATRIX, VECTOR, ORIGIN, OUTPUTS, N_WINDOWS = range(9)


class KernelLayer(NamedTuple):
    """One pass of a unit. `matrix` and `vector` name its parameters.

    `AFFINE` is ``(x - origin) @ matrix + vector``. `SHARES` is ``softmax(-gamma * ||x - row||^2)``
    over the rows of `matrix`, with ``vector = log(gamma)``. `CLASS_TOTALS` is the same with the
    shares of each of the `classes` added up, and ends a net under the softmax loss.
    `FILTERS` is the filter bank `function`. The layers between `UNFOLD` and `POOL` are applied to
    the windows of the pooling `function`. `noise` is on their inputs.
    """

    kind: int
    matrix: str | None = None
    vector: str | None = None
    origin: np.ndarray | None = None
    classes: np.ndarray | None = None
    activation: str | None = None
    function: Any = None
    noise: np.ndarray | float | None = None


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


class FlatFilters(NamedTuple):
    """The numbers of a `maps.filters.Framing`, and its bank's floor."""

    n_channels: int
    n_filters: int
    n_frames: int
    skipped: int
    frame: int
    length: int
    stride: int
    n_positions: int
    n_copies: int
    n_taps: int
    floor: np.float32


class FlatPooling(NamedTuple):
    """Entry j of window p is ``(x[starts[p] + offsets[j]] - mean[j]) * slope[j]``, with noise."""

    starts: np.ndarray
    offsets: np.ndarray
    mean: np.ndarray
    slope: np.ndarray
    noise: np.ndarray
    lengths: np.ndarray
    """For each row, how many of its values are no padding."""
    counts: np.ndarray
    """For each row, the line of `regions` that goes with its length."""
    regions: np.ndarray
    """Each window's region, or -1 in the padding."""
    n_means: int
    """So many units are pooled by their mean, and the others by their maximum."""
    has_root: bool
    n_channels: int
    levelling: np.float32
    """As in `maps.pooling.Pooling`. It is zero unless the windows are of the rows themselves."""


class FlatWindows(NamedTuple):
    """Rows that are sequences or images, and the layers that read them as such."""

    samples: np.ndarray
    """The rows, if they are int16. Otherwise it is empty, and `FlatRows` has them."""
    extents: np.ndarray
    """Each row's samples or lines, without its padding."""
    n_columns: int
    mean: np.ndarray
    slope: np.ndarray
    levels: np.ndarray
    jitter: tuple
    bank: FlatFilters
    pooling: FlatPooling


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
