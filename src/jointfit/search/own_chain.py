"""A user's chain under a budget: only its bits and its "auto" sizes are open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from math import inf
from numbers import Integral
from typing import Any, Self

from sklearn.base import clone

from jointfit.families.base import SearchProblem, TrainingRows
from jointfit.families.chains import in_sequence, model_of
from jointfit.families.prototypes import Centres, likely_axes
from jointfit.families.target import NO_LIMITS, Target
from jointfit.features.base import Features
from jointfit.features.given import GivenFeatures
from jointfit.features.table import ENCODER
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.budget import Cost
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import AFFINE_REDUCERS, Chain, read_chain
from jointfit.nested.flow import ignores_targets
from jointfit.search.chains.together import train_together, trains_together
from jointfit.search.chains.training import Training
from jointfit.search.chains.validation import plan_validation
from jointfit.search.folds import Meter
from jointfit.search.lineups import Lineup
from jointfit.search.models import Rules
from jointfit.search.trials import ALIGNMENT, Entrants
from jointfit.stages import Constrained, Filters, Linear, Prototypes
from jointfit.stages.foreign import is_linear
from jointfit.steps import Step

BITS = 8, 6, 5, 4, 3, 2
MEASURING_STEPS = 3


@dataclass(frozen=True)
class OwnChain(Centres):
    """Every step of `chain` that can take few bits does, and the others count as they are.

    Without `bits`, it is the plain pipeline. `measure` gives the whole cost with fitted steps.
    """

    chain: tuple[Step, ...] = field(default=(), compare=False)
    measure: Any = field(default=None, compare=False)
    validation_fraction: Any = "auto"

    @property
    def family(self) -> str:  # type: ignore[override]
        return "the given chain" if self.bits else "the given chain in floats"

    @property
    def has_open_sizes(self) -> bool:
        return any(_is_open(step) for _, step in self.chain)

    def sized(self, problem: SearchProblem, *_: Any) -> Self:
        """Only training shows whether it fits."""
        return self

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Any:
        limits, target, too_large = problem.target.limits, problem.target, None
        may_grow = self.has_open_sizes
        while repr(steps := self._steps_within(problem._replace(target=target))) != too_large:
            # A schedule of any length leaves about the same cost, so a very short one tells it.
            fitted, is_trained = self._fitted(steps, rows, MEASURING_STEPS)
            spare = _spare_bytes(cost := self.measure(fitted), limits)
            if spare >= 0 and not (may_grow and ALIGNMENT < spare < inf):
                if not is_trained:
                    fitted = self._fitted(steps, rows, self.n_steps(problem, effort))[0]
                    spare = _spare_bytes(cost := self.measure(fitted), limits)
                if spare >= 0:
                    return model_of(fitted, cost.data - problem.target.front_bytes)
            # Sizes are planned for floats, and integers mostly take less.
            n_bytes = min(target.room + target.front_bytes, 2 * cost.data) + spare - ALIGNMENT
            target = target._replace(limits=limits._replace(data=n_bytes, flash=inf))
            may_grow, too_large = False, repr(steps) if spare < 0 else None
        return None

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        return super().n_steps(problem, effort) if self.bits else 1

    def least_cost(self, rows: TrainingRows, problem: SearchProblem) -> Any:
        steps = self._steps_within(problem._replace(target=Target(NO_LIMITS._replace(data=0))))
        return self.measure(self._fitted(steps, rows, MEASURING_STEPS)[0])

    def _fitted(
        self, steps: list[Step], rows: TrainingRows, n_steps: int
    ) -> tuple[list[Step], bool]:
        """Return the fitted steps, and whether their training took no account of `n_steps`."""
        settings, data = replace(rows.settings, verbose=0), rows.data
        chain = read_chain(steps, classify=settings.task.classifies, seed=settings.seed, warn=False)
        if trains_together(chain):
            return train_together(chain, data, settings, n_steps), False
        if not self.bits:
            return in_sequence(steps, rows), True
        validation = plan_validation(
            data, settings.task, self.validation_fraction, [], settings.seed
        )
        (training := Training(chain, settings, data, validation, None)).run()
        return [*training.steps], True

    def _steps_within(self, problem: SearchProblem) -> list[Step]:
        if not self.bits:
            return [*self.chain]
        steps = []
        for at, (name, step) in enumerate(self.chain):
            stage = _as_stage(step, is_last=at == len(self.chain) - 1)
            steps.append(Step(name, self._constrained(stage, problem)))
            if isinstance(width := getattr(stage, "_width", None), Integral):
                problem = problem._replace(n_inputs=int(width), is_sparse=False)
        return steps

    def _constrained(self, step: Any, problem: SearchProblem) -> Any:
        if _is_open(step):
            stage, bits = self._filling(_inner(step), problem)
            if isinstance(step, Constrained):
                return clone(step).set_params(stage=stage, bits=step.bits or bits)
            return Constrained(stage, bits=bits)
        if isinstance(step, Constrained):
            return clone(step).set_params(bits=step.bits or self.bits)
        if isinstance(step, Filters):  # whose taps take a byte each in integers
            return Constrained(step, bits=MOST_BITS)
        if _takes_bits(step):
            return Constrained(step, bits=self.bits)
        if _takes_bits(inner := getattr(step, "stage", None)) or isinstance(inner, Constrained):
            return clone(step).set_params(stage=self._constrained(inner, problem))
        return step

    def _filling(self, stage: Prototypes, problem: SearchProblem) -> tuple[Prototypes, Any]:
        """Return the stage with sizes in place of "auto", and its bits, to fill the room if any."""
        spec = Centres(
            bits=self.bits,
            n_axes=self.n_axes if stage.n_axes == "auto" else int(stage.n_axes),
            width=stage.n_components or 0,
        )
        counts = None if stage.n_prototypes == "auto" else (int(stage.n_prototypes),) * 2
        least = counts[0] if counts else max(problem.task.width * problem.has_classes, 2)
        spec = spec.sized(problem, counts) or replace(
            spec, n_axes=min(spec.n_axes, problem.n_inputs), axes_bits=LEAST_BITS, count=least
        )
        n_axes = spec.n_axes if stage.n_axes == "auto" else stage.n_axes
        sized = clone(stage).set_params(n_prototypes=spec.count, n_axes=n_axes)
        return sized, spec.all_bits(bool(spec.width) or not problem.has_classes)

    def neighbours(self) -> Iterator[Self]:
        near = super().neighbours() if self.has_open_sizes else ()
        return (spec for spec in near if spec.strength == self.strength)

    def shrunk(self, share: float) -> Self:
        if self.has_open_sizes or not self.bits:
            return super().shrunk(share)
        return replace(self, bits=max(round(self.bits * share**0.7), LEAST_BITS))


@dataclass
class OwnChainLineup(Lineup):
    """The `encoders` read X, if that is a table, and become the first steps."""

    chain: Chain
    validation_fraction: Any
    meter: Meter
    encoders: Sequence[Any] = ()

    subject = "this chain"
    # Floats take the place of few bits only where they are clearly better.
    rules = Rules(tie=2.0)

    def __post_init__(self) -> None:
        chain, (name, last) = self.chain, self.chain.last
        # The user's first steps, as far as they may learn from the held-out rows.
        self._first = [*takewhile(lambda step: ignores_targets(step.estimator), chain.frozen)]
        steps = (*chain.body[len(self._first) :], Step(name, as_stage(last) or last))
        self._spec = OwnChain(chain=steps, validation_fraction=self.validation_fraction)

    @property
    def n_folds(self) -> int:
        """With only its bits open, a chain has little to choose."""
        return super().n_folds if self._spec.has_open_sizes else 1

    def features(self, X: Any, has_gaps: bool) -> Features:
        first = map(Step, (ENCODER, "table_scaler"), self.encoders)
        return GivenFeatures(X, [*first, *self._first], shortens=True)

    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        reader = entrants.features.reader.steps
        spec = replace(self._spec, measure=lambda steps: self.meter.cost([*reader, *steps]))
        if spec.has_open_sizes:
            sizes = [*likely_axes(entrants.problem), (LEAST_BITS, 1)]
            *opening, least = (replace(spec, bits=bits, n_axes=n_axes) for bits, n_axes in sizes)
            return opening, [least]
        # Few bits cannot hold the weights of strongly correlated columns, as floats can.
        *body, (_, last) = spec.chain
        is_plain = not any(hasattr(step, "_traits") for _, step in body)
        is_plain &= is_linear(last) or type(last) is Linear
        floats = replace(spec, bits=None, is_baseline=True)
        return [floats] * is_plain, [replace(spec, bits=bits) for bits in BITS]

    def least_limits(self, entrants: Entrants) -> Cost:
        spec = self.specs(entrants)[1][-1]
        rows = entrants.folds[0].through(None, spec.view).train
        return Cost(*spec.least_cost(rows, entrants.problem))


def _spare_bytes(cost: Cost, limits: Cost) -> float:
    """Return by how much the data may grow. Fewer bytes are fewer prototypes, and so less time."""
    others = cost.load(limits._replace(data=inf, flash=inf))
    spare = min(limits.data - cost.data, limits.flash - cost.flash)
    return float(min(spare, cost.data * (1 / others - 1)) if others > 1 else spare)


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
