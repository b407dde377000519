"""What fitted steps cost on a budget's chip, and whether they ship in integers or in floats."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from jointfit.data import Data
from jointfit.estimators.runs import RunFinder, account, rows_with_gaps
from jointfit.export import cost_of
from jointfit.export.rounding import WEIGHT_BITS, WEIGHT_REACH_BITS, Rounder, TextRounder
from jointfit.export.signal_rounding import SignalRounder, reads_signals
from jointfit.features.base import View
from jointfit.features.scaler import CoarseScaler
from jointfit.features.tables.origins import origins_of
from jointfit.features.text import sole_text
from jointfit.integer.budget import Budget, Cost
from jointfit.integer.cost import Usage
from jointfit.integer.inputs import Origins, ReaderUsage
from jointfit.integer.model import IntegerNet
from jointfit.integer.rounding import NotIntegerError
from jointfit.integer.signals import signal_front
from jointfit.integer.step import IntegerStep, Run
from jointfit.integer.text import TextReader
from jointfit.integer.trees import Trees
from jointfit.steps import Step
from jointfit.tasks import Task

# Integer outputs need all targets to lie within so many of the least of their standard deviations.
MOST_SPREADS = 1000
SAMPLE_ROWS, SAMPLE_CELLS = 1000, 2**20
# Integers are clearly worse than floats if they lose this share more, and this much.
MOST_LOSS, LEAST_LOSS = 0.05, 1e-5


class Form(NamedTuple):
    """How steps ship. `net` stands in for the last `n_steps`, or else `runs` for some of them."""

    cost: Cost
    how: str
    net: IntegerNet | None = None
    n_steps: int = 0
    origins: Origins | None = None
    runs: tuple[Run, ...] = ()


@dataclass
class Meter:
    """Measures steps that were fitted to rows like `data`, which is in memory.

    Attributes
    ----------
    example : object
        A few rows, which show the kind of each column.
    holding : callable
        From fitted steps to the estimator that holds them, in floats.
    finds_unknown : bool
        Whether the model is a detector, or will have a guard.
    may_mix : bool
        Whether some steps may compute in integers and others in floats, as in a user's chain.
    """

    budget: Budget
    data: Data
    example: Any
    task: Task
    holding: Callable[[Sequence[Step]], Any]
    finds_unknown: bool = False
    may_mix: bool = False

    def __post_init__(self) -> None:
        data, shape = self.data, getattr(self.data.X, "shape", (1,))
        size = int(np.clip(SAMPLE_CELLS // np.prod(shape[1:]), 20, SAMPLE_ROWS))
        numbers = _numbers_of(data.X)
        self._has_gaps = numbers is not None and bool(np.isnan(numbers.min(initial=0)))
        self._are_whole = numbers is not None and _are_short_integers(numbers)
        if not self.task.classifies and self.task.width > 1:  # whose outputs would share a unit
            self._are_whole &= bool(abs(data.y).max() <= MOST_SPREADS * data.y.std(axis=0).min())
        gappy = rows_with_gaps(data.X) if self.may_mix else np.arange(0)
        self._gappy = data.take(gappy).X if len(gappy) else None
        self.data = data.take(data.sample(size, 0, self.task.required(data.y)))
        self._origins: dict[Any, Any] = {}

    @cached_property
    def kind(self) -> str:
        if self.task.classifies or self.task.detects:
            return "labels" if self.task.multilabel else "classes"
        return "logarithms" if self.task.has_log_link else "numbers"

    def _rounder(self, steps: Sequence[Step]) -> tuple[Rounder, int]:
        """Return it for a chain's first steps, and how many of them C has no need of."""
        first = steps[0].estimator
        if text := sole_text([step for _, step in steps]):
            return TextRounder(Origins.of_matrix(1), False, False, TextReader(text[0])), text[1]
        if reads_signals(first):
            is_whole = self._are_whole and self.kind != "logarithms"
            return SignalRounder(Origins.of_matrix(1), is_whole, True), 0
        if hasattr(first, "transformers_"):
            if first not in self._origins:
                self._origins[first] = origins_of(first)
            origins, n_skipped = self._origins[first], 1
        else:
            shape = np.shape(self.data.X)
            origins, n_skipped = Origins.of_matrix(shape[1]) if len(shape) == 2 else None, 0
        if origins is None:
            raise NotIntegerError(f"a {type(first).__name__} of this kind has no integer form")
        is_whole = self._are_whole and self.kind != "logarithms" and not origins.first.any()
        rounder = Rounder(
            origins,
            is_whole,
            self.budget.instructions is None,
            may_be_plain=not self.finds_unknown,
            has_gaps=self._has_gaps,
            saves_ram=self.budget.ram is not None,
        )
        return rounder, n_skipped

    def front(self, steps: Sequence[Step], view: View) -> ReaderUsage | None:
        """Return what the steps in front of a model take in integers, if they have such a form."""
        if view.samples:
            return signal_front(self._are_whole and self.kind != "logarithms", Usage())
        try:
            rounder, n_skipped = self._rounder(steps)
            if isinstance(rounder, TextRounder):
                return rounder.text.usage()
            if isinstance(rounder, SignalRounder):
                signals, _ = rounder.started([step for _, step in steps], self.data.X)
                return signals.usage(None, signals.takes_integers)
            if len(steps) != n_skipped + 1 or not isinstance(
                scaler := steps[-1].estimator, CoarseScaler
            ):
                return None
            extrapolates = not (view.clip or view.dense)
            reader = rounder.reader(scaler, *(WEIGHT_BITS, WEIGHT_REACH_BITS) * extrapolates)
        except NotIntegerError:
            return None
        return reader.usage(rounder.origins, reader.takes_integers)

    def cost(self, steps: Sequence[Step]) -> Cost:
        return self.form(steps).cost

    def form(self, steps: Sequence[Step]) -> Form:
        """Integers win, unless only floats fit, or they fit and are clearly better."""
        model, limits = self.holding(steps), self.budget.limits
        try:
            form, is_as_good = self._in_integers(model)
        except NotIntegerError as error:
            if not self.may_mix:
                return self._in_floats(model, str(error))
            form, is_as_good = self._in_part(model), True
            if not form.runs:
                return form
        if is_as_good and form.cost.load(limits) <= 1:
            return form
        reason = "only that fits" if is_as_good else "that is clearly more accurate"
        floats = self._in_floats(model, reason)
        return floats if floats.cost.load(limits) <= 1 else form

    def _in_floats(self, model: Any, reason: str) -> Form:
        return Form(cost_of(model, self.example, self.budget.chip), f"in floats, since {reason}")

    def _in_part(self, model: Any) -> Form:
        saves_ram = self.budget.ram is not None
        finder = RunFinder(
            model._steps, self.kind, _n_output_steps(model, 0), saves_ram, self._is_as_good
        )
        mixed = copy(model)
        mixed._runs = runs = finder.runs(self.data.X, self._gappy)
        how = account(model._steps, runs, finder.reasons)
        return Form(cost_of(mixed, self.example, self.budget.chip), how, runs=runs)

    def _is_as_good(self, rounded: IntegerStep, steps: Sequence[Step], X: Any) -> bool:
        X = deepcopy(X)  # with copy=False, a step in floats writes into it
        ours, theirs = (
            self.task.row_losses(one, X, self.data.y)[0].mean()
            for one in (rounded, Pipeline([*steps]))
        )
        return bool(ours - theirs <= MOST_LOSS * abs(theirs) + LEAST_LOSS)

    def _in_integers(self, model: Any) -> tuple[Form, bool]:
        rounder, n_skipped = self._rounder(model._steps)
        X = (
            Pipeline([*model._steps[:n_skipped]]).transform(self.data.X)
            if n_skipped
            else self.data.X
        )
        steps = [step for _, step in model._steps[n_skipped:]]
        net = rounder.net(steps, X, self.kind, _n_output_steps(model, n_skipped))
        net = _with_trees(net, is_aligned=self.budget.instructions is not None)
        forms = [
            Form(
                one.usage(rounder.origins, one.takes_integers).on(self.budget.chip),
                "in integers",
                one,
                len(steps),
                origins=rounder.origins,
            )
            for one in (net, _with_trees(net, n_buffered=0))
        ]
        form = min(forms, key=lambda form: form.cost.rank(self.budget.limits))
        return form, self._is_as_good(IntegerStep(net, steps), model._steps[n_skipped:], X)


def _n_output_steps(model: Any, n_skipped: int) -> int:
    """Return how many steps `transform` goes through, after the first `n_skipped`."""
    has_output = len(model._steps) - n_skipped > 1 or model.output_step
    return len(model._through_output()) - n_skipped if has_output else 0


def _with_trees(net: IntegerNet, **changes: Any) -> IntegerNet:
    branches = tuple(
        tuple(replace(one, **changes) if isinstance(one, Trees) else one for one in branch)
        for branch in net.branches
    )
    return replace(net, branches=branches)


def _numbers_of(X: Any) -> np.ndarray | None:
    """Return the cells that X stores, if all are numbers."""
    if hasattr(X, "dtypes") and X.ndim == 2:
        if any(dtype.kind not in "biuf" for dtype in X.dtypes):
            return None
        X = X.to_numpy(float, na_value=np.nan)
    X = sparse.csr_array(X).data if sparse.issparse(X) else np.asarray(X)
    return X if X.dtype.kind in "biuf" else None


def _are_short_integers(X: np.ndarray) -> bool:
    if X.dtype.kind != "f":
        return bool(X.min(initial=0) >= -(2**15) and X.max(initial=0) < 2**15)
    return np.array_equal(X, np.rint(X).clip(-(2**15), 2**15 - 1))
