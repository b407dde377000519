"""The scores that suit a task: the usual one, those for a rare class, and that of --metric."""

import warnings
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import click
import numpy as np
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from jointfit.cli.targets import Task

MEASURES = {
    "classification": "accuracy",
    "multi-label": "micro-averaged F1",
    "regression": "R^2",
    "reconstruction": "share of variance kept",
    "outliers": "share called ordinary",
}
# A class is rare if the commonest has more than this many times its rows.
RARITY = 2
# These scorers look for the label 1, and a table's labels are strings.
ABOUT_ONE_CLASS = {
    "average_precision": ("decision_function", "predict_proba"),
    "f1": "predict",
    "jaccard": "predict",
    "precision": "predict",
    "recall": "predict",
}


def rare_class(labels: np.ndarray) -> Any:
    """Return the class with the fewest rows if that is rare, and else None."""
    values, counts = np.unique(labels.astype(str), return_counts=True)
    if counts.max() <= RARITY * counts.min():
        return None
    return labels[labels.astype(str) == values[counts.argmin()]][0]


def positive_class(classes: np.ndarray, rare: Any) -> int:
    """Return which of two classes is looked for: the rare one, or else the second."""
    return 0 if rare is not None and rare == classes[0] else 1


def confidences(model: Any, X: Any) -> np.ndarray | None:
    """Return a column for each class or label, larger where it is likelier, if the model can."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if not hasattr(model, "decision_function"):
        return None
    scores = np.asarray(model.decision_function(X))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return scores if scores.shape[1] == len(model.classes_) else None


def usual_score(model: Any, X: Any, y: Any, task: Task) -> float:
    """Return the measure that `MEASURES` names for the task."""
    if task == "reconstruction":
        return float(model.score(X))
    if task == "outliers":
        return float(np.mean(model.predict(X) > 0))
    return score_predictions(model.predict(X), y, task)


def score_predictions(predicted: np.ndarray, y: np.ndarray, task: Task) -> float:
    if task == "classification":
        return float(np.mean(predicted == y))
    if task == "multi-label":
        return float(metrics.f1_score(y, predicted, average="micro", zero_division=0))
    pairs = zip(y.reshape(len(y), -1).T, predicted.reshape(len(y), -1).T, strict=True)
    each = [
        metrics.r2_score(a[seen], b[seen]) for a, b in pairs if (seen := ~np.isnan(a)).sum() > 1
    ]
    return float(np.mean(each)) if each else np.nan


def formatted(value: float, task: Task) -> str:
    return f"{value:.3f}" if task in ("regression", "multi-label") else f"{value:.1%}"


def decimals(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def guesser(y: np.ndarray, task: Task) -> Any:
    """Return a model that knows only the targets: it predicts the commonest class, or the mean."""
    X = np.zeros((len(y), 1))
    if task == "classification":
        return DummyClassifier().fit(X, y)
    if task == "regression":
        return DummyRegressor().fit(X, np.where(np.isnan(y), np.nanmean(y, axis=0), y))
    return None


@dataclass(frozen=True)
class Yardstick:
    """What a model is judged by, beside the usual score of its task.

    Attributes
    ----------
    rare : label or None
    metric : str or None
        The name of one of scikit-learn's scorers.
    """

    task: Task
    rare: Any = None
    metric: str | None = None

    def scoring(self, classes: np.ndarray | None) -> Any:
        """Return `metric` as an estimator's `scoring` takes it."""
        if classes is None or len(classes) != 2 or self.metric not in ABOUT_ONE_CLASS:
            return self.metric
        return metrics.make_scorer(
            getattr(metrics, f"{self.metric}_score"),
            response_method=ABOUT_ONE_CLASS[self.metric],
            pos_label=classes[positive_class(classes, self.rare)],
        )

    def check(self, y: Any) -> None:
        """Refuse, before any training, a metric that cannot score these targets."""
        if self.metric is None:
            return
        if self.metric not in (names := metrics.get_scorer_names()):
            near = [name for name in names if name.endswith(f"_{self.metric.lower()}")]
            near += get_close_matches(self.metric.lower(), names, 1)
            raise click.UsageError(
                f"--metric: scikit-learn has no scorer {self.metric!r}. "
                + (f"Did you mean {near[0]}?" if near else "Try roc_auc, f1_macro or r2.")
            )
        if y is None:
            raise click.UsageError("--metric: this model has no target. Leave it out.")
        try:
            if (guess := guesser(y, self.task)) is not None:
                self._by_metric(guess, y, y)
        except (AttributeError, TypeError, ValueError) as error:
            near = [name for name in names if name.startswith(f"{self.metric}_")]
            remedy = (
                f"Try {', '.join(near)}" if near and self.task != "regression" else "Choose another"
            )
            raise click.UsageError(
                f"--metric: {self.metric} does not suit this {self.task}. {remedy}. ({error})"
            ) from None

    def scores(self, model: Any, X: Any, y: Any) -> dict[str, float]:
        """Return the scores by name. One that these rows leave undefined is NaN."""
        found = {}
        if self.metric is not None:
            try:
                found[self.metric] = self._by_metric(model, X, y)
            except (AttributeError, ValueError) as error:
                warnings.warn(f"{self.metric} cannot be computed: {error}", stacklevel=1)
                found[self.metric] = np.nan
        return found if self.rare is None else found | self._for_rare(model, X, y)

    def about(self, classes: Any, y: Any) -> str:
        """Say which class the scores are about, as the end of a sentence on the rows `y`."""
        if self.task != "classification":
            return ""
        if len(classes) > 2:
            return "" if self.rare is None else ", averaged over classes since some are rare"
        if self.rare is None and self.metric not in ABOUT_ONE_CLASS:
            return ""
        label = classes.tolist()[positive_class(classes, self.rare)]
        rare = "" if self.rare is None else "rare "
        return f", for the {rare}class {label!r} ({np.count_nonzero(y == label)} rows)"

    def _by_metric(self, model: Any, X: Any, y: Any) -> float:
        classes = model.classes_ if self.task == "classification" else None
        with warnings.catch_warnings(action="ignore"):  # guessing leaves many scores undefined
            return float(metrics.get_scorer(self.scoring(classes))(model, X, y))

    def _for_rare(self, model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
        """Score the rare one of two classes, or else each class of these rows against the rest."""
        classes, predicted, sureness = model.classes_, model.predict(X), confidences(model, X)
        looked_for = (
            [positive_class(classes, self.rare)] if len(classes) == 2 else range(len(classes))
        )
        names = "AUC", "average precision", "precision", "recall"
        each = [
            _against_the_rest(
                truth, predicted == classes[at], None if sureness is None else sureness[:, at]
            )
            for at in looked_for
            if 0 < (truth := y == classes[at]).sum() < len(y)
        ]
        means = np.mean(each, axis=0).tolist() if each else [np.nan] * len(names)
        return dict(zip(names, means, strict=True))


def _against_the_rest(truth: np.ndarray, found: np.ndarray, sureness: Any) -> list[float]:
    hits = np.count_nonzero(truth & found)
    rankings = metrics.roc_auc_score, metrics.average_precision_score
    return [
        *(np.nan if sureness is None else ranking(truth, sureness) for ranking in rankings),
        hits / max(found.sum(), 1),
        hits / truth.sum(),
    ]
