"""A search for the columns on which a linear model has the least loss, whatever the loss.

Least squares misjudges columns for many classes, whose indicators mask each other, and for a robust
loss. So every trial refits the real model on a sample of rows. Only a shortlist of columns is
tried: those with the largest score statistic, which is what one Newton step on them would gain.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.rows import Array, Rows, features_of, targets_of
from jointfit.stages.fit import LinearLast
from jointfit.stages.working import mean_loss

MOST_ROWS, LEAST_ROWS, MOST_ENTRIES = 4000, 1000, 30_000_000
SHORTLIST = 3
LEAST_GAIN = 1e-3


class ScoreSearch:
    """A sample of the rows, weighted to stand for all of them."""

    def __init__(self, rows: Rows, last: LinearLast, seed: int) -> None:
        size = MOST_ROWS if rows.is_sparse else MOST_ENTRIES // rows.n_features
        index = rows.sample(int(np.clip(size, LEAST_ROWS, MOST_ROWS)), seed)
        X, weight = rows.collect(features_of, index), rows.weights(index)
        self.X = sparse.csc_array(X) if rows.is_sparse else X
        self.y, self.last = rows.collect(targets_of, index), last
        self.weight = weight * (rows.total_weight / weight.sum())

    def swap(self, chosen: np.ndarray, count: int) -> np.ndarray:
        """Try to replace each of the first `count` columns. Return them sorted."""
        chosen = chosen.copy()
        least, best, _ = self._fit(chosen, None)
        for slot in range(count):
            rest = np.delete(chosen, slot)
            _, without, rows = self._fit(rest, best, np.delete(np.arange(len(chosen)), slot))
            for column in self._shortlist(without, rows, chosen):
                other = np.insert(rest, slot, column)
                value, fit, _ = self._fit(other, without, np.insert(np.arange(len(rest)), slot, -1))
                if value < least - LEAST_GAIN * abs(least):
                    chosen, least, best = other, value, fit
        return np.sort(chosen)

    def _fit(self, columns: np.ndarray, near: Any, source: Any = None) -> tuple[float, Any, Rows]:
        """Return the objective, fit and rows for `columns`.

        Each starts from the weights of column `source` of the fit `near`, or from zero for -1.
        """
        X: Array = self.X[:, columns] if len(columns) else np.zeros((len(self.y), 1))
        rows = Rows(X.toarray() if sparse.issparse(X) else X, self.y, self.weight)
        fit: Any = self.last.prepare(rows)
        if near is not None and len(columns) and hasattr(fit, "solve"):
            W = near.readout.weight[source] * (source >= 0)[:, None]
            mean = near.readout.bias + near.design.mean @ near.readout.weight
            fit = replace(fit, readout=fit.design.affine(W, mean))
        loss = fit.loss
        fit = replace(getattr(fit, "solve", fit.step)(rows, self.last.targets), loss=loss)
        return mean_loss(rows, fit, self.last.targets) + fit.cost(), fit, rows

    def _shortlist(self, fit: Any, rows: Rows, chosen: np.ndarray) -> np.ndarray:
        scores, share = rows.collect(fit.outputs), self.weight / self.weight.sum()
        slope, (bend, coupling) = fit.loss.derivatives(scores, rows.collect(self.last.targets))
        bend = bend if coupling is None else bend - coupling**2
        # Only the part of a column that the present ones do not predict can add anything.
        present = np.column_stack([rows.collect(features_of), np.ones(len(share))])
        predicted = np.linalg.pinv(np.sqrt(share)[:, None] * present) * np.sqrt(share) @ self.X
        pull = (share[:, None] * slope).T
        if sparse.issparse(self.X):  # which must stay sparse, so its curvature is overstated
            gradient, squares = pull @ self.X - pull @ present @ predicted, self.X * self.X
        else:
            novel = self.X - present @ predicted
            gradient, squares = pull @ novel, novel * novel
        curvature = (share[:, None] * bend).T @ squares
        floor = np.mean(getattr(fit, "ridge", 0.0)) + 1e-9 * (share @ (self.X * self.X)) + 1e-300
        gain = np.sum(gradient**2 / (curvature + floor), axis=0)
        gain[chosen] = 0
        return np.argsort(-gain, kind="stable")[: min(SHORTLIST, np.count_nonzero(gain))]
