"""Trials of model specs: what runs on a thread or a worker, and what prepares it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from time import perf_counter
from typing import Any

from jointfit.families.base import Model, ModelSpec, SearchProblem
from jointfit.families.target import Target
from jointfit.features.base import Features
from jointfit.holdout import is_imbalanced
from jointfit.integer.budget import Cost
from jointfit.integer.inputs import ReaderUsage
from jointfit.rows import Place
from jointfit.search.folds import ALIGNMENT, Fold, FoldFeatures, Meter, measure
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
    target: Target
    meter: Meter | None

    def all_steps(self) -> list[Step]:
        return [*self.front, *self.model.steps()]

    @cached_property
    def cost(self) -> Cost:
        """Only with a budget. That of a model in integers follows from its shape."""
        assert self.meter is not None
        usage = self.model.usage
        return self.meter.cost(self.all_steps()) if usage is None else self.target.cost(usage)


@dataclass
class Entrants:
    """Sizes specs for what their features leave of the limits, and makes their jobs.

    Attributes
    ----------
    limits : Cost
        For the features and the model together. They may be infinite.
    """

    features: Features
    folds: list[Fold]
    limits: Cost
    place: Place
    _known: dict[Any, ModelSpec] = field(default_factory=dict, init=False)
    _sized: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def reader_bytes(self) -> int:
        """Those of a reader in floats."""
        fold = self.folds[0]
        return measure(self.features.reader.steps, fold.data.X) if fold.meter else 0

    @cached_property
    def problem(self) -> SearchProblem:
        """That of all rows and columns, for which families propose their specs."""
        fold, columns = self.folds[0], self.features.columns
        rows, task = replace(fold.data, X=columns), fold.settings.task
        shape, each = (len(rows), columns.shape[1], rows.is_sparse), self.features.column_bytes
        problem = SearchProblem(
            task, *shape, Target(), each, self.place, is_imbalanced(task.strata(rows.y))
        )
        problem = problem._replace(
            text_share=self.features.text_share,
            shape=self.features.shape,
            roughness=self.features.roughness,
        )
        if fold.meter is None:
            return problem
        front = None
        if min(self.limits[1:]) < inf:
            front = fold.through(None, self.features.view).front
        chip, n_bytes = fold.meter.budget.chip, 0 if front else self.reader_bytes
        return problem._replace(
            target=Target(self.limits, chip, n_bytes, front, fold.meter.kind, problem.n_outputs)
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
        if (spec, id(fold)) not in self._sized:
            self._sized[spec, id(fold)] = self._sized_anew(spec, fold)
        return self._sized[spec, id(fold)]

    def _sized_anew(self, spec: ModelSpec, fold: Fold) -> Any:
        limits = Cost(*(spec.share * one for one in self.limits))
        n_columns = spec.columns_within(
            self.problem, lambda count: self._target(limits, *fold.front_of(count))
        )
        least = (n_columns or self.problem.n_inputs) * self.features.least_column_bytes
        if not self.features.offers(spec.view) or least > min(limits[:2]):
            return None
        features = fold.through(n_columns, spec.view)
        data, target = features.train.data, self._target(limits, features.n_bytes, features.front)
        problem = self.problem._replace(
            n_rows=len(data), n_inputs=data.X.shape[1], is_sparse=data.is_sparse, target=target
        )
        return (sized, features, problem) if (sized := spec.sized(problem)) else None

    def _target(self, limits: Cost, n_bytes: int, front: ReaderUsage | None) -> Target:
        if front is None:
            n_bytes += self.reader_bytes
            limits = limits._replace(
                data=limits.data if limits.data == inf else limits.data // ALIGNMENT * ALIGNMENT
            )
        return self.problem.target._replace(limits=limits, front_bytes=n_bytes, front=front)

    def job_on(
        self, spec: ModelSpec, fold: Fold, effort: float, earlier: ModelScore | None = None
    ) -> Callable[[], ModelScore | None] | None:
        """Return the trial to run. An `earlier` score serves if the effort changes nothing."""
        if (sized := self.sized(spec, fold)) is None:
            return None
        spec, features, problem = sized
        if earlier is not None and earlier.n_steps == spec.n_steps(problem, effort):
            return lambda: earlier
        features = features._replace(steps=[*self.features.reader.steps, *features.steps])
        return partial(_trial, spec, features, problem, effort, fold.held_out, fold.meter)


def _trial(
    spec: ModelSpec,
    features: FoldFeatures,
    problem: SearchProblem,
    effort: float,
    held_out: HeldOut,
    meter: Meter | None,
) -> ModelScore | None:
    began = perf_counter()
    if (model := spec.trained(features.train, problem, effort)) is None:
        return None
    seconds, steps = (
        perf_counter() - began,
        [*features.steps, *model.steps()] if held_out.scorer else [],
    )
    score = held_out.score(model.predictor, features.held, steps)
    trial = ModelScore(
        **vars(score),
        model=model,
        front=features.steps,
        X=features.held,
        n_bytes=problem.target.front_bytes + model.n_bytes,
        n_steps=spec.n_steps(problem, effort),
        seconds=seconds,
        target=problem.target,
        meter=meter,
    )
    # A model in floats was sized for its bytes alone.
    limits = problem.target.limits._replace(data=inf, flash=inf)
    return None if min(limits) < inf and trial.cost.load(limits) > 1 else trial
