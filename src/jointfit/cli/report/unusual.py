"""The report's part on unusual rows, for a detector or a classifier with `reject`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jointfit.cli.report.page import Page
from jointfit.cli.report.quality import GUIDE
from jointfit.cli.report.subject import Subject
from jointfit.io.table_model import TableModel
from jointfit.io.window_model import WindowModel
from jointfit.plot.canvas import axes_for

MOST_ROWS, MOST_NAMED, MOST_COLUMNS = 15, 3, 300
# So many ordinary rows lend their values. A column is named if it has this share of the top blame.
N_DONORS, LEAST_BLAME = 24, 0.4


def unusual_rows(page: Page, subject: Subject, row_numbers: np.ndarray) -> None:
    """Show the scores with their threshold, and list the lowest with the columns to blame."""
    estimator, X = subject.encoded
    scores = np.asarray(estimator.score_samples(X))
    worst = np.argsort(scores, kind="stable")[: min((scores < 0).sum(), MOST_ROWS)]
    rows = getattr(subject.model, "_examples", "rows")
    page.add("h2", f"Unusual {rows}")
    page.add(
        "p",
        f"{(scores < 0).sum()} of {len(scores)} {rows} ({np.mean(scores < 0):.1%}) are unusual. "
        f"The threshold was set for {100 * subject.inner._false_alarms:.3g}% of ordinary {rows}.",
    )
    page.picture(
        partial(_distribution, scores), "Rows to the left of the threshold are called unusual."
    )
    if len(worst):
        reasons = _reasons(subject, worst, np.flatnonzero(scores > 0))
        lines = zip(row_numbers[worst], scores[worst].round(2), reasons, strict=True)
        page.table(("row", "score", "what makes it unusual"), lines)


def _distribution(scores: np.ndarray, *, ax: Axes) -> Axes:
    step = (max(scores.max(), 0) - min(scores.min(), 0)) / 50
    edges = step * np.arange(np.floor(scores.min() / step), np.ceil(scores.max() / step) + 1)
    parts = scores[scores < 0], scores[scores > 0]
    options: dict[str, Any] = {"color": ["C3", "C0"], "label": ["unusual", "ordinary"]}
    axes_for(ax).hist(parts, edges.tolist(), stacked=True, log=True, **options)
    ax.axvline(0, label="threshold", **GUIDE)
    ax.set(title="Scores and their threshold", xlabel="score", ylabel="rows")
    ax.legend()
    return ax


def _reasons(subject: Subject, rows: np.ndarray, ordinary: np.ndarray) -> list[str]:
    model, X, score = subject.model, subject.X, subject.model.score_samples
    if isinstance(model, WindowModel):
        X = subject.encoded[1]
    elif isinstance(model, TableModel):
        X = model._typed(X)

        def score(frame: Any) -> Any:
            return model.estimator_.score_samples(model.encoder_.transform(frame))

    if X.ndim < 2 or not 1 < X.shape[-1] <= MOST_COLUMNS or not len(ordinary):
        return [""] * len(rows)
    noun = "column" if X.ndim == 2 else "channel"
    numbered = (f"{noun} {at + 1}" for at in range(X.shape[-1]))
    names = [*getattr(X, "columns", getattr(model, "kinds", numbered))]
    donors = np.random.default_rng(0).permutation(ordinary)[:N_DONORS]
    reasons = []
    for row, own in zip(rows, blame(score, X, rows, donors), strict=True):
        order = np.argsort(-own, kind="stable")[:MOST_NAMED]
        order = order[own[order] > max(LEAST_BLAME * own.max(), 0)]
        reasons.append(", ".join(f"{names[at]}{_value(X, row, at)}" for at in order))
    return reasons


def _value(X: Any, row: int, at: int) -> str:
    if X.ndim > 2:
        return ""
    cell = X.iloc[row, at] if isinstance(X, pd.DataFrame) else X[row, at]
    return f" ({cell:.6g})" if isinstance(cell, float) else f" ({str(cell)[:40]})"


def blame(score: Callable[[Any], Any], X: Any, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Return how much each column, or each channel of sequences, lowers the score of each row.

    It is the most that the row gains from a donor's value, and the least that a donor loses from
    the row's. The second finds each of several wild values, which hide one another in the first.
    """
    own, lent = np.repeat(rows, len(donors)), np.tile(donors, len(rows))

    def changes(into: np.ndarray, source: np.ndarray) -> np.ndarray:
        unchanged = X.iloc[into] if isinstance(X, pd.DataFrame) else X[into]
        found = []
        for at in range(X.shape[-1]):
            mixed = unchanged.copy()
            if isinstance(X, pd.DataFrame):
                mixed.isetitem(at, X.iloc[source, at].array)
            else:
                mixed[..., at] = X[source, ..., at]
            found.append(score(mixed))
        return np.reshape(found - score(unchanged), (-1, len(rows), len(donors))).max(axis=2).T

    return changes(own, lent) + np.maximum(-changes(lent, own), 0)
