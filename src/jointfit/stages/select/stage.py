"""The stage that chooses columns."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointfit.maps import Affine, Columns, Composed
from jointfit.rows import Array, Block, Column, Rows, cast, features_of, targets_of
from jointfit.solvers.design import make_design
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.bottleneck import Bottleneck
from jointfit.stages.fit import Context, Fit, NextStep, Reader
from jointfit.stages.linear import Linear
from jointfit.stages.select.score_tests import ScoreSearch
from jointfit.stages.select.subsets import forward_selection, linear_swaps
from jointfit.stages.select.swaps import GaussianSearch

# The most columns that one iteration tries to replace.
MOST_TRIED = 24


class Select(Bottleneck):
    """`k` of the input columns, chosen for what the steps after it make of them.

    It starts from greedy forward selection by least squares. At the front of a chain, each
    iteration then swaps columns for others that predict the targets better, by a linear model
    under the last step's loss if the next step is linear, and else by a small RBF network, which
    also sees interactions.

    Fitted alone, it chooses columns for a linear regression of `y`, which `predict` returns.

    Parameters
    ----------
    k : int
    n_components : int, default=None
        None: the outputs are the columns, unchanged and in their order. Else they are an affine
        map of the columns, with this width.

    Attributes
    ----------
    n_components_ : int
        The number of outputs.
    """

    def __init__(self, k: int, n_components: int | None = None) -> None:
        self.k = k
        self.n_components = n_components

    @property
    def _traits(self) -> Traits:
        output = "columns" if self.n_components is None else "free"
        return Traits(output, affine=True, names_inputs=True)

    def _as_last(self, width: int) -> Stage:
        return Select(self.k, width)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "k", Integral, 1)

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        self._check_count(n_features)
        if self.n_components is not None and width > self.k:
            raise ValueError(
                f"n_components={width} is more than an affine map of k={self.k} column(s) can "
                f"fill. Set it to at most {self.k}."
            )

    def _check_count(self, n_features: int) -> None:
        if self.k > n_features:
            raise ValueError(
                f"k={self.k} is more than the {n_features} feature(s) that Select receives. "
                f"Set it to at most {n_features}."
            )

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "SelectFit":
        # After another stage, whose width may change during the fit, k is only a limit.
        if surrogate is targets_of:
            self._check_count(rows.n_features)
        return SelectFit(int(self.k), self.n_components is not None, inputs, surrogate, context)

    def _decoder_of(self, fit: "SelectFit") -> Affine | None:
        return None if fit.mapped else fit.regression.model

    def _describe(self, fit: "SelectFit") -> None:
        self._columns = fit.columns

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return a mask of the chosen columns or, with `indices`, their positions."""
        check_is_fitted(self)
        chosen = self._columns.indices
        return chosen.copy() if indices else np.isin(np.arange(self.n_features_in_), chosen)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the outputs. Without `n_components`, they keep the names of their columns."""
        numbered = super().get_feature_names_out(input_features)  # which checks the argument
        if self.n_components is not None:
            return numbered
        names = self._column_names() if input_features is None else input_features
        return np.asarray(names, dtype=object)[self._columns.indices]


@dataclass(frozen=True, eq=False)
class SelectFit(Fit):
    """The chosen columns, with a ridge regression on them.

    Attributes
    ----------
    mapped : bool
        Whether the regression gives the outputs.
    curvature : float or None
        What `with_curvature` was given, once the fit is a layer of a run.
    turn : int
        The position among the columns from which the next search goes on.
    idle : int
        How many columns have been tried since the last swap.
    """

    k: int
    mapped: bool
    inputs: Column
    surrogate: Column
    context: Context
    columns: Any = None
    regression: Any = None
    curvature: float | None = None
    turn: int = 0
    idle: int = 0

    @property
    def model(self) -> Any:
        if self.columns is None or not self.mapped:
            return self.columns
        return Composed((self.columns, self.regression.model))

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        return None if self.mapped or context.random_start else self.step(rows, self.surrogate)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        if self.columns is None:
            design = make_design(rows, self.inputs)
            chosen = forward_selection(rows, design, targets, self.k)
            return self._reading(rows, Columns(chosen, len(design.mean)), targets)
        if not self.mapped:
            return self
        return replace(self, regression=self.regression.step(rows, targets, mu))

    def revised(self, rows: Rows, after: NextStep) -> Self:
        # Behind another stage, that one can put whatever is wanted into the chosen columns.
        if self.inputs is not features_of or self.k >= rows.n_features or self.idle >= self.k:
            return self
        before, tried = self.columns.indices, min(self.k, MOST_TRIED)
        if after.last is not None and not self.mapped:
            chosen = ScoreSearch(rows, after.last, self.context.seed).swap(
                np.roll(before, -self.turn), tried
            )
            idle = self.idle + tried if np.array_equal(chosen, before) else 0
        elif after.reader is Reader.LINEAR:
            chosen = linear_swaps(rows, make_design(rows, self.inputs), self.surrogate, before)
            idle = self.k
        else:
            scaled = self.mapped or after.reader is Reader.ANY
            search = GaussianSearch(rows, self.surrogate, before, self.context.seed, scaled=scaled)
            chosen = search.swap(np.roll(before, -self.turn), tried)
            idle = self.idle + tried if np.array_equal(chosen, before) else 0
        fit = replace(self, turn=(self.turn + tried) % self.k, idle=idle)
        columns = replace(self.columns, indices=chosen)
        # Within a chain, a map keeps its outputs as nearly as the new columns allow.
        keeps = self.mapped and self.curvature is not None
        return fit._reading(rows, columns, self.outputs if keeps else self.surrogate)

    def _reading(self, rows: Rows, columns: Columns, targets: Column) -> Self:
        inputs = self.inputs
        fit = Linear()._prepare(
            rows, lambda block: columns(inputs(block)), self.surrogate, self.context
        )
        regression = fit.step(rows, targets).with_curvature(self.curvature or 1.0)
        return replace(self, columns=columns, regression=regression)

    def moved(self, rows: Rows) -> Self:
        return replace(self, regression=self.regression.moved(rows)) if self.mapped else self

    def outputs(self, block: Block) -> Array:
        if self.mapped:
            return self.regression.outputs(block)
        return cast(self.columns(self.inputs(block)), block.weight)

    def cost(self) -> float:
        return self.regression.cost() if self.mapped else 0.0

    def with_curvature(self, curvature: float) -> Self:
        regression = self.regression and self.regression.with_curvature(curvature)
        return replace(self, curvature=curvature, regression=regression)
