"""The detector of outliers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, indexable

from jointfit.data import Data, count_rows
from jointfit.estimators.base import JointModel
from jointfit.estimators.docstrings import BUDGET_ATTRIBUTES
from jointfit.estimators.false_alarms import check_share, fold_models, threshold_of, training_sample
from jointfit.integer.budget import Budget
from jointfit.search.run import SearchResult
from jointfit.stages.nearest import NearestPrototype, inliers
from jointfit.steps import Step
from jointfit.tasks import Outliers

# A quantile of the training rows is steady once so many lie below it.
TAIL_ROWS = 25


class JointOutlierDetector(JointModel):
    __doc__ = f"""Learns what ordinary rows are like, and tells which new ones are not.

    It is an autoencoder whose axes and prototypes train together. A row is an outlier if it lies
    far from its reconstruction. The sizes and bits race on held-out rows.

    Parameters
    ----------
    budget : Budget or int, default=None
        Limits on the C that `to_c` writes. A number is the most bytes of constant data.
    contamination : float, default=0.01
        The share of new ordinary rows that may be called outliers. Held-out rows set the threshold.
    cv : int, splitter or iterable, default=None
        The rows that are held out. None: random rows, whole `groups`, or the last rows of a data
        frame that is sorted by dates.
    max_time : float, default=None
        Seconds after which no further size is tried.
    n_jobs : int, default=None
        Threads. None is one.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    offset_ : float
        Zero, since the scores are measured from the threshold.
    {BUDGET_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> detector = JointOutlierDetector(budget=1024, random_state=0).fit(X[y == 0])
    >>> detector.predict(X[:3])
    array([ 1, -1, -1])
    """

    # As for scikit-learn's LocalOutlierFactor, `contamination` is about new rows.
    novelty = True
    offset_ = 0.0

    def __init__(
        self,
        *,
        budget: Budget | int | None = None,
        contamination: float = 0.01,
        cv: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.budget = budget
        self.contamination = contamination
        self.cv = cv
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:  # type: ignore[override]
        """Learn from rows that are ordinary, all but a few.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Numbers, a table of numbers, categories and dates, or sequences of shape
            (n_samples, frames, channels).
        y : ignored
        groups : array-like of shape (n_samples,), optional
            Whole groups are held out, so that `contamination` is about new groups.

        Returns
        -------
        self
        """
        (X,) = indexable(X)
        return super().fit(X, np.zeros(count_rows(X)), groups=groups)

    def _fit_behind(self, table: Any, frame: Any, y: Any, **params: Any) -> Any:
        return super()._fit_behind(table, frame, np.zeros(len(frame)), **params)

    @property
    def _false_alarms(self) -> float:
        return self.contamination

    def _task(self, data: Data, last: Step) -> Outliers:
        check_share("contamination", self.contamination)
        if len(data) < 2:
            raise ValueError("A detector cannot learn from 1 sample. Pass more rows.")
        return Outliers(np.zeros(1), np.ones(1), 1.0)

    def _calibrate(self, outcome: SearchResult) -> None:
        """Each fit has a tail of its own, so scores count from that of its training rows."""

        def tail(steps: Any, rows: Data) -> float:
            scores = Pipeline([*steps]).decision_function(rows.X)
            share = min(max(self.contamination, TAIL_ROWS / len(scores)), 0.5)
            return float(np.quantile(scores[inliers(-scores)], share))

        scores = np.concatenate(
            [
                Pipeline(steps).decision_function(held.X) - tail(steps, train)
                for steps, train, held in fold_models(outcome, self._seed)
            ]
        )
        scores += tail(self._steps, training_sample(outcome, self._seed))
        threshold, account = threshold_of(scores, inliers(-scores), self.contamination)
        *front, (name, last) = self._steps
        distance = replace(last.distance_, bias=last.distance_.bias - threshold)
        self._steps = (*front, Step(name, NearestPrototype.holding(distance)))
        self._explanation += f"\n\n{account}"

    def _through_output(self) -> Pipeline:
        return self._in_floats()[:-1]

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for each ordinary row, and -1 for each outlier."""
        return super().predict(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, which are negative for outliers.

        At -1 a row's squared distance is twice that of the threshold, and at 1 it is half.
        """
        return self._run("decision_function", X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The same as `decision_function`."""
        return self.decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "outlier_detector", False
        return tags
