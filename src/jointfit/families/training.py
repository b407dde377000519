"""What the families that train by the chain rule share: their schedule, and their fitted form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from jointfit.families.base import SearchProblem, TrainingRows
from jointfit.graph.quantized import Quantized
from jointfit.integer.cost import Usage
from jointfit.integer.layers import rescale_usage
from jointfit.integer.packing import vector
from jointfit.losses.links import probabilities
from jointfit.maps import Affine
from jointfit.nested.adapters.logits import LogitClassifier
from jointfit.nested.plan.pacing import SCHEDULE_ITERATIONS
from jointfit.rows import Block, features_of
from jointfit.solvers.descent import Descent
from jointfit.solvers.span import Span, TrainingSchedule
from jointfit.stages import Constrained
from jointfit.stages.base import Stage
from jointfit.stages.sample import Neighbours, RowSample
from jointfit.tasks import Objective

# The steps of a full schedule, over the root of the number of rows. Sparse rows need fewer.
STEPS, SPARSE_STEPS, LEAST_STEPS, MOST_STEPS = 45, 16, 60, 12_000
# A small model, whose steps cost little, goes on for up to so many passes over the rows.
PASSES, CHEAP_WORK = 90, 12_000_000
FEW_ROWS, SMALL_BATCH, BATCH, SPARSE_BATCH = 5000, 64, 128, 256


def schedule_for(
    problem: SearchProblem, effort: float, rate: float, n_weights: int
) -> TrainingSchedule:
    n_rows = problem.n_rows
    if problem.is_sparse:
        # A rare column is in few batches, so very short training would bias the ranking.
        size, full, effort = SPARSE_BATCH, SPARSE_STEPS * n_rows**0.5, min(2 * effort, 1.0)
    else:
        size = SMALL_BATCH if n_rows < FEW_ROWS else BATCH
        full = max(STEPS * n_rows**0.5, min(PASSES * n_rows / BATCH, CHEAP_WORK / n_weights))
    return TrainingSchedule(max(int(effort * min(full, MOST_STEPS)), LEAST_STEPS), size, rate)


def descend(units: list[Any], rows: TrainingRows, objective: Objective, X: Any = None) -> list[Any]:
    """Train the units together, on the rows or on other features X of them."""
    (loss, targets, _), blocks, span = objective, rows.rows(X), Span(tuple(units), objective.loss)

    def outputs(block: Block) -> np.ndarray:
        return span.forward(span.theta(), block.X)[-1][1].output

    adapted = loss.calibrated(blocks, outputs, targets)
    rounds = 1 if adapted is loss else SCHEDULE_ITERATIONS
    descent = Descent(
        units, adapted, features_of, rows.settings.batch_size, rows.settings.seed, rounds
    )
    return descent.run(blocks, targets)


def row_sample(rows: TrainingRows) -> RowSample:
    task = rows.settings.task
    return RowSample.of(
        rows.rows(), features_of, task.surrogate_targets, task.classifies, rows.settings.seed
    )


def neighbours(rows: TrainingRows) -> Neighbours:
    return rows.shared(row_sample).neighbours()


@dataclass(frozen=True)
class Predictor:
    """A map to the scores of a task's objective, with the methods by which a step is judged."""

    task: Any
    function: Any

    @property
    def classes_(self) -> np.ndarray:
        return self.task.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self.function(X), self.task.multilabel)

    def predict(self, X: Any) -> np.ndarray:
        factor, offset = self.task.output_units()
        outputs = self.function(X) * factor + offset
        return np.exp(outputs) if self.task.has_log_link else outputs


def compact(affine: Affine, halves: bool = True) -> Affine:
    """Drop the origin, which takes more room than coded weights do, and shorten the intercept."""
    intercept = affine.intercept.astype(np.float16 if halves else float).astype(float)
    return Affine(affine.weight, intercept, np.zeros(len(affine.origin)))


def fitted_stage(
    stage: Stage, fit: Any, shape: tuple[int, int], bits: Any, codes: Mapping[str, Quantized]
) -> Any:
    """Return the stage as `fit` has trained it, between so many inputs and outputs."""
    fitted = stage._fitted(fit, np.empty((0, shape[0])), shape[1])
    return fitted if bits is None else Constrained(stage, bits=bits)._holding(fitted, codes)


def as_last(stage: Any, rows: TrainingRows) -> Any:
    """Return a stage whose outputs are in the task's `output_units`, as the last step."""
    task: Any = rows.settings.task
    if task.classifies:
        if not stage._traits.gives_logits:
            stage = Constrained(clone(stage))._holding(stage, {})
        wrapper = LogitClassifier(clone(stage))
        return wrapper._holding(stage, None if task.multilabel else task.classes)
    for part in (stage, getattr(stage, "stage_", stage)):
        part._flat, part._log_link = rows.data.y.ndim == 1, task.has_log_link
    return stage


def last_rescale(problem: SearchProblem) -> Usage:
    """Return the usage of the layer that puts a model's sums in the unit of its scores."""
    width, to_numbers = problem.n_outputs, not problem.task.classifies
    usage = rescale_usage(width, "scores", to_numbers)
    # Targets in far different units each have their exponent.
    return usage + vector(width, 8, width).in_function() if to_numbers and width > 1 else usage
