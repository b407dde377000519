"""Pictures of how good the predictions are."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from jointfit.cli.report.subject import Subject
from jointfit.plot.canvas import AS_WRITTEN, annotate, axes_for, label

GUIDE: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 1}
MARKED_THRESHOLDS = 0.5, 0.1, 0.25, 0.75, 0.9, 0.05
MOST_BINS, ROWS_PER_BIN = 20, 50
MOST_DOTS, MOST_BARS = 5000, 20


def precision_against_recall(subject: Subject, *, ax: Axes) -> Axes:
    """Draw the curve, and on it what some thresholds give."""
    name, truth, sureness = subject.ranking()
    precision, recall, _ = precision_recall_curve(truth, sureness, drop_intermediate=True)
    axes_for(ax).step(recall, precision, where="post", label="the model")
    ax.axhline(truth.mean(), label="guessing", **GUIDE)
    ax.set_title(f"Precision against recall: {label(name)}", **AS_WRITTEN)
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.06))
    ax.legend(loc="best")
    marked = [p for p in MARKED_THRESHOLDS if (sureness > p).any()]
    if marked and hasattr(subject.model, "predict_proba"):
        points = np.array(
            [[np.mean(sureness[truth] > p), truth[sureness > p].mean()] for p in marked]
        )
        ax.plot(*points.T, "o", color="C3", markersize=5)
        annotate(ax, points, marked, ["C3"] * len(marked))
    return ax


def calibration(subject: Subject, *, ax: Axes) -> Axes:
    """Draw the share of the class against its mean probability, in bins of equally many rows."""
    name, truth, probability = subject.ranking()
    n_bins = int(np.clip(len(truth) // ROWS_PER_BIN, 3, MOST_BINS))
    observed, promised = calibration_curve(truth, probability, n_bins=n_bins, strategy="quantile")
    top = min(1.1 * max(observed.max(), promised.max()), 1.02)
    axes_for(ax).plot(promised, observed, "o-", markersize=4, label="the model", clip_on=False)
    ax.plot([0, 1], [0, 1], label="calibrated", **GUIDE)
    ax.set_title(f"Calibration: {label(name)}", **AS_WRITTEN)
    ax.set(xlabel="predicted probability", ylabel="observed share", xlim=(0, top), ylim=(0, top))
    ax.legend(loc="upper left")
    return ax


def each_class(subject: Subject, *, ax: Axes) -> Axes:
    """Draw precision and recall for the classes with the lowest recall."""
    y, predicted = subject.y, subject.predicted
    recalls = {name: np.mean(predicted[y == name] == name) for name in dict.fromkeys(y.tolist())}
    names = sorted(recalls, key=recalls.__getitem__)[:MOST_BARS]
    precisions = [np.sum(y[predicted == n] == n) / max(np.sum(predicted == n), 1) for n in names]
    places = -np.arange(len(names))
    axes_for(ax).barh(places + 0.2, precisions, 0.4, label="precision")
    ax.barh(places - 0.2, [recalls[name] for name in names], 0.4, label="recall")
    ax.set_yticks(places, [f"{label(n)} ({np.sum(y == n)})" for n in names], **AS_WRITTEN)
    ax.set(title="Precision and recall by class", xlim=(0, 1))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=2, frameon=False)
    return ax


def predicted_against_true(subject: Subject, *, ax: Axes) -> Axes:
    drawn = np.random.default_rng(0).permutation(len(subject.y))[:MOST_DOTS]
    y, predicted = subject.y[drawn], subject.predicted[drawn]
    size = np.clip(8000 / len(drawn), 6, 24)
    axes_for(ax).scatter(y, predicted, s=size, alpha=0.6, linewidths=0, rasterized=True)
    ax.axline((y[0], y[0]), slope=1, **GUIDE)
    ax.set(title="Predicted against true values", xlabel="true", ylabel="predicted")
    return ax
