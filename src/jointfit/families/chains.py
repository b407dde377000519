"""Chains of stages that only a search without a limit tries, since their sizes are their own."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.extmath import randomized_svd

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.lifted import TraceNormClassifier
from jointfit.nested.chain import read_chain
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.rows import Place
from jointfit.stages import RBF, Linear, LowRank
from jointfit.stages.rbf import MOST_CENTERS
from jointfit.steps import Step, named

MOST_WIDTH = 32
MANY_CLASSES, MANY_TARGETS = 50, 4
# An autoencoder's code has as many numbers as this share of the variance needs in PCA.
CODE_VARIANCE, MOST_CODE = 0.8, 20
# No centre is the mean of fewer rows, so that the model holds none as it is.
ROWS_PER_CENTER = 3
# In a tie, which goes to the smaller model, such a chain is taken for the larger.
UNCOUNTED = 2**30


@dataclass(frozen=True)
class StageChain(ModelSpec):
    """Steps that a trial fits in sequence. If they win, they are trained as a user's would be."""

    name: str = ""
    steps: tuple[Any, ...] = field(default=(), compare=False)

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        task = problem.task
        if problem.has_limit:
            return
        last: Any = LogisticRegression(max_iter=1000) if task.classifies else Linear()
        last = OneVsRestClassifier(last) if task.multilabel else last
        width = min(
            task.width - problem.has_classes, problem.n_rows // (2 * ROWS_PER_CENTER), MOST_WIDTH
        )
        yield cls(name="an RBF network", steps=(_rbf(problem, max(width, 1)), last))
        if task.width < (MANY_CLASSES if problem.has_classes else MANY_TARGETS):
            return
        if task.classifies and problem.place is Place.MEMORY:
            sparse_alpha = "auto" if task.multilabel else None
            steps = (TraceNormClassifier(early_stopping=True, sparse_alpha=sparse_alpha),)
            yield cls(
                name="a low-rank linear model under the trace norm",
                steps=steps,
                is_baseline=problem.is_sparse,
            )
        elif not (task.classifies or problem.place is Place.DEVICE or getattr(task, "own", None)):
            yield cls(name="a low-rank linear model under the trace norm", steps=(LowRank(),))

    @classmethod
    def autoencoders(cls, problem: SearchProblem, X: Any) -> Iterator[Self]:
        """X is a sample of the rows, which tells how wide the code must be."""
        X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
        X = X - X.mean(axis=0)
        most = max(min(MOST_CODE, X.shape[1] // 2, len(X) // (2 * ROWS_PER_CENTER)), 1)
        explained = np.cumsum(randomized_svd(X, most, random_state=0)[1] ** 2)
        width = min(int(np.sum(explained < CODE_VARIANCE * np.sum(X**2))) + 1, most)
        code, decoder = f"code of {width} number(s)", _rbf(problem, None)
        yield cls(
            name=f"a linear {code} with a linear decoder",
            steps=(Linear(width), Linear()),
            is_baseline=True,
        )
        yield cls(name=f"a linear {code} with an RBF decoder", steps=(Linear(width), decoder))
        yield cls(name=f"an RBF {code} with an RBF decoder", steps=(_rbf(problem, width), decoder))

    @property
    def family(self) -> str:
        return self.name

    @property
    def is_trained_as_chain(self) -> bool:
        return len(self.steps) > 1

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return tuple(step.name for step in named(self.steps))

    def sized(self, problem: SearchProblem) -> Self:
        return self

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model | None:
        try:
            return model_of(in_sequence(named(self.steps), rows), UNCOUNTED)
        except ValueError:  # these rows are too few for it
            return None

    def neighbours(self) -> Iterator[Self]:
        yield from ()


def _rbf(problem: SearchProblem, width: int | None) -> RBF:
    count = min(
        problem.n_rows // ROWS_PER_CENTER, 30 * 2 ** min(problem.n_inputs, 10), MOST_CENTERS
    )
    return RBF(width, n_centers=max(count, 1), rows_per_center=ROWS_PER_CENTER)


def in_sequence(steps: list[Step], rows: TrainingRows) -> list[Step]:
    """Fit the steps one after another."""
    settings, flow = replace(rows.settings, init="auto"), Flow((), rows.data)
    chain = read_chain(steps, classify=settings.task.classifies, seed=settings.seed, warn=False)
    for step in chain.body:
        flow = flow.through(step, settings)
    return [*flow.steps, head_for(chain, settings.task).fit(flow.train, settings)]


def model_of(steps: list[Step], n_bytes: int) -> Model:
    return Model(Pipeline(steps), n_bytes, lambda: steps)
