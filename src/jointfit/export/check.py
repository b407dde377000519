"""Comparing an export with its model, on the sample and on made-up rows."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from jointfit.export.made_up import made_up_rows, nudged, respelled, retyped
from jointfit.export.nudged_runs import with_nudged_runs
from jointfit.export.program import UNKNOWN, Program
from jointfit.graph.operations import TEXT_READERS

# By method, a matrix with NaN in the rows that are refused. Labels are indices into the classes.
Answers: TypeAlias = dict[str, np.ndarray]

# Of a batch that the model refuses, this many rows are put to it one by one.
MOST_REFUSED = 6
# Of rows that differ, this many are examined for ties. One that is no tie settles the matter.
MOST_TIES = 200
TEXT_TIES = 0.01
# Without these operations, the order of additions cannot matter before a decision.
SUMS = "product", "distances", "foreign", "square", "pooled", "sliding", "lasso"


def call(program: Program, method: str, X: Any) -> np.ndarray:
    """Return what the model's method does, as a dense array."""
    with warnings.catch_warnings(action="ignore"):
        values = getattr(program.model, method)(X)
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def answers(program: Program, X: Any) -> Answers:
    found = {}
    for method in program.outputs:
        values = call(program, method, X)
        if program.gives_index(method):
            values = (values[:, None] == program.classes).argmax(axis=1)
            if program.marks_unknown:
                values = np.where(call(program, "score_samples", X) > 0, values, UNKNOWN)
        found[method] = values.astype(float).reshape(len(values), -1)
    return found


def answers_or_refusals(program: Program, X: Any, most: int | None = None) -> Answers:
    """Return the answers to all rows or, if some are refused, to the first `most`."""
    try:
        return answers(program, X)
    except (TypeError, ValueError):
        found: dict[str, list[np.ndarray]] = {method: [] for method in program.outputs}
    for row in islice(range(X.shape[0]), most):
        for method, node in program.outputs.items():
            try:
                values = answers(program.only(method), _rows(X, [row]))[method]
            except (TypeError, ValueError):
                values = np.full((1, node.width), np.nan)
            found[method].append(values)
    return {method: np.vstack(rows) for method, rows in found.items()}


def _rows(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@dataclass
class Check:
    """Refuses an export that answers differently from its model.

    Attributes
    ----------
    run : callable
        Gives the export's answers to each of several batches of rows.
    tolerance : float
        For numbers, relative to the value or to `floor`, whichever is larger.
    is_single : bool
        Whether the export computes in single precision, so that ties may fall either way.
    is_exact : bool
        Whether both compute in integers, so that no tie is an excuse.
    may_answer : bool
        Whether the export may answer a row that the model refuses for a value that it never reads.
    """

    program: Program
    run: Callable[[list[Any]], list[Answers]]
    language: str
    tolerance: float
    is_single: bool
    is_exact: bool = False
    may_answer: bool = False

    def verify(self) -> None:
        sample = self.program.sample
        wanted = answers(self.program, sample)
        self._floors = {method: self._floor(values) for method, values in wanted.items()}
        made_up = dict(made_up_rows(self.program))
        on_sample, *others = self.run([sample, *made_up.values()])
        ties = not self.is_exact and (self.is_single or bool(self.program.nodes(*SUMS)))
        self._compare(sample, wanted, on_sample, "sample rows", ties=ties)
        for (title, X), found in zip(made_up.items(), others, strict=True):
            wanted = answers_or_refusals(self.program, X, MOST_REFUSED)
            self._compare(X, wanted, found, f"made-up rows with {title}", ties=ties)

    def _floor(self, values: np.ndarray) -> float:
        """Single precision is as good as the typical size of an output allows."""
        sizes = abs(values[np.isfinite(values)])
        return float(np.sqrt(np.mean(sizes**2))) if self.is_single and sizes.any() else 1.0

    def _compare(self, X: Any, wanted: Answers, found: Answers, what: str, *, ties: bool) -> None:
        for method, values in wanted.items():
            given = found[method][: len(values)]
            if given.shape != values.shape:
                raise self._refusal(method, np.arange(len(values)), len(values), what)
            wrong = ~self._agree(method, values, given).all(axis=1)
            if self.may_answer:
                wrong &= ~np.isnan(values).all(axis=1)
            if ties and self.program.gives_index(method):
                wrong &= ~_is_tied(wanted, given)
            rows = np.flatnonzero(wrong)
            doubtful = rows[:MOST_TIES]
            if len(rows):
                parts = _rows(X, doubtful), values[doubtful], given[doubtful]
                if not (is_excused := self._is_excused(method, *parts, ties=ties)).all():
                    rows = np.setdiff1d(rows, doubtful[is_excused])
                    if len(rows) > self._spare_share() * len(values):
                        raise self._refusal(method, rows, len(values), what)

    def _spare_share(self) -> float:
        """A text cannot be nudged, so the rare ties of splits and votes after it go unproven."""
        has_steps = self.program.nodes("leaves", "greater_equal")
        has_text = self.program.nodes(*TEXT_READERS)
        return TEXT_TIES if self.is_single and has_steps and has_text else 0.0

    def _is_excused(
        self, method: str, X: Any, wanted: np.ndarray, found: np.ndarray, *, ties: bool
    ) -> np.ndarray:
        """Whether each row's answer is what the model gives to variants of the row, or between."""
        settled, low, high = self._agree(method, wanted, found), wanted.copy(), wanted.copy()
        program = self.program.only(method)
        variants = chain(
            zip(repeat(program), self._variants(X, method, ties)),
            zip(with_nudged_runs(program), repeat(X)),
        )
        for variant in variants:
            other = answers_or_refusals(*variant, MOST_REFUSED)[method]
            part = slice(len(other))
            # A variant that the model refuses is no reason to refuse the row itself.
            settled[part] |= self._agree(method, other, found[part]) & ~np.isnan(other)
            if ties and not self.program.gives_index(method):
                low[part], high[part] = np.fmin(low[part], other), np.fmax(high[part], other)
                settled |= (low <= found) & (found <= high)
            if settled.all():
                break
        return np.asarray(settled.all(axis=1))

    def _variants(self, X: Any, method: str, ties: bool) -> Iterator[Any]:
        """Yield rows that an export cannot be expected to tell from X."""
        yield from respelled(self.program, X)
        if ties or (self.program.nodes(*SUMS) and not self.program.gives_index(method)):
            yield retyped(X, np.float64)  # free of the model's own rounding
        if ties:
            yield retyped(X, np.float32, np.float64)
            yield from nudged(self.program, retyped(X, np.float64))

    def _agree(self, method: str, wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
        slack = self.tolerance * np.maximum(abs(wanted), self._floors[method])
        with np.errstate(invalid="ignore"):
            is_near = abs(found - wanted) <= (0 if self.program.gives_index(method) else slack)
        return is_near | (found == wanted) | (np.isnan(found) & np.isnan(wanted))

    def _refusal(self, method: str, rows: np.ndarray, n_rows: int, what: str) -> ValueError:
        return ValueError(
            f"The export is refused: its {method} differs from the model's in {len(rows)} of "
            f"{n_rows} {what}, first in row {rows[0]}. A step behaves differently in "
            f"{self.language}. Use its default settings or another step, or ship the model file."
        )


def _is_tied(wanted: Answers, labels: np.ndarray) -> np.ndarray:
    """Whether the model scores the export's label as high as its own, to within rounding."""
    tied, rows = np.zeros(len(labels), bool), np.arange(len(labels))
    both = np.hstack([wanted["predict"], labels])
    is_answered, both = ~np.isnan(both).any(axis=1), np.nan_to_num(both).astype(int)
    for method in {"predict_proba", "decision_function"} & wanted.keys():
        scores = wanted[method]
        scores = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        if both.max() < scores.shape[1]:
            own, other = scores[rows[:, None], both].T
            tied |= abs(own - other) <= 1e-5 * np.maximum(abs(own), 1)
    return tied & is_answered
