"""The trace-norm estimators that choose alpha by cross-validation along the path."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from jointfit.lifted.classification import LiftedClassifier
from jointfit.lifted.docstrings import document
from jointfit.lifted.estimators import SubspaceTransformer
from jointfit.lifted.loop import solve
from jointfit.lifted.path import alpha_grid, walk
from jointfit.lifted.regression import LiftedRegressor
from jointfit.rows import Place, check_weights, fetched, stand_in


class CrossValidated(SubspaceTransformer):
    alphas: Any
    cv: Any
    scoring: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every alpha on every fold, then fit all rows at the best one.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
            Weighs the rows in the fits and in the scores.
        groups : array of shape (n_samples,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        with self._fitting() as limits:
            task = self._task(X, y, sample_weight, reset=True)
            rows, scorer = self._rows(task), check_scoring(self, self.scoring)
            search = self._search(self._problem(task, rows))
            alphas = np.sort(alpha_grid(self.alphas, search.largest_alpha))[::-1]
            y = fetched(y)
            truth = y if sparse.issparse(y) else np.asarray(y)
            truth = check_array(truth, "csr", dtype=None, ensure_all_finite=False, ensure_2d=False)
            weight = check_weights(sample_weight, rows.n_rows)
            splitter = check_cv(self.cv, truth, classifier=is_classifier(self))
            # The folds' models are scored on arrays, whatever X was.
            template = copy(self)
            template.__dict__.pop("feature_names_in_", None)
            scores = []
            for train, test in splitter.split(stand_in(task.X), truth, fetched(groups)):
                if weight is not None and not (weight[train].any() and weight[test].any()):
                    raise ValueError(
                        "A fold has only rows whose sample_weight is zero. Drop those rows."
                    )
                if rows.place is Place.MEMORY:
                    held_out = task.X[test], truth[test]
                else:
                    test = np.unique(test)
                    held_out = rows.take(test), truth[test]
                options = {} if weight is None else {"sample_weight": weight[test]}
                chosen = np.zeros(rows.n_rows, bool)
                chosen[train] = True
                fold = self._search(self._problem(task, rows.subset(chosen)))
                models = walk(template, fold, alphas, limits)
                scores.append([scorer(model, *held_out, **options) for _, model in models])
            self.alphas_, self.cv_scores_ = alphas, np.transpose(scores)
            means = self.cv_scores_.mean(axis=1)
            if np.isnan(means).all():
                raise ValueError("Every score is NaN. Use fewer folds, or another scoring.")
            alpha = float(alphas[np.nanargmax(means)])
            self._store(search, alpha, solve(search, alpha, limits))
        return self


@document
class TraceNormClassifierCV(LiftedClassifier, CrossValidated):
    """A `TraceNormClassifier` whose alpha is chosen by cross-validation.

    Parameters
    ----------
    {cv}
    {solver}
    {max_rank}
    {class_weight}
    {running}

    Attributes
    ----------
    {cv_results}
    {classes}
    {class_embedding}
    {low_rank}
    {fitted}
    """

    def __init__(
        self,
        alphas: Any = 20,
        *,
        cv: Any = None,
        scoring: Any = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_rank: int | None = None,
        max_iter: int = 5000,
        max_time: float | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


@document
class TraceNormRegressorCV(LiftedRegressor, CrossValidated):
    """A `TraceNormRegressor` whose alpha is chosen by cross-validation.

    Parameters
    ----------
    {cv}
    {solver}
    {max_rank}
    {allow_missing}
    {running}

    Attributes
    ----------
    {cv_results}
    {target_embedding}
    {low_rank}
    {fitted}
    """

    def __init__(
        self,
        alphas: Any = 20,
        *,
        cv: Any = None,
        scoring: Any = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_rank: int | None = None,
        max_iter: int = 5000,
        max_time: float | None = None,
        allow_missing: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())
