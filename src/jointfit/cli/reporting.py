"""``jointfit report``."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.pipeline import Pipeline

from jointfit import __version__, plot
from jointfit.cli.failures import blaming
from jointfit.cli.inputs import features, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.cli.page import Page
from jointfit.cli.reliance import reliance
from jointfit.cli.targets import (
    MEASURES,
    Task,
    fingerprint,
    formatted,
    read_targets,
    score,
    score_predictions,
    task_of,
)
from jointfit.io.atomic import replacing
from jointfit.io.cells import Cells
from jointfit.io.table_model import TableModel

MOST_LISTED = 15
# Each column costs a few predictions of the rows.
MOST_SHUFFLED = 100


def run(
    source: ModelSource, path: Path, output: Path, targets: Sequence[str], dialect: Dialect
) -> None:
    model = source.load()
    cells = read_for(model, path, dialect, targets)
    own = getattr(model, "targets", ())
    targets = targets or (own if all(map(cells.table.has, own)) else ())
    inner = model.estimator_ if isinstance(model, TableModel) else model
    inner = inner[-1] if isinstance(inner, Pipeline) else inner
    task = task_of(inner, len(targets))
    reading = "classification" if task == "reconstruction" else task  # labels only colour the map
    allow_missing = getattr(inner, "allow_missing", False)
    known, y = read_targets(cells, targets, reading, allow_missing=allow_missing)
    page = Page(f"Report on {source.path.name}")
    page.add("p", f"{type(inner).__name__} for {task}, on {path.name}. By jointfit {__version__}.")
    if dropped := len(cells.table.rows) - len(known.table.rows):
        page.add("p", f"{dropped} row(s) with no target are left out.")
    cells, y = _unseen_rows(page, model, known, y)
    X = features(model, cells, targets)
    if task == "classification" and y is not None:
        y = _as_classes(y, model.classes_)
    with blaming(path, "the model cannot read it"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has the fonts
        _scores(page, model, X, y, task)
        _pictures(page, model, inner, X, y, task)
        _mistakes(page, model, X, y, task, targets)
    _account(page, model, inner)
    with replacing(output) as stream:
        stream.write(page.html().encode(errors="replace"))
    click.echo(f"Saved {output}")


def _unseen_rows(page: Page, model: Any, cells: Cells, y: Any) -> tuple[Cells, Any]:
    """Of the table that the model was fitted to, keep the rows that were held out."""
    held, count = getattr(model, "_held_out", None), len(cells.table.rows)
    if held and held["table"] == fingerprint(cells, model.kinds):
        rows = held["rows"]
        page.add(
            "p",
            f"The model was fitted to this table, so the scores and maps show only the {len(rows)} "
            f"of its {count} rows that were held out.",
        )
        return cells.take(rows), None if y is None else y[rows]
    page.add(
        "p",
        f"The scores and maps show {count} rows. If the model trained on them, they flatter it.",
    )
    return cells, y


def _as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Turn a table's strings into the numbers or booleans that a model from Python predicts."""
    spellings: dict[str, Any] = {}
    for value in classes.tolist():
        others = (
            [] if isinstance(value, str) else [f"{value:g}", f"{value:.1f}", str(value).lower()]
        )
        spellings |= dict.fromkeys([*others, str(value)], value)
    return np.array([spellings.get(label, label) for label in labels], object)


def _scores(page: Page, model: Any, X: Any, y: Any, task: Task) -> None:
    page.add("h2", "Scores")
    if y is None and task != "reconstruction":
        page.add("p", "The table has no known target column. Name one with --target to score it.")
    else:
        value = formatted(score(model, X, y, task), task)
        page.add("p", f"The model's {MEASURES[task]} on these rows is {value}.")
    if held := getattr(model, "_held_out", None):
        lines = [(name, formatted(value, task)) for name, value in held["scores"].items()]
        page.table((f"on the {len(held['rows'])} rows held out by the fit", MEASURES[task]), lines)


def _pictures(page: Page, model: Any, inner: Any, X: Any, y: Any, task: Task) -> None:
    *_, last = getattr(inner, "named_steps_", {"": inner}).values()
    rank = len(getattr(last, "singular_values_", ()))
    pictures = [
        (
            hasattr(inner, "transform") and getattr(inner, "rank_", None) != 0,
            partial(plot.decision_map, model, X, y),
            "Each dot is a row, at the coordinates that the model gives it. With two coordinates, "
            "the background shows the prediction.",
        ),
        (
            1 < len(getattr(model, "kinds", ())) <= MOST_SHUFFLED
            and y is not None
            and task != "reconstruction",
            partial(reliance, model, X, y, task),
            "How much the score falls when one column is shuffled. Columns that say the same "
            "thing can hide each other.",
        ),
        (
            hasattr(inner, "embedding_"),
            partial(plot.reconstructions, model, X),
            "Rows as the model reads them, and as it rebuilds them from their coordinates.",
        ),
        (
            len(getattr(inner, "history_", ())) > 1,
            partial(plot.learning_curve, model),
            "How training went. A chain keeps a later iterate only if it wins by more than noise."
            if hasattr(inner, "explain")
            else "The objective falls towards a bound that no model can beat.",
        ),
        (
            rank and len(last.intercept_) > 1,
            partial(plot.class_embedding, model),
            "Outputs that lie close together are predicted from the same features.",
        ),
        (rank, partial(plot.spectrum, model), "The strength of each direction that is used."),
        (
            hasattr(last, "cv_scores_"),
            partial(plot.regularization_path, model),
            "A larger alpha gives a simpler model.",
        ),
    ]
    if any(applies for applies, _, _ in pictures):
        page.add("h2", "Pictures")
    for applies, draw, caption in pictures:
        if applies:
            page.picture(draw, caption)


def _mistakes(page: Page, model: Any, X: Any, y: Any, task: Task, targets: Sequence[str]) -> None:
    if y is None or task == "reconstruction":
        return
    predicted = model.predict(X)
    if len(targets) > 1:
        page.add("h2", "Each target")
        each = [
            score_predictions(p[:, None], t[:, None], task)
            for p, t in zip(predicted.T, y.T, strict=True)
        ]
        lines = [(name, formatted(value, task)) for name, value in zip(targets, each, strict=True)]
        page.table(("target", MEASURES[task]), lines)
    elif task == "classification" and (wrong := predicted != y).any():
        page.add("h2", "Commonest mistakes")
        sizes, pairs = Counter(y), Counter(zip(y[wrong], predicted[wrong], strict=True))
        worst = [(*pair, f"{n} of {sizes[pair[0]]}") for pair, n in pairs.most_common(MOST_LISTED)]
        page.table(("true class", "predicted", "rows"), worst)


def _account(page: Page, model: Any, inner: Any) -> None:
    page.add("h2", "The model")
    page.add("pre", repr(inner))
    if hasattr(inner, "explain"):
        page.add("pre", inner.explain())
    elif hasattr(inner, "dual_gap_"):
        rank = f" and has rank {inner.rank_}" if hasattr(inner, "rank_") else ""
        page.add(
            "p",
            f"It uses alpha {inner.alpha_:.3g}{rank}. Its objective, {inner.objective_:.5g}, is "
            f"proven to be within {inner.dual_gap_:.2g} of the optimum.",
        )
    if isinstance(model, TableModel):
        page.add("h2", "Columns")
        kinds = dict.fromkeys(model.kinds.values())
        rows = [("target", model.targets), *((kind, model._named(kind)) for kind in kinds)]
        page.table(("role", "columns"), [(role, ", ".join(row)) for role, row in rows if row])
