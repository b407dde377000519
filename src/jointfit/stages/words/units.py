"""Words as the chain rule trains them, and the fit that holds them."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.maps.words import Assignments, WordMap
from jointfit.rows import Array, Block, Column, Rows, cast, namespace
from jointfit.solvers.centers import mean_squared_distance
from jointfit.solvers.descent import Descent
from jointfit.solvers.span import Gradients, Parameters, TrainingSchedule, Unit, Visit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.words.noise import choose_noise, with_noise

PASSES, LEAST_STEPS, MOST_STEPS = 40, 400, 1000
BATCH_ROWS, RATE = 256, 0.02
# The length of a step in the words at a rate of one, in typical standard deviations of a column.
REACH = 4.0
# A W step that stands alone takes this part of a schedule.
ROUNDS = 4


def schedule_for(n_rows: int, batch_size: int = BATCH_ROWS) -> TrainingSchedule:
    steps = int(np.clip(PASSES * n_rows // batch_size, LEAST_STEPS, MOST_STEPS))
    return TrainingSchedule(steps, batch_size, RATE)


@dataclass(frozen=True, eq=False)
class Words(Unit):
    """A word map whose "words" train, under noise of this standard deviation in each column."""

    coder: Any
    deviation: np.ndarray | None = None

    def parameters(self) -> Parameters:
        return {"words": self.coder.words}

    def coder_with(self, parameters: Parameters) -> WordMap:
        return replace(self.coder, words=parameters["words"])

    def with_parameters(self, parameters: Parameters) -> Self:
        return replace(self, coder=self.coder_with(parameters))

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        if random is not None and self.deviation is not None:
            X = with_noise(X, self.deviation, random)
        coding = self.coder_with(parameters).code(X)

        def backward(grad_output: Array) -> Gradients:
            kept = namespace(grad_output).asarray(grad_output, copy=True)
            return coding.slopes(grad_output), lambda: coding.pullback(kept)

        return Visit(coding.output, backward, X)

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        X = visit.features.astype(np.float64)
        return {"words": REACH * np.sqrt(mean_squared_distance(X, weight) / (2 * X.shape[1]))}


@dataclass(frozen=True, eq=False)
class SoftWords(Words):
    """Soft assignments, whose "log_gamma" trains too."""

    def parameters(self) -> Parameters:
        return super().parameters() | {"log_gamma": np.log(self.coder.gamma)}

    def coder_with(self, parameters: Parameters) -> Assignments:
        gamma = float(np.exp(parameters["log_gamma"]))
        return replace(self.coder, words=parameters["words"], gamma=gamma)


@dataclass(frozen=True, eq=False)
class UnitWords(Words):
    """A dictionary, whose words are those of the parameter brought to a length of one."""

    def coder_with(self, parameters: Parameters) -> WordMap:
        return replace(self.coder, words=parameters["words"] / _lengths(parameters["words"]))

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        visit, lengths = super().forward(parameters, X, random), _lengths(parameters["words"])

        def backward(grad_output: Array) -> Gradients:
            gradients, onward = visit.backward(grad_output)
            slope = gradients["words"]
            words = cast(parameters["words"] / lengths, slope)
            across = slope - namespace(slope).vecdot(slope, words)[:, None] * words
            return {"words": across / cast(lengths, slope)}, onward

        return visit._replace(backward=backward)

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        return {"words": REACH / np.sqrt(self.coder.words.shape[1])}


def _lengths(words: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(words, axis=1, keepdims=True), 1e-12)


@dataclass(frozen=True, eq=False)
class DescendingFit(Fit):
    """A fit that starts from its inputs alone, and whose W step follows its unit's gradient."""

    inputs: Column
    context: Context

    @abstractmethod
    def start(self, rows: Rows, width: int, context: Context) -> Self: ...

    def outputs(self, block: Block) -> Array:
        return self.model(self.inputs(block))

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        fit, seed = self.start(rows, 0, self.context), self.context.seed
        descent = Descent([fit.unit()], self.loss, self.inputs, seed=seed, rounds=ROUNDS)
        return fit.with_unit(descent.step(rows, targets, mu=mu)[0])


@dataclass(frozen=True, eq=False)
class WordsFit(DescendingFit):
    """`stage` finds the first words, with `_first_words`, and says how they train."""

    stage: Any
    schedule: TrainingSchedule
    noise: np.ndarray | None
    coder: WordMap | None = None

    @classmethod
    def of(cls, stage: Any, rows: Rows, inputs: Column, context: Context) -> Self:
        noise = choose_noise(rows, inputs, context)
        return cls(inputs, context, stage, schedule_for(rows.n_rows), noise)

    @property
    def model(self) -> WordMap | None:
        return self.coder

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        if self.coder is not None:
            return self
        return self.resumed(self.stage._first_words(rows, self.inputs, self.context.seed))

    def resumed(self, model: Any) -> Self:
        return replace(self, coder=model)

    def unit(self, *, fixed_inputs: bool = False) -> Words:
        return self.stage._unit_type(self.coder, self.noise, schedule=self.schedule)

    def with_unit(self, unit: Any) -> Self:
        return replace(self, coder=unit.coder)
