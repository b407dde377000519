"""The fitted model of a lifted estimator: its attributes, and its scores of new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.gauges import Gauge, TraceNorm
from jointfit.lifted.atom_sum import AtomSum
from jointfit.lifted.composite import CompositeSearch
from jointfit.lifted.entries import Entries
from jointfit.lifted.loop import Outcome, Search
from jointfit.lifted.low_rank import LowRank, LowRankPlusSparse
from jointfit.rows import (
    Array,
    Place,
    Rows,
    as_float,
    cast,
    check_finite,
    map_rows,
    place_of,
    settled,
    stand_in,
)
from jointfit.rows.arrays import is_narrow, working_dtype

# Every dtype is kept as it is, and converted block by block.
X_CHECKS = {"accept_sparse": "csr", "dtype": "numeric"}


class LinearScorer(BaseEstimator):
    """Holds a search's solution, as factors under the trace norm and else as a matrix."""

    _embedding_name: str
    n_jobs: int | None
    sparse_alpha: float | str | None = None
    sparse_alpha_: float | None = None
    sparse_coef_: sparse.csr_array | None = None

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients, of shape (n_outputs, n_features). Each read builds them anew."""
        check_is_fitted(self)
        if hasattr(self, "components_"):
            low_rank = getattr(self, self._embedding_name) @ self.components_
            return low_rank if self.sparse_coef_ is None else low_rank + self.sparse_coef_
        return self._coef.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def _gauge(self) -> Gauge:
        return TraceNorm()

    def _gauge_key(self) -> str:
        gauge = self._gauge()
        return f"{type(gauge).__qualname__}{vars(gauge)}"

    def _in_given_units(self, solution: Any) -> Any:
        """Return a search's solution for the targets as the user gave them."""
        return solution

    def _store(self, search: Search, alpha: float, outcome: Outcome) -> None:
        solution = self._in_given_units(search.solution())
        low_rank = "components_", "singular_values_", "rank_", self._embedding_name
        for name in (*low_rank, "sparse_coef_", "sparse_alpha_", "_atoms", "_coef"):
            self.__dict__.pop(name, None)
        dtype = search.problem.rows.dtype
        if isinstance(search, CompositeSearch):
            self.sparse_coef_ = sparse.csr_array(solution.entries.T, dtype=dtype)
            self.sparse_alpha_ = search.sparse_alpha if search.sparse_alpha < np.inf else None
            solution = solution.low_rank
        if isinstance(solution, LowRank):
            self.components_ = np.ascontiguousarray(solution.left, dtype).T
            self.singular_values_, self.rank_ = solution.values.astype(dtype), solution.rank
            setattr(self, self._embedding_name, (solution.right * solution.values).astype(dtype))
        else:
            atoms = solution.atoms
            self._atoms = atoms.data, atoms.indices, atoms.indptr, solution.values
            self._coef = solution.matrix().T
        self._atoms_of = self._gauge_key()
        self.intercept_ = solution.intercept.astype(dtype)
        self.alpha_, self.history_ = float(alpha), outcome.history
        self.objective_, self.dual_gap_ = float(outcome.objective), float(outcome.gap)
        self.n_iter_ = len(outcome.history)

    def _solution(self, has_sparse_part: bool) -> LowRank | LowRankPlusSparse | AtomSum | None:
        """Return the fitted model as a start, unless it is made of another gauge's atoms."""
        if self._atoms_of != self._gauge_key():
            return None
        intercept = self.intercept_.astype(float)
        if hasattr(self, "components_"):
            values = self.singular_values_.astype(float)
            right = getattr(self, self._embedding_name) / values
            start = LowRank(self.components_.T.astype(float), values, right, intercept)
            if not has_sparse_part:
                return start
            entries = self.coef_.shape if self.sparse_coef_ is None else self.sparse_coef_
            return LowRankPlusSparse(*start, sparse.csr_array(entries, dtype=float).T.tocsr())
        *parts, values = self._atoms
        return AtomSum(
            sparse.csr_array(tuple(parts), (len(values), self._coef.size)), values, intercept
        )

    def _map_features(self, X: Any, function: Callable[[Array], Array]) -> Array:
        """Apply `function` to checked blocks of X. The result lives where X does."""
        if isinstance(X, Rows):  # A fold of rows that are not in memory.
            return X.collect(lambda block: function(block.X))
        X = settled(X)
        checked = validate_data(self, stand_in(X), reset=False, **X_CHECKS)
        is_checked = place_of(X) is Place.MEMORY
        is_single = self.intercept_.dtype == np.float32 and is_narrow(checked if is_checked else X)

        def on_block(part: Array) -> Array:
            if not is_checked:
                check_finite(part)
            return function(as_float(part, np.float32 if is_single else working_dtype(part)))

        return map_rows(on_block, checked if is_checked else X, self.n_jobs)

    def _map_scores(self, X: Any, finish: Callable[[Array], Array] = lambda s: s) -> Array:
        """Return ``finish(scores)``, working through the factors and block by block."""
        check_is_fitted(self)
        intercept = self.intercept_
        if hasattr(self, "components_"):
            factors = [self.components_.T, getattr(self, self._embedding_name).T]
        else:
            factors = [self._coef.T]

        matrix = None if self.sparse_coef_ is None else self.sparse_coef_.T.tocsr()

        def finished(X: Array) -> Array:
            scores = X = as_float(X, np.result_type(working_dtype(X), intercept.dtype))
            for factor in factors:
                scores = times(scores, factor)
            if matrix is not None and matrix.nnz:
                X = sparse.csr_array(X) if sparse.issparse(X) else X
                entries = Entries(matrix, np.zeros(X.shape[1], working_dtype(X)))
                scores = entries.adder(X)(slice(0, X.shape[0]), scores)
            scores += cast(intercept, scores)
            return finish(scores)

        return self._map_features(X, finished)


def times(X: Array, factor: np.ndarray) -> Array:
    """Return ``X @ factor`` where X lives, in the wider of their dtypes."""
    X = as_float(X, np.result_type(working_dtype(X), factor.dtype))
    return X @ cast(factor, X)
