"""The affine stage."""

import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.utils.validation import check_is_fitted

from jointfit.losses import Loss
from jointfit.rows import Column, Rows
from jointfit.solvers.design import Design, Factored, make_design
from jointfit.solvers.smoothing import choose_ridge, count_distinct
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.convex import ConvexFit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.ridge import RidgeFit
from jointfit.stages.working import WorkingFit

# Columns whose variances differ by more than this may be in different units.
UNLIKE_VARIANCES = 1e4
AFFINE = Traits(
    affine=True, chain_rule=True, joins_nets=True, on_device=True, countable=True, names_inputs=True
)


class Linear(Stage):
    """An affine map, ``X @ coef_.T + intercept_``.

    Fitted alone, it minimises
    ``mean(||y - output||^2) / 2 + ridge / 2 * ||coef_||^2 + l1 * sum(abs(coef_))``.

    Parameters
    ----------
    n_components : int, default=None
        The number of outputs. None: the width of the target.
    ridge : float or "auto", default="auto"
        "auto" chooses it by generalised cross-validation. If the columns seem to be in different
        units, it may then weigh each column's ridge by its variance.
    l1 : float, default=0.0
        Makes each output read few columns. It treats columns alike, so scale them first.

    Attributes
    ----------
    coef_ : ndarray of shape (n_components, n_features)
    intercept_ : ndarray of shape (n_components,)
    ridge_ : float
        The ridge in use, averaged over the columns.
    n_components_ : int
    """

    _matrices = ("weights",)

    def __init__(
        self, n_components: int | None = None, *, ridge: float | str = "auto", l1: float = 0.0
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.l1 = l1

    @property
    def _traits(self) -> Traits:
        return AFFINE._replace(chain_rule=not self.l1, any_loss=True, joins_nets=not self.l1)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "ridge", Real, 0, also="auto")
        check_number(self, "l1", Real, 0)

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        if self.n_components is not None and width > min(n_rows, n_features):
            raise ValueError(
                f"n_components={width} is more than an affine map of {n_features} feature(s) and "
                f"{n_rows} sample(s) can fill. Set it to at most {min(n_rows, n_features)}."
            )

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> RidgeFit:
        design = make_design(rows, inputs)
        if self.ridge == "auto":
            ridge = self._choose_ridge(rows, design, inputs, surrogate)
            if context.follows_units:
                # Untrained units may predict nothing. A ridge that suits them would leave no
                # gradient to train them by, so it is at most that of a `Dense`.
                ridge = np.minimum(ridge, design.variance.sum() / rows.total_weight)
        else:
            ridge = np.full(len(design.mean), float(self.ridge))
        if self.l1:
            return SparseFit(design, ridge, self.ridge == "auto", l1=self.l1)
        return RidgeFit(design, ridge, self.ridge == "auto")

    def _under(self, fit: Fit, surrogate: Column, loss: Loss, width: int) -> Fit:
        return WorkingFit(fit, surrogate, loss) if self.l1 else ConvexFit.like(fit, loss, width)

    def _choose_ridge(
        self, rows: Rows, design: Design, inputs: Column, surrogate: Column
    ) -> np.ndarray:
        moments, count = design.moments(rows, surrogate), count_distinct(rows, inputs, surrogate)
        variance = np.where(design.variance > 0, design.variance, design.variance.max() or 1.0)
        first = min(len(variance) / count, 1.0)
        typical = np.full_like(variance, design.variance.mean() or 1.0)
        alike = choose_ridge(rows, design, moments, first * typical, count)
        if self.l1 or variance.max() < UNLIKE_VARIANCES * variance.min():
            return alike.penalty
        scaled = choose_ridge(rows, design, moments, first * variance, count)
        # Scaling also amplifies columns that are nearly empty, so it has to win clearly.
        return (scaled if scaled.error < 0.99 * alike.error else alike).penalty

    def _describe(self, fit: RidgeFit) -> None:
        self.coef_ = fit.readout.weight.T
        self.intercept_ = fit.readout.intercept + self._offset
        self.ridge_ = float(fit.ridge.mean())

    def loadings(self, feature_names: Any = None) -> list[dict[str, float]]:
        """List the columns that each output reads, with their weights, largest first.

        Parameters
        ----------
        feature_names : array-like of str, optional
            The default is the names that the columns had in `fit` (in a chain, as the steps
            before this one name them), else x0, x1, and so on.

        Returns
        -------
        list of dict
            For each output, its nonzero weights by column name.
        """
        check_is_fitted(self)
        names = list(self._column_names() if feature_names is None else feature_names)
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"Got {len(names)} feature_names for {self.n_features_in_} columns. "
                "Pass one name for each column."
            )
        return [
            {str(names[j]): float(row[j]) for j in np.argsort(-abs(row), kind="stable") if row[j]}
            for row in self.coef_
        ]


@dataclass(frozen=True, eq=False)
class SparseFit(RidgeFit):
    """The W step under an l1 penalty: a warm-started elastic net for each output."""

    l1: float = 0.0

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        moments = self.design.moments(rows, targets)
        ridge, l1 = self.ridge[0] / mu, self.l1 / mu
        if isinstance(self.design, Factored):
            X, T = self.design.equivalent_rows(moments.cross, self.ridge / mu)
            solver, weight = ElasticNet(l1, l1_ratio=1.0, fit_intercept=False), None
        else:
            index = rows.bounded(self.design.shifted.read, 0)
            X, T = rows.collect(self.design.shifted.read, index), rows.collect(targets, index)
            if sparse.issparse(X):  # the solver takes no 64-bit indices
                X = sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), X.shape)
            solver = ElasticNet(l1 + ridge, l1_ratio=l1 / (l1 + ridge))
            weight = rows.weights(index)
        solver.set_params(tol=1e-7, warm_start=True)
        if self.readout is not None:
            solver.coef_ = self.readout.weight.T.copy()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the tolerance is very tight
            solver.fit(X, T, sample_weight=weight)
        W = np.atleast_2d(solver.coef_).T.astype(np.float64)
        return replace(self, readout=self.design.affine(W, moments.mean))

    def cost(self) -> float:
        return super().cost() + self.l1 * float(abs(self.readout.weight).sum())
