"""The order in which columns are kept, when a model cannot afford them all."""

from dataclasses import replace

import numpy as np

from jointfit.families.base import SearchProblem, TrainingRows
from jointfit.families.nets import Net
from jointfit.families.target import Target
from jointfit.families.text import rank_terms
from jointfit.families.training import row_sample
from jointfit.losses import Squared
from jointfit.solvers.trees.boosting import TreeSettings, boost

# Of the low-rank linear model that ranks sparse columns.
PROBE_RANK, PROBE_EFFORT = 32, 0.08
# Forward selection looks at the columns that do best alone, and takes this many at most.
MOST_CANDIDATES, MOST_SELECTED = 1000, 256
# The trees see the surrogate's leading directions, in a sample of the rows.
PROBE_TREES = TreeSettings(8, 8, 0.5, 10, threshold_bits=5, column_share=0.7)
MOST_DIRECTIONS, MOST_TREE_VALUES = 6, 200_000


def rank_columns(rows: TrainingRows, has_text: bool = False) -> np.ndarray:
    """Return the columns, the most useful first."""
    if has_text:
        return rank_terms(rows)
    if rows.data.is_sparse:
        return np.argsort(-_low_rank_gains(rows), kind="stable")
    X, surrogate, share, _ = rows.shared(row_sample)
    surrogate = surrogate - share @ surrogate
    linear, trees = (
        _forward_gains(X, surrogate, share),
        _tree_gains(X, surrogate, share, rows.settings.seed),
    )
    return np.argsort(-(linear + trees), kind="stable")


def _forward_gains(X: np.ndarray, surrogate: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the variance that each column explains in its turn, in a forward selection."""
    root = np.sqrt(share)[:, None]
    A = root * (X - share @ X)
    variance, cross = np.vecdot(A.T, A.T), A.T @ (root * surrogate)
    # With few rows for each column, a ridge keeps later picks from following the noise.
    left = variance * (1 + X.shape[1] / len(X)) + 1e-12
    alone = np.vecdot(cross, cross) / left
    some = np.argsort(-alone, kind="stable")[:MOST_CANDIDATES]
    covariance, cross, left = A[:, some].T @ A[:, some], cross[some], left[some]
    gains, factors = 1e-9 * alone, np.zeros((min(len(some), MOST_SELECTED), len(some)))
    for count, factor in enumerate(factors):
        found = np.vecdot(cross, cross) / left
        best = found.argmax()
        gains[some[best]] += found[best]
        factor[:] = (covariance[best] - factors[:count, best] @ factors[:count]) / np.sqrt(
            left[best]
        )
        cross -= np.outer(factor, cross[best] / np.sqrt(left[best]))
        left = np.maximum(left - factor**2, 1e-12)
        left[best] = np.inf
    return gains


def _tree_gains(X: np.ndarray, surrogate: np.ndarray, share: np.ndarray, seed: int) -> np.ndarray:
    """Return the variance that each column explains in a few trees, which see what no line does."""
    if surrogate.shape[1] > MOST_DIRECTIONS:
        surrogate = (
            surrogate
            @ np.linalg.svd((X - share @ X).T @ surrogate, full_matrices=False)[2][
                :MOST_DIRECTIONS
            ].T
        )
    some = slice(None, None, -(-X.size // MOST_TREE_VALUES) if len(X) > 1000 else 1)
    X, surrogate, share = X[some], surrogate[some], share[some]
    gains = boost(X, surrogate, share, Squared(), np.zeros(surrogate.shape[1]), PROBE_TREES, seed)[
        1
    ]
    return gains / len(X)


def _low_rank_gains(rows: TrainingRows) -> np.ndarray:
    """Return what each column adds to the scores of a low-rank linear model."""
    X, task = rows.data.X, rows.settings.task
    problem = SearchProblem(task, X.shape[0], X.shape[1], True, Target())
    depth = int(problem.n_outputs > PROBE_RANK)
    spec = replace(Net(depth=depth, activation=None, bits=None), width=PROBE_RANK)
    first, *others = (
        one.weight for one in spec.train(rows, problem, PROBE_EFFORT).predictor.function.maps
    )
    squares = np.vecdot(first @ (others[0] @ others[0].T) if others else first, first)
    # Rare columns get large weights from few rows, so their variance alone overrates them.
    return squares * np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0))
