"""Linear and low-rank models of the terms of texts, with as many terms as fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Self

import numpy as np

from jointfit.families.base import ModelSpec, SearchProblem, TrainingRows
from jointfit.families.nets import RATE, Net
from jointfit.families.sizes import largest
from jointfit.families.training import descend, schedule_for
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.maps import Affine
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule

# Leaving out terms is also what a typo does.
DROPOUT = 0.4
MOST_RANK, OUTPUT_BITS = 64, 6
# Every step moves all weights. So a schedule has at most this many such moves, in larger batches.
MOST_MOVES, LEAST_STEPS, MOST_BATCH = 4e8, 150, 1024
# Each round of the ranking trains this model, and passes on this share of the terms.
PROBE_RANK, PROBE_SCHEDULE, KEPT, FEW_TERMS = 32, TrainingSchedule(150, 256, RATE), 1 / 3, 1000
# A term's worth is the length of its weights times this power of how many texts have it.
FREQUENCY_POWER = 0.4


@dataclass(frozen=True)
class TextModel(Net):
    """Each term has `width` weights of `bits` bits or, without `depth`, one for each output."""

    activation: str | None = None
    strength: float = 2.0

    strength_stride = 4.0

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        if not problem.text_share:
            return
        n_outputs = problem.n_outputs
        # The rank that does best grows with the room and with the outputs.
        rank = round(min((problem.room * n_outputs) ** 0.37 / 7.5, 6 * n_outputs**0.5, MOST_RANK))
        if n_outputs <= 2 * rank and (n_outputs <= MOST_RANK or problem.has_limit):
            bits = LEAST_BITS if n_outputs > 8 else 4
            yield from (cls(depth=0, bits=bits, strength=strength) for strength in (2.0, 8.0))
        if n_outputs > (8 if problem.has_limit else MOST_RANK) or n_outputs > 2 * rank:
            yield cls(bits=LEAST_BITS, width=max(min(rank, n_outputs - 1), 1))

    @classmethod
    def smallest(cls) -> Iterator[Self]:
        yield from (cls(depth=depth, bits=LEAST_BITS, width=depth) for depth in (0, 1))

    @property
    def family(self) -> str:
        return f"{super().family} of terms"

    def _layers(self, problem: SearchProblem) -> list[tuple[int, int, int | None]]:
        first, *others = super()._layers(problem)
        later = self.bits and max(self.bits, OUTPUT_BITS)
        return [first, *((n_inputs, n_outputs, later) for n_inputs, n_outputs, _ in others)]

    def _by_inputs(self, problem: SearchProblem, k: int) -> bool:
        """A step for each term would cost as much as four more weights, and gains less."""
        return False

    def columns_within(self, problem: SearchProblem, cost: Callable[[int], float]) -> int | None:
        def size(count: int) -> float:
            return cost(count) + self._n_bytes(problem._replace(n_inputs=count))

        return (
            (largest(size, problem.room, 1, problem.n_inputs) or 1) if problem.has_limit else None
        )

    def sized(self, problem: SearchProblem) -> Self | None:
        if not problem.has_limit:
            return replace(self, bits=None)
        bits = largest(
            lambda bits: replace(self, bits=bits)._n_bytes(problem),
            problem.room,
            self.bits or LEAST_BITS,
            MOST_BITS,
        )
        return replace(self, bits=bits) if bits else None

    def _schedule(self, problem: SearchProblem, effort: float) -> TrainingSchedule:
        n_inputs, width, _ = self._layers(problem)[0]
        full = schedule_for(problem, 1.0, RATE, n_inputs * width)
        steps = min(full.steps, max(MOST_MOVES / (n_inputs * width), LEAST_STEPS))
        size = min(round(full.batch_size * (full.steps / steps) ** 0.5), MOST_BATCH)
        return TrainingSchedule(max(round(steps * effort**0.8), LEAST_STEPS // 3), size, RATE)

    def _untrained(self, rows: TrainingRows, problem: SearchProblem) -> Iterator[Readout]:
        first, *others = super()._untrained(rows, problem)
        yield from (replace(first, dropout=DROPOUT), *others)

    def neighbours(self) -> Iterator[Self]:
        yield from ModelSpec.neighbours(self)
        if self.bits:
            yield replace(self, bits=self.bits + 1)

    def shrunk(self, share: float) -> Self:
        return replace(
            self, share=share, width=self.depth * max(round(self.width * share**0.37), 1)
        )


def rank_terms(rows: TrainingRows) -> np.ndarray:
    """Return the columns, the most useful first. The worst leave, and the others train on."""
    X, task = rows.data.X, rows.settings.task
    problem = SearchProblem(task, X.shape[0], X.shape[1], True, inf)
    spec = TextModel(depth=int(problem.n_outputs > PROBE_RANK), bits=None, width=PROBE_RANK)
    units = [replace(one, schedule=PROBE_SCHEDULE) for one in spec._untrained(rows, problem)]
    # For numbers beside the terms, this is how far they spread.
    worth = np.bincount(X.indices, X.data**2, X.shape[1]) ** FREQUENCY_POWER
    ranking, count = np.arange(X.shape[1]), X.shape[1]
    while True:
        first, *others = descend(units, rows, task.objective(), X)
        W = first.affine.weight
        V = others[0].affine.weight if others else np.eye(W.shape[1])
        columns = np.sort(ranking[:count])
        order = np.argsort(-(np.vecdot(W @ (V @ V.T), W) ** 0.5) * worth[columns], kind="stable")
        ranking[:count] = columns[order]
        if (count := round(KEPT * count)) < FEW_TERMS:
            return ranking
        kept = np.sort(order[:count])
        affine = Affine(W[kept], first.affine.bias, np.zeros(count))
        X, units = X[:, kept], [replace(first, affine=affine, ridge=first.ridge[kept]), *others]
