"""The mean of two models of different families, each in half the room."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.features.base import View
from jointfit.integer.model import blending
from jointfit.losses.links import softmax
from jointfit.stages.blend import BlendClassifier, BlendRegressor, mean_logits
from jointfit.steps import Step


class Mean(NamedTuple):
    """The mean of predictors, with the methods by which a step is judged."""

    members: list[Any]

    @property
    def classes_(self) -> np.ndarray:
        return self.members[0].classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(mean_logits([member.predict_proba(X) for member in self.members]))

    def predict(self, X: Any) -> np.ndarray:
        return np.mean(
            [member.predict(X).reshape(X.shape[0], -1) for member in self.members], axis=0
        )


@dataclass(frozen=True)
class Blended(ModelSpec):
    """Both `members` read the same columns."""

    members: tuple[ModelSpec, ...] = ()

    family = "a blend"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        """None opens the race, which must first show what is worth blending."""
        yield from ()

    @classmethod
    def pairs(cls, leaders: list[ModelSpec]) -> Iterator[Self]:
        for pair in combinations(leaders, 2):
            members = tuple(spec.as_member() for spec in pair)
            n_columns = min((spec.n_columns for spec in members if spec.n_columns), default=None)
            scaling = next((spec for spec in pair if spec.view.clip), pair[0]).scaling
            yield cls(n_columns, scaling, members=members)

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("blend",)

    @property
    def view(self) -> View:
        views = [spec.view for spec in self.members]
        return View(self.scaling, any(one.clip for one in views), any(one.dense for one in views))

    def sized(self, problem: SearchProblem) -> Self | None:
        members = [spec.sized(_halved(problem)) for spec in self.members]
        return replace(self, members=tuple(members)) if all(members) else None  # type: ignore[arg-type]

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        return max(spec.n_steps(problem, effort) for spec in self.members)

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model | None:
        models: list[Any] = [spec.trained(rows, _halved(problem), effort) for spec in self.members]
        if not all(models):
            return None
        predictor = Mean([model.predictor for model in models])
        n_bytes, usage = sum(model.n_bytes for model in models), None
        if problem.target.front is not None:
            usage = sum((model.usage for model in models), blending(problem.n_outputs))
        return Model(predictor, n_bytes, partial(_steps, models, problem), usage)

    def neighbours(self) -> Iterator[Self]:
        yield from ()


def _halved(problem: SearchProblem) -> SearchProblem:
    return problem._replace(target=problem.target._replace(n_members=2))


def _steps(models: list[Model], problem: SearchProblem) -> list[Step]:
    kind = BlendClassifier if problem.task.classifies else BlendRegressor
    return [
        Step(
            "blend",
            kind.of([model.steps() for model in models], getattr(problem.task, "own", None)),
        )
    ]
