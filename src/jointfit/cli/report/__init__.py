"""``jointfit report``."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.pipeline import Pipeline

from jointfit import __version__
from jointfit.cli.failures import blaming
from jointfit.cli.inputs import features, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.cli.report.page import Page
from jointfit.cli.report.pictures import pictures_for
from jointfit.cli.report.subject import Subject
from jointfit.cli.report.unusual import unusual_rows
from jointfit.cli.scores import (
    MEASURES,
    Yardstick,
    decimals,
    formatted,
    rare_class,
    score_predictions,
    usual_score,
)
from jointfit.cli.summary import TITLES
from jointfit.cli.targets import WITHOUT_TARGETS, Task, fingerprint, read_targets, task_of
from jointfit.cli.windows import labelled_windows
from jointfit.io.atomic import replacing
from jointfit.io.cells import Cells
from jointfit.io.table_model import TableModel
from jointfit.io.window_model import WindowModel

MOST_LISTED = 15


def run(
    source: ModelSource, path: Path, output: Path, targets: Sequence[str], dialect: Dialect
) -> None:
    model = source.load()
    cells = read_for(model, path, dialect, targets).without_totals()
    own = getattr(model, "targets", ())
    targets = targets or (own if all(map(cells.table.has, own)) else ())
    inner = model.estimator_ if isinstance(model, TableModel) else model
    inner = inner[-1] if isinstance(inner, Pipeline) else inner
    task = task_of(inner, len(targets))
    reading = "classification" if task in WITHOUT_TARGETS else task  # labels only colour the map
    allow_missing = getattr(inner, "allow_missing", False)
    classes = [label for label in getattr(model, "classes_", ()) if isinstance(label, str)]
    known: Any
    known, y = read_targets(cells, targets, reading, allow_missing=allow_missing, classes=classes)
    page = Page(f"Report on {source.path.name}")
    page.add("p", f"{type(inner).__name__} for {task}, on {path.name}. By jointfit {__version__}.")
    if dropped := len(cells.table.rows) - len(known.table.rows):
        page.add("p", f"{dropped} row(s) with no target are left out.")
    if isinstance(model, WindowModel):
        known, y = labelled_windows(model, cells, known, y, task)
    cells, y, is_held_out = _unseen_rows(page, model, known, y)
    X = features(model, cells, targets)
    rare = getattr(model, "_rare_class", None)
    if task == "classification" and y is not None:
        y = _as_classes(y, model.classes_)
        rare = rare if "_rare_class" in vars(model) else rare_class(y)
    subject = Subject(model, inner, X, y, Yardstick(task, rare, getattr(model, "_metric", None)))
    with blaming(path, "the model cannot read it"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has the fonts
        if is_held_out:
            warnings.filterwarnings("ignore", ".* that training saw once or never")
        _scores(page, subject, is_held_out)
        for picture in pictures_for(subject):
            page.picture(*picture)
        _mistakes(page, subject, targets)
        if getattr(inner, "_false_alarms", None):
            unusual_rows(page, subject, cells.table.rows)
    _account(page, model, inner)
    with replacing(output) as stream:
        stream.write(page.html().encode(errors="replace"))
    click.echo(f"Saved {output}")


def _unseen_rows(page: Page, model: Any, cells: Cells, y: Any) -> tuple[Cells, Any, bool]:
    """Of the table that the model was fitted to, keep the rows held out; say whether it is that."""
    held, count = getattr(model, "_held_out", None), len(cells.table.rows)
    if held and held["table"] == fingerprint(model, cells):
        rows = held["rows"]
        page.add(
            "p",
            "The model was fitted to this table, so the scores and pictures show only the "
            f"{len(rows)} of its {count} {_examples(model)} that were held out.",
        )
        return cells.take(rows), None if y is None else y[rows], True
    page.add(
        "p",
        f"The scores and pictures show {count} {_examples(model)}. If the model trained on them, "
        "they flatter it.",
    )
    return cells, y, False


def _examples(model: Any) -> str:
    return getattr(model, "_examples", "rows")


def _as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Turn a table's strings into the numbers or booleans that a model from Python predicts."""
    spellings: dict[str, Any] = {}
    for value in classes.tolist():
        others = (
            [] if isinstance(value, str) else [f"{value:g}", f"{value:.1f}", str(value).lower()]
        )
        spellings |= dict.fromkeys([*others, str(value)], value)
    return np.array([spellings.get(label, label) for label in labels], object)


def _scores(page: Page, subject: Subject, is_held_out: bool) -> None:
    """Show the scores on these rows, and those that the fit recorded, unless they are the same."""
    yardstick, task, y = subject.yardstick, subject.task, subject.y
    held = getattr(subject.model, "_held_out", None)
    about = yardstick.about(getattr(subject.model, "classes_", ()), y) if subject.is_scored else ""
    if y is None and task not in WITHOUT_TARGETS:
        page.add("p", "The table has no known target column. Name one with --target to score it.")
    elif not (held and is_held_out and "others" in held):
        others = yardstick.scores(*subject.encoded, y) if subject.is_scored else {}
        usual = usual_score(*subject.encoded, y, task)
        page.add("h2", f"Scores on these {_examples(subject.model)}{about}")
        _score_table(page, {"the model": usual}, {"the model": others}, task)
        about = ""
    if held:
        count = f"{len(held['rows'])} {_examples(subject.model)}"
        page.add("h2", f"Scores on the {count} held out by the fit{about}")
        _score_table(page, held["scores"], held.get("others", {}), task)


def _score_table(page: Page, usual: dict[str, float], others: dict[str, Any], task: Task) -> None:
    """Add a column for each model. Guessing is to predict the commonest class, or the mean."""
    usual = {name.replace("commonest class", "guessing"): value for name, value in usual.items()}
    rows = [
        [measure, *(decimals(others[name][measure]) for name in usual)]
        for measure in next(iter(others.values()), ())
    ]
    rows.append([MEASURES[task], *(formatted(value, task) for value in usual.values())])
    page.table(["", *usual], rows)


def _mistakes(page: Page, subject: Subject, targets: Sequence[str]) -> None:
    if not subject.is_scored:
        return
    y, predicted, task = subject.y, subject.predicted, subject.task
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
        page.table(("true class", "predicted", _examples(subject.model)), worst)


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
    if isinstance(model, WindowModel):
        page.add("p", f"A window has {model.length} rows, and one starts every {model.hop}.")
    if isinstance(model, TableModel):
        page.add("h2", "Columns")
        kinds = dict.fromkeys(model.kinds.values())
        rows = [("target", model.targets), *((TITLES[kind], model._named(kind)) for kind in kinds)]
        page.table(("role", "columns"), [(role, ", ".join(row)) for role, row in rows if row])
