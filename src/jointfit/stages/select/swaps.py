"""A search for the columns from which a small RBF network predicts the targets best.

Every trial refits the network on a sample of rows. Only a shortlist of columns is tried: those
whose weight in the distances would lower the error fastest as it rises from zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from jointfit.maps import GaussianBasis
from jointfit.rows import Array, Column, Rows, features_of

MOST_ROWS, LEAST_ROWS, MOST_ENTRIES = 8000, 1000, 30_000_000
MOST_CENTERS = 300
ROWS_PER_CENTER = 10
# Gamma times the mean squared distance, as in a default SVC.
SHARPNESS = 2.0
RIDGE = 1e-3
SHORTLIST = 5
LEAST_GAIN = 1e-3
# Pairs are screened among this many columns, for this many directions of the residual.
MOST_PAIRED, PAIRED_TARGETS = 1000, 3
MOST_TARGETS = 64


class Network(NamedTuple):
    """A fitted network. `values` are its basis values, and `residual` is times the row weights."""

    error: float
    values: np.ndarray
    weight: np.ndarray
    residual: np.ndarray


class GaussianSearch:
    """A sample of the rows, some of which are the centres. `scaled` standardises the columns."""

    def __init__(
        self, rows: Rows, surrogate: Column, chosen: np.ndarray, seed: int, *, scaled: bool
    ) -> None:
        size = MOST_ROWS if rows.is_sparse else MOST_ENTRIES // rows.n_features
        index = rows.sample(int(np.clip(size, LEAST_ROWS, MOST_ROWS)), seed)
        share = rows.weights(index) / rows.weights(index).sum()
        X, T = rows.collect(features_of, index), rows.collect(surrogate, index)
        X = X if rows.is_sparse else X - X[0]
        self.mean = share @ X
        variance = np.maximum(share @ (X * X) - self.mean**2, 0)
        self.spread = np.sqrt(np.where(variance > 0, variance, np.inf))
        # One unit for all columns changes nothing but keeps float32 in range.
        unit = self.spread if scaled else np.sqrt(variance[chosen].mean()) or 1.0
        self.X = (X * (1 / unit)).astype(np.float32)
        self.X = sparse.csc_array(self.X) if rows.is_sparse else self.X
        self.mean, self.spread = self.mean / unit, np.sqrt(variance) / unit
        self.squares, self.share = self.X * self.X, share.astype(np.float32)
        self.root = np.sqrt(self.share)[:, None]
        T = self.root * (T - share @ T)
        if T.shape[1] > MOST_TARGETS:
            T = T @ _leading(T, MOST_TARGETS)
        self.targets = (T / (np.linalg.norm(T) or 1.0)).astype(np.float32)
        count = min(max(len(index) // ROWS_PER_CENTER, 10), MOST_CENTERS, int(np.sum(share > 0)))
        self.centers = np.random.default_rng(seed).choice(len(index), count, False, share)

    def swap(self, chosen: np.ndarray, count: int) -> np.ndarray:
        """Try to replace each of the first `count` columns, then a pair. Return them sorted."""
        chosen, best = chosen.copy(), self._fit(chosen)
        without = np.zeros(count)
        for slot in range(count):
            rest = self._fit(np.delete(chosen, slot))
            without[slot] = rest.error - best.error
            for column in self._shortlist(rest, chosen):
                other = np.where(np.arange(len(chosen)) == slot, column, chosen)
                if (trial := self._fit(other)).error < (1 - LEAST_GAIN) * best.error:
                    chosen, best, without[slot] = other, trial, rest.error - trial.error
        if count > 1 and len(pair := self._pair(best, chosen)) == 2:
            other = chosen.copy()
            other[np.argsort(without)[:2]] = pair
            if self._fit(other).error < (1 - LEAST_GAIN) * best.error:
                chosen = other
        return np.sort(chosen)

    def _dense(self, columns: np.ndarray) -> np.ndarray:
        part = self.X[:, columns]
        return part.toarray() if sparse.issparse(part) else part

    def _fit(self, columns: np.ndarray) -> Network:
        X = self._dense(columns)
        gamma = SHARPNESS / (2 * float(np.sum(self.spread[columns] ** 2)) or 1.0)
        values = GaussianBasis.around(X[self.centers], gamma)(X)
        A = values - self.share @ values
        A *= self.root
        gram = (A.T @ A).astype(np.float64)
        ridge = RIDGE * gram.trace() / len(gram) + 1e-9
        gram[np.diag_indices_from(gram)] += ridge
        factor = linalg.cho_factor(gram, check_finite=False)
        W = linalg.cho_solve(factor, (self.targets.T @ A).T, check_finite=False).astype(A.dtype)
        residual = self.targets - A @ W
        error = np.sum(residual**2, dtype=float) + ridge * np.sum(W**2, dtype=float)
        return Network(float(error), values, W, self.root * residual)

    def _shortlist(self, trial: Network, chosen: np.ndarray) -> np.ndarray:
        """Return the columns with the steepest slope, and those that best fit the residual."""
        demand = trial.values * (trial.residual @ trial.weight.T)
        centers: Array = self.X[self.centers]
        slope = demand.sum(axis=1) @ self.squares + demand.sum(axis=0) @ (centers * centers)
        slope -= 2 * (centers * (demand.T @ self.X)).sum(axis=0)
        # With few columns or none, the network has too little for a slope to show anything.
        spread = np.where(self.spread > 0, self.spread, np.inf)
        bend = trial.residual.T @ self.squares - 2 * self.mean * (trial.residual.T @ self.X)
        direct = np.sum((trial.residual.T @ self.X / spread) ** 2 + (bend / spread**2) ** 2 / 2, 0)
        free = np.setdiff1d(np.flatnonzero(self.spread), chosen)
        steepest = free[np.argsort(slope[free], kind="stable")[:SHORTLIST]]
        return np.union1d(steepest, free[np.argsort(-direct[free], kind="stable")[:1]])

    def _pair(self, trial: Network, chosen: np.ndarray) -> np.ndarray:
        """Return the two columns whose product best fits the residual: alone, neither may help."""
        free = np.setdiff1d(np.flatnonzero(self.spread), chosen)
        free = free[np.argsort(-self.spread[free], kind="stable")[:MOST_PAIRED]]
        if len(free) < 2:
            return free
        X = ((self._dense(free) - self.mean[free]) / self.spread[free]).astype(np.float32)
        residuals = trial.residual @ _leading(trial.residual, PAIRED_TARGETS)
        fit = sum(((X.T * residual) @ X) ** 2 for residual in residuals.T)
        first, second = np.triu_indices(len(free), 1)
        best = np.argmax(np.asarray(fit)[first, second])
        return free[[first[best], second[best]]]


def _leading(T: np.ndarray, count: int) -> np.ndarray:
    """Return the first principal axes of centred rows."""
    return np.linalg.eigh(T.T @ T)[1][:, -count:]
