"""The report's picture of the words that move a model's prediction most."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jointfit.cli.inputs import reads_text
from jointfit.cli.report.subject import Subject
from jointfit.cli.scores import confidences
from jointfit.plot.canvas import AS_WRITTEN, axes_for, label
from jointfit.text.alphabet import words_of

MOST_TRIED = 3000
BARS_EACH_WAY = 10
MOST_CLASSES, WORDS_PER_CLASS, LONGEST_WORD = 16, 5, 12


def text_columns(subject: Subject) -> list[str | None]:
    """Return the names of a model's text columns, or [None] if X itself is text."""
    if kinds := getattr(subject.model, "kinds", None):
        return [name for name, kind in kinds.items() if kind == "text"]
    return [None] if reads_text(subject.model) else []


def top_words(subject: Subject, column: str | None, *, ax: Axes) -> Axes:
    """Draw the words with the largest effects, among the commonest. None is from a single row."""
    texts = subject.X if column is None else subject.X.strings(column)
    counts = Counter(w for text in texts for w in dict.fromkeys(words_of(text)))
    words = np.array([word for word, count in counts.most_common(MOST_TRIED) if count > 1], object)
    outputs = _outputs(subject, column, np.array(["", *words], object))
    effects = outputs[1:] - outputs[0]
    targets = getattr(subject.model, "targets", ())
    names = targets if len(targets) > 1 else getattr(subject.model, "classes_", ["prediction"])
    axes_for(ax).set_title(f"Top words: {label(column)}" if column else "Top words", **AS_WRITTEN)
    if effects.shape[1] == 1:
        _bars(ax, words, effects[:, 0], ("lowers the prediction", "raises it"))
    elif subject.task == "classification" and len(names) == 2:
        _bars(ax, words, effects[:, 1], [*map(label, names)])
    else:
        names = names if len(names) == effects.shape[1] else range(effects.shape[1])
        sizes = Counter(subject.predicted.tolist() if subject.predicted.ndim == 1 else ())
        shown = sorted(range(len(names)), key=lambda at: -sizes[names[at]])[:MOST_CLASSES]
        _grid(ax, words, effects[:, shown], [names[at] for at in shown])
    return ax


def _outputs(subject: Subject, column: str | None, texts: np.ndarray) -> np.ndarray:
    """Return the model's outputs for each of the texts, beside the first row's other cells."""
    model, X = subject.model, texts
    if column is not None:
        frame = model._typed(subject.X).iloc[np.zeros(len(texts), int)].copy()
        frame[column] = texts
        model, X = model.estimator_, model.encoder_.transform(frame)
    if subject.task == "regression":
        return np.reshape(model.predict(X), (len(texts), -1))
    sureness = confidences(model, X)
    if sureness is None:
        return 1.0 * (model.predict(X)[:, None] == model.classes_)
    if not hasattr(model, "predict_proba"):
        return sureness
    sureness = np.clip(sureness, 1e-12, 1 - 1e-12)
    return np.log(sureness / (1 - sureness))


def _bars(ax: Axes, words: np.ndarray, effects: np.ndarray, sides: Sequence[str]) -> None:
    order = np.argsort(effects, kind="stable")
    lowering, raising = order[effects[order] < 0], order[effects[order] > 0]
    shown = np.concatenate([lowering[:BARS_EACH_WAY], raising[-BARS_EACH_WAY:]])
    ax.barh(range(len(shown)), effects[shown], color=np.where(effects[shown] > 0, "C1", "C0"))
    ax.set_yticks(range(len(shown)), [*map(label, words[shown])], **AS_WRITTEN)
    ax.set_xlabel(f"\u2190 {sides[0]}      {sides[1]} \u2192", **AS_WRITTEN)


def _grid(ax: Axes, words: np.ndarray, effects: np.ndarray, names: Sequence[Any]) -> None:
    """Write a row of words for each output, on a colour that deepens with their effect."""
    best = np.argsort(-effects, axis=0, kind="stable")[:WORDS_PER_CLASS].T
    strengths = np.take_along_axis(effects.T, best, axis=1).clip(0)
    if strengths.any():
        ax.pcolormesh(strengths, cmap="Blues", vmin=0, vmax=2 * strengths.max(), edgecolors="white")
    for row, place in np.argwhere(strengths):
        word = label(words[best[row, place]], LONGEST_WORD)
        ax.text(place + 0.5, row + 0.5, word, ha="center", va="center", size=9, **AS_WRITTEN)
    ax.set_yticks(np.arange(len(names)) + 0.5, [label(name, 20) for name in names], **AS_WRITTEN)
    ax.set(xticks=[], ylim=(len(names), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
