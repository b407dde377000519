"""Linear and low-rank models, and small nets, on the terms of texts, with as many terms as fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.families.base import ModelSpec, SearchProblem, TrainingRows
from jointfit.families.nets import RATE, Net
from jointfit.families.sizes import largest
from jointfit.families.target import Target
from jointfit.families.training import SPARSE_BATCH, descend, last_rescale, schedule_for
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.cost import Usage
from jointfit.integer.layers import product_usage, rescale_usage
from jointfit.integer.text import term_sums_usage
from jointfit.maps import Affine
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule

MOST_RANK, OUTPUT_BITS = 64, 6
# With more outputs than this, a term's weights take the fewest bits, or are of low rank.
FEW_OUTPUTS = 8
# The best rank grows as this power of the room, of which the second layer may take this share.
RANK_POWER, OUTPUT_SHARE = 0.36, 0.3
# Every step moves all weights. So a schedule has at most this many such moves, in larger batches.
MOST_MOVES, LEAST_STEPS, MOST_BATCH = 4e8, 150, 1024
# Few rows, which may be long, make this many batches.
LEAST_BATCHES, LEAST_BATCH = 16, 32
# Each round of the ranking trains such a model, and passes on this share of the terms.
PROBE_RANK, PROBE_STRENGTH, KEPT, FEW_TERMS = 32, 0.5, 1 / 3, 100
# A term's worth is the length of its weights times this power of its column's variance.
VARIANCE_POWER = 0.4


@dataclass(frozen=True)
class TextModel(Net):
    """Each term has `width` weights of `bits` bits or, without `depth`, one for each output."""

    activation: str | None = None
    strength: float = 2.0
    dropout: float = 0.4
    """The share of a text's terms that a step of training leaves out, as typos would."""

    strength_stride = 4.0

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        if not problem.text_share:
            return
        n_outputs, room = problem.n_outputs, max(problem.room, 1)
        width = min(room**RANK_POWER * n_outputs**0.25 / 3.6, MOST_RANK)
        width = max(round(min(width, OUTPUT_SHARE * room / (n_outputs * OUTPUT_BITS / 8))), 1)
        rank = min(width, n_outputs - 1)
        is_narrow = n_outputs <= (max(2 * rank, FEW_OUTPUTS) if problem.has_limit else MOST_RANK)
        if is_narrow:
            yield cls(depth=0, bits=LEAST_BITS if n_outputs > FEW_OUTPUTS else 4)
            yield cls(depth=0, bits=4, strength=8.0)
        if not is_narrow or (problem.has_limit and n_outputs > FEW_OUTPUTS):
            yield cls(bits=LEAST_BITS, width=rank)
        # In a softmax, the evidence for one class silences another. Labels need hidden units.
        if problem.task.multilabel:
            yield cls(bits=LEAST_BITS, width=max(width, FEW_OUTPUTS), activation="relu")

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

    def usage(self, problem: SearchProblem) -> Usage:
        (n_terms, width, bits), *others = self._layers(problem)
        usage = term_sums_usage(n_terms, width, bits or MOST_BITS) + last_rescale(problem)
        for _, n_outputs, bits in others:
            usage += rescale_usage(width, self.activation)
            usage += product_usage(width, n_outputs, bits or MOST_BITS, False)
        return usage

    def columns_within(self, problem: SearchProblem, target: Callable[[int], Target]) -> int | None:
        def load(count: int) -> float:
            return self.load(problem._replace(n_inputs=count, target=target(count)))

        is_open = problem.has_limit and problem.text_share
        return (largest(load, 1, 1, problem.n_inputs) or 1) if is_open else None

    def sized(self, problem: SearchProblem) -> Self | None:
        if not problem.text_share:
            return None
        if not problem.has_limit:
            return replace(self, bits=None)
        least = self.bits or LEAST_BITS
        bits = largest(lambda bits: replace(self, bits=bits).load(problem), 1, least, MOST_BITS)
        return replace(self, bits=bits) if bits else None

    def _schedule(self, problem: SearchProblem, effort: float) -> TrainingSchedule:
        n_inputs, width, _ = self._layers(problem)[0]
        full = schedule_for(problem, 1.0, RATE, n_inputs * width)
        steps = min(full.steps, max(MOST_MOVES / (n_inputs * width), LEAST_STEPS))
        size = min(round(_batch_size(problem.n_rows) * (full.steps / steps) ** 0.5), MOST_BATCH)
        return TrainingSchedule(max(round(steps * effort**0.8), LEAST_STEPS // 3), size, RATE)

    def _untrained(self, rows: TrainingRows, problem: SearchProblem) -> Iterator[Readout]:
        first, *others = super()._untrained(rows, problem)
        yield from (replace(first, dropout=self.dropout), *others)

    def neighbours(self) -> Iterator[Self]:
        yield from ModelSpec.neighbours(self)
        if self.bits:
            yield replace(self, dropout=self.dropout / 2)
            yield replace(self, bits=self.bits + 1)

    def shrunk(self, share: float) -> Self:
        width = max(round(self.width * share**RANK_POWER), 1) if self.depth else 0
        return replace(self, share=share, width=width)


def _batch_size(n_rows: int) -> int:
    return int(np.clip(n_rows // LEAST_BATCHES, LEAST_BATCH, SPARSE_BATCH))


def rank_terms(rows: TrainingRows) -> np.ndarray:
    """Return the columns, the most useful first. The worst leave, and the others train on."""
    X, task = rows.data.X, rows.settings.task
    problem = SearchProblem(task, X.shape[0], X.shape[1], True, Target())
    depth = int(problem.n_outputs > PROBE_RANK)
    spec = TextModel(strength=PROBE_STRENGTH, depth=depth, bits=None, width=PROBE_RANK)
    schedule = TrainingSchedule(LEAST_STEPS, _batch_size(problem.n_rows), RATE)
    units = [replace(one, schedule=schedule) for one in spec._untrained(rows, problem)]
    worth = np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0) ** VARIANCE_POWER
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
