"""What `Filters` and `Pooled` share: their rows are sequences or images."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from jointfit.rows import Array, Rows, namespace, slice_rows
from jointfit.rows.shapes import flat_rows
from jointfit.solvers.span import Gradients, Parameters, Unit, Visit
from jointfit.stages.base import Traits
from jointfit.stages.words.coder import CODES, Coder

# The channels' units and a stage's start come from this many rows and values, at most.
SAMPLE_ROWS, SAMPLE_VALUES = 2000, 2**21


class Shaped(Coder):
    """A coder whose `shape`, if it is None, is that of X or of the step before."""

    shape: Any

    @property
    def _traits(self) -> Traits:
        return CODES

    @property
    def _shape(self) -> tuple[int, ...]:
        """That of a row. Raise if it is unknown."""
        shape = self._model.shape if self.shape is None and "_model" in vars(self) else self.shape
        if shape is None:
            raise ValueError(
                f"{type(self).__name__} does not know the shape of a row. Pass X as an array of "
                "(rows, frames, channels), or set shape."
            )
        if not (are_counts(shape) and np.shape(shape) in ((2,), (3,))):
            raise ValueError(
                "shape must be (frames, channels) or (height, width, channels), with 1 for a "
                f"single channel; got {shape!r}."
            )
        return tuple(map(int, shape))

    def _shaped(self, shape: tuple[int, ...], *, overrides: bool = False) -> Self:
        is_open = self.shape is None or (overrides and self.shape != shape)
        return clone(self).set_params(shape=shape) if is_open and len(shape) > 1 else self

    def _input_rules(self) -> dict[str, Any]:
        return super()._input_rules() | {"accept_sparse": False, "dtype": "numeric"}

    def _flattened(self, X: Any) -> Any:
        return flat_rows(X, self._shape, type(self).__name__)

    def _checked(self, X: Any) -> np.ndarray:
        return validate_data(self, self._flattened(X), reset=False, **self._input_rules())

    def _some(self, rows: Rows, seed: int) -> np.ndarray:
        """Return the rows that the start comes from."""
        return rows.sample(min(SAMPLE_ROWS, SAMPLE_VALUES // prod(self._shape) + 32), seed)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def are_counts(value: Any, least: int = 1) -> bool:
    values = value if isinstance(value, tuple | list | np.ndarray) else [value]
    return all(
        isinstance(one, int | np.integer) and not isinstance(one, bool) and one >= least
        for one in values
    )


def channel_moments(X: np.ndarray, weight: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and standard deviation, or 1 for that of a constant channel."""
    frames = X.reshape(-1, count).astype(np.float64)
    present = ~np.isnan(frames[:, 0])
    frames, weight = frames[present], np.repeat(weight, X.shape[1] // count)[present]
    mean = weight @ frames / weight.sum()
    spread = np.sqrt(weight @ (frames - mean) ** 2 / weight.sum())
    return mean, np.where(np.ptp(frames, axis=0) > 0, spread, 1.0)


@dataclass(frozen=True, eq=False)
class ShapedUnit(Unit):
    """Many rows are taken piece by piece, and again in the backward pass."""

    reads_samples = True

    @abstractmethod
    def _pieces(self, n_rows: int) -> Iterator[slice]: ...

    @abstractmethod
    def _visit(self, parameters: Parameters, X: Array, random: Any) -> Visit: ...

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        xp, pieces = namespace(X), list(self._pieces(X.shape[0]))
        if len(pieces) == 1:
            return self._visit(parameters, X, random)
        seed = None if random is None else int(random.integers(2**31))

        def visit(rows: slice) -> Visit:
            # Both passes must draw the same noise.
            own = None if seed is None else np.random.default_rng([seed, rows.start])
            return self._visit(parameters, slice_rows(X, rows), own)

        def backward(grad_output: Array) -> Gradients:
            def of_piece(rows: slice) -> Gradients:
                return visit(rows).backward(slice_rows(grad_output, rows))

            totals = of_piece(pieces[0])[0]
            for rows in pieces[1:]:
                totals = {name: totals[name] + part for name, part in of_piece(rows)[0].items()}
            return totals, lambda: xp.concat([of_piece(rows)[1]() for rows in pieces])

        return Visit(xp.concat([visit(rows).output for rows in pieces]), backward, X)
