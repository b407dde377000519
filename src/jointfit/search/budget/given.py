"""A user's chain as a design: only its bits and its "auto" sizes are open."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from sklearn.base import clone

from jointfit.graph.quantized import LEAST_BITS
from jointfit.nested.chain import AFFINE_REDUCERS
from jointfit.search.budget.families import Centres, axes_for
from jointfit.search.budget.sizes import Problem
from jointfit.stages import Constrained, Linear, Prototypes
from jointfit.stages.foreign import is_linear
from jointfit.steps import Step

BITS = 8, 6, 5, 4, 3, 2


@dataclass(frozen=True)
class Given(Centres):
    """Every step of `chain` that can take few bits does. The others count as they are."""

    chain: tuple[Step, ...] = ()
    name = "the given chain"
    is_planned = False

    @property
    def has_open_sizes(self) -> bool:
        return any(_is_open(step) for _, step in self.chain)

    @property
    def is_settled(self) -> bool:
        return not self.has_open_sizes

    def steps(self, problem: Problem, room: int) -> list[Any]:
        steps = []
        for at, (name, step) in enumerate(self.chain):
            stage = _as_stage(step, is_last=at == len(self.chain) - 1)
            steps.append((name, self._constrained(stage, problem, room)))
            if isinstance(width := getattr(stage, "_width", None), Integral):
                problem = problem._replace(n_inputs=int(width), is_sparse=False)
        return steps

    def _constrained(self, step: Any, problem: Problem, room: int) -> Any:
        if _is_open(step):
            stage = _inner(step)
            filled = self.filling(stage, problem, room, regardless=True)
            assert filled is not None
            if step is stage:
                return filled
            return clone(step).set_params(stage=filled.stage, bits=step.bits or filled.bits)
        if isinstance(step, Constrained):
            return clone(step).set_params(bits=step.bits or self.bits)
        if _takes_bits(step):
            return Constrained(step, bits=self.bits)
        if _takes_bits(inner := getattr(step, "stage", None)) or isinstance(inner, Constrained):
            return clone(step).set_params(stage=self._constrained(inner, problem, room))
        return step

    def neighbours(self) -> Iterator[Self]:
        return super().neighbours() if self.has_open_sizes else iter(())

    def shrunk(self, share: float) -> Self:
        if self.has_open_sizes:
            return super().shrunk(share)
        return replace(self, bits=max(round(self.bits * share**0.7), LEAST_BITS))


def given_designs(chain: tuple[Step, ...], problem: Problem, budget: int, room: int) -> list[Given]:
    """Return the designs that open the race and, after them, ever smaller ones to fall back on."""
    plain = Given(budget, chain=chain)
    if not plain.has_open_sizes:
        return [replace(plain, bits=bits) for bits in BITS]
    sizes = [*axes_for(problem, room), (LEAST_BITS, 1)]
    return [replace(plain, bits=bits, n_axes=n_axes) for bits, n_axes in sizes]


def _inner(step: Any) -> Any:
    return step.stage if isinstance(step, Constrained) else step


def _is_open(step: Any) -> bool:
    stage = _inner(step)
    return isinstance(stage, Prototypes) and "auto" in (stage.n_prototypes, stage.n_axes)


def _takes_bits(step: Any) -> bool:
    is_plain = not getattr(step, "l1", 0) and getattr(step, "mask", None) is None
    return bool(getattr(step, "_matrices", ())) and is_plain


def _as_stage(step: Any, *, is_last: bool) -> Any:
    """Return the stage that stands for another library's linear step, or else the step."""
    if is_last:
        return Linear() if not hasattr(step, "_traits") and is_linear(step) else step
    width = getattr(step, "n_components", None)
    return (
        Linear(int(width))
        if type(step) in AFFINE_REDUCERS and isinstance(width, Integral)
        else step
    )
