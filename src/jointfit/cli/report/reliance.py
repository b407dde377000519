"""The report's picture of the columns that a model relies on."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_auc_score

from jointfit.cli.report.subject import Subject
from jointfit.cli.scores import MEASURES, confidences, usual_score
from jointfit.io.window_model import WindowModel
from jointfit.plot.canvas import AS_WRITTEN, axes_for, label

# Rows are sampled, or repeated, to this number.
ROWS = 2000
MOST_BARS = 15

# Gives the estimator's input with one column shuffled among the rows, or with none.
Shuffler: TypeAlias = Callable[[str | None], Any]


def measure_name(subject: Subject) -> str:
    """Accuracy hardly notices a rare class, so the AUC stands in for it."""
    is_ranked = subject.yardstick.rare is not None and subject.positive is not None
    return "AUC" if is_ranked else MEASURES[subject.task]


def reliance(subject: Subject, *, ax: Axes) -> Axes:
    """Draw each column's permutation importance."""
    model, measure, random = subject.model, measure_name(subject), np.random.default_rng(0)
    chosen = np.resize(random.permutation(len(subject.y)), ROWS)
    if measure == "AUC":  # the sample must not miss the rare class
        chosen = np.concatenate([chosen, np.flatnonzero(subject.ranking()[1])[:ROWS]])
    y, shuffler = subject.y[chosen], _channels if isinstance(model, WindowModel) else _columns
    with_shuffled = shuffler(subject, chosen, random)

    def score(shuffled: str | None) -> float:
        X = with_shuffled(shuffled)
        if measure == "AUC" and (sureness := confidences(model.estimator_, X)) is not None:
            at = subject.positive
            return float(roc_auc_score(y == model.classes_[at], sureness[:, at]))
        return usual_score(model.estimator_, X, y, subject.task)

    whole = score(None)
    falls = {name: whole - score(name) for name in model.kinds}
    names = sorted(falls, key=falls.__getitem__)[-MOST_BARS:]
    axes_for(ax).barh(range(len(names)), [falls[name] for name in names])
    ax.set_yticks(range(len(names)), [*map(label, names)], **AS_WRITTEN)
    ax.set(title="Columns that the model relies on", xlabel=f"fall in {measure}")
    return ax


def _columns(subject: Subject, chosen: np.ndarray, random: np.random.Generator) -> Shuffler:
    frame = subject.model._typed(subject.X).iloc[chosen]

    def with_shuffled(name: str | None) -> Any:
        changed = frame.copy()
        if name is not None:
            changed[name] = random.permutation(frame[name].to_numpy())
        return subject.model.encoder_.transform(changed)

    return with_shuffled


def _channels(subject: Subject, chosen: np.ndarray, random: np.random.Generator) -> Shuffler:
    """A channel's samples stay together, and move to another window."""

    def with_shuffled(name: str | None) -> np.ndarray:
        changed = subject.encoded[1][chosen]
        if name is not None:
            at = [*subject.model.kinds].index(name)
            changed[..., at] = random.permutation(changed[..., at])
        return changed

    return with_shuffled
