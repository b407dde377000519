"""Trials of model specs: what runs on a thread or a worker, and what prepares it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from time import perf_counter
from typing import Any

from jointfit.families.base import Model, ModelSpec, SearchProblem
from jointfit.features.base import Features
from jointfit.holdout import is_imbalanced
from jointfit.rows import Place
from jointfit.search.folds import ALIGNMENT, Fold, FoldFeatures, measure
from jointfit.steps import Step
from jointfit.tasks.scoring import HeldOut, Score


@dataclass(frozen=True, eq=False)
class ModelScore(Score):
    """A trained model with its score. `X` is the held-out rows as the model reads them."""

    model: Model
    front: list[Step]
    """The steps in front of the model."""
    X: Any
    n_bytes: int
    n_steps: int
    seconds: float

    def all_steps(self) -> list[Step]:
        return [*self.front, *self.model.steps()]


@dataclass
class Entrants:
    """Sizes specs for the bytes that their features leave, and makes their jobs.

    Attributes
    ----------
    budget : float
        For the features and the model together. It may be infinite.
    """

    features: Features
    folds: list[Fold]
    budget: float
    place: Place
    _known: dict[Any, ModelSpec] = field(default_factory=dict)

    @cached_property
    def reader_bytes(self) -> int:
        return measure(self.features.reader.steps, self.folds[0].data.X) if self.budget < inf else 0

    @cached_property
    def problem(self) -> SearchProblem:
        """That of all rows and columns, for which families propose their specs."""
        fold, columns = self.folds[0], self.features.columns
        rows, room = replace(fold.data, X=columns), self.budget - self.reader_bytes
        shape = len(rows), columns.shape[1], rows.is_sparse
        task, each = fold.settings.task, self.features.column_bytes
        is_rare = is_imbalanced(task.strata(rows.y))
        return SearchProblem(
            task, *shape, room, each, self.place, is_rare, self.features.text_share
        )

    def distinct(self, specs: Any) -> list[ModelSpec]:
        """Return the specs that fit, but none that gives the same model as an earlier one."""
        found = []
        for spec in specs:
            if sized := self.sized(spec, self.folds[0]):
                key = replace(sized[0], share=1.0, n_columns=sized[2].n_inputs)
                found.append(self._known.setdefault(key, spec))
        return [*dict.fromkeys(found)]

    def sized(
        self, spec: ModelSpec, fold: Fold
    ) -> tuple[ModelSpec, FoldFeatures, SearchProblem] | None:
        """Return the spec with its sizes, its features and its problem, unless it cannot fit."""
        budget = spec.share * self.budget
        room = budget if budget == inf else budget // ALIGNMENT * ALIGNMENT
        whole = self.problem._replace(room=room - self.reader_bytes)
        n_columns = spec.columns_within(whole, fold.column_bytes)
        count = n_columns or self.problem.n_inputs
        if not self.features.offers(spec.view) or count * self.features.least_column_bytes > budget:
            return None
        features = fold.through(n_columns, spec.view)
        room -= self.reader_bytes + features.n_bytes
        data = features.train.data
        problem = self.problem._replace(
            n_rows=len(data), n_inputs=data.X.shape[1], is_sparse=data.is_sparse, room=room
        )
        return (sized, features, problem) if (sized := spec.sized(problem)) else None

    def job_on(
        self, spec: ModelSpec, fold: Fold, effort: float, earlier: ModelScore | None = None
    ) -> Callable[[], ModelScore | None] | None:
        """Return the trial to run. An `earlier` score serves if the effort changes nothing."""
        if (sized := self.sized(spec, fold)) is None:
            return None
        spec, features, problem = sized
        if earlier is not None and earlier.n_steps == spec.n_steps(problem, effort):
            return lambda: earlier
        steps, n_bytes = (
            [*self.features.reader.steps, *features.steps],
            self.reader_bytes + features.n_bytes,
        )
        return partial(
            _trial,
            spec,
            features._replace(steps=steps, n_bytes=n_bytes),
            problem,
            effort,
            fold.held_out,
        )


def _trial(
    spec: ModelSpec,
    features: FoldFeatures,
    problem: SearchProblem,
    effort: float,
    held_out: HeldOut,
) -> ModelScore | None:
    began = perf_counter()
    if (model := spec.train(features.train, problem, effort)) is None:
        return None
    seconds, steps = (
        perf_counter() - began,
        [*features.steps, *model.steps()] if held_out.scorer else [],
    )
    score = held_out.score(model.predictor, features.held, steps)
    return ModelScore(
        **vars(score),
        model=model,
        front=features.steps,
        X=features.held,
        n_bytes=features.n_bytes + model.n_bytes,
        n_steps=spec.n_steps(problem, effort),
        seconds=seconds,
    )
