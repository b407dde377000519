"""The trace-norm estimators that choose alpha by cross-validation along the path."""

import time
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from jointfit.holdout import Split
from jointfit.lifted.base import EncodedData, Job
from jointfit.lifted.classification import LiftedClassifier
from jointfit.lifted.docstrings import document
from jointfit.lifted.estimators import SubspaceTransformer
from jointfit.lifted.loop import Limits, Search, solve
from jointfit.lifted.path import alpha_grid
from jointfit.lifted.regression import LiftedRegressor
from jointfit.lifted.selection import (
    ROUGH_ROUNDS,
    first_splits,
    held_out_scores,
    rough,
    training_rows,
)
from jointfit.rows import Place, fetched, stand_in

# Below this `tol`, the folds are certified like the last fit.
LEAST_ROUGH_TOL = 1e-3
# After so many scores in a row below its highest, a fold spends the least on each further alpha.
PAST_PEAK = 2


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
            task.check_not_identifiers()
            job = self._job(task, limits)
            y = fetched(y)
            truth = y if sparse.issparse(y) else np.asarray(y)
            truth = check_array(truth, "csr", dtype=None, ensure_all_finite=False, ensure_2d=False)
            splits = self._user_splits(job.task, truth, fetched(groups))
            self.alphas_ = np.sort(alpha_grid(self.alphas, job.search.largest_alpha))[::-1]
            job = job._replace(splits=lambda: first_splits(splits, truth.shape[0]))
            if job.chooses_sparse_alpha and (folds := self._folds(job)):
                job = job._replace(sparse_alpha=self._choose(job, folds, None)[1], is_chosen=True)
                del folds
            self._fit_at(job, *self._cross_validate(job, splits, truth))
        return self

    def _chooses_alpha(self) -> bool:
        return isinstance(self.alphas, Integral)

    def _user_splits(self, task: EncodedData, truth: Any, groups: Any) -> list[Split]:
        splitter = check_cv(self.cv, truth, classifier=is_classifier(self))
        every = np.arange(truth.shape[0])
        splits = [
            Split(np.unique(every[train]), np.sort(every[test]))
            for train, test in splitter.split(stand_in(task.X), truth, groups)
        ]
        weight = task.weight
        if weight is not None and not all(weight[part].any() for split in splits for part in split):
            raise ValueError("A fold has only rows whose sample_weight is zero. Drop those rows.")
        return splits

    def _cross_validate(self, job: Job, splits: list[Split], truth: Any) -> tuple[float, Any]:
        """Set `cv_scores_`. Return the best alpha, and a fold's solution there or None.

        If time runs out, the first fold counts as far as it came, and a later one not at all.
        """
        self.cv_scores_ = np.full((len(self.alphas_), len(splits)), np.nan)
        limits, best, start = job.limits.for_choices(), 0, None
        for fold, split in enumerate(splits):
            scores, earlier = self.cv_scores_[:, fold], self.cv_scores_[:, :fold].sum(axis=1)
            leader = None
            for index, (score, search) in enumerate(self._walk(job, split, truth, limits)):
                scores[index] = score
                if not np.isnan(total := earlier[index] + score) and (
                    leader is None or total > leader[0]
                ):
                    leader = total, index, search.solution()
            is_cut = time.perf_counter() >= limits.deadline
            if is_cut and fold and index + 1 < len(scores):
                scores[:] = np.nan
            elif leader is not None:
                _, best, start = leader
            else:
                raise ValueError("Every score is NaN. Use fewer folds, or another scoring.")
            if is_cut:
                self._warn_of_choice(self.alphas_[best])
                break
        return float(self.alphas_[best]), start

    def _walk(
        self, job: Job, split: Split, truth: Any, limits: Limits
    ) -> Iterator[tuple[float, Search]]:
        """Fit one fold at each alpha in turn, while there is time, and yield its score."""
        task, rows, scorer = job.task, job.problem.rows, check_scoring(self, self.scoring)
        test = split.test if rows.place is Place.MEMORY else np.unique(split.test)
        held_out = task.X[test] if rows.place is Place.MEMORY else rows.take(test), truth[test]
        options = {} if task.sample_weight is None else {"sample_weight": task.sample_weight[test]}
        # The fold's models are scored on arrays, whatever X was.
        template = copy(self)
        template.__dict__.pop("feature_names_in_", None)
        search = self._fold_search(job, training_rows(rows, split.train))
        if self.early_stopping or self.tol >= LEAST_ROUGH_TOL:
            limits = rough(limits)
        highest, misses = -np.inf, 0
        for alpha in self.alphas_.tolist():
            model, outcome = copy(template), solve(search, alpha, limits)
            model._store(search, alpha, outcome)
            if limits.certify and outcome.reason != "max_time":
                model._warn_of_gap(outcome)
            scored = None
            if self._chooses_threshold():
                scored = held_out_scores(job.problem, np.unique(test), search.solution())
            model._set_threshold(task, scored)
            score = scorer(model, *held_out, **options)
            yield score, search
            if time.perf_counter() >= limits.deadline:
                return
            highest, misses = max(highest, score), misses + 1 if score < highest else 0
            if not limits.certify:
                limits = replace(limits, rounds=1 if misses >= PAST_PEAK else ROUGH_ROUNDS)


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
    {early_stopping}
    {threshold}
    {sparse_alpha}

    Attributes
    ----------
    {cv_results}
    {classes}
    {chosen_threshold}
    {class_embedding}
    {low_rank}
    {sparse_part}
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
        early_stopping: bool = False,
        threshold: float | str = 0.5,
        sparse_alpha: float | str | None = None,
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
    {early_stopping}
    {loss}
    {sparse_alpha}

    Attributes
    ----------
    {cv_results}
    {target_embedding}
    {target_scale}
    {low_rank}
    {sparse_part}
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
        early_stopping: bool = False,
        loss: Any = "auto",
        sparse_alpha: float | str | None = None,
    ) -> None:
        self._keep(locals())
