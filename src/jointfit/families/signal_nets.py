"""The training of a `SignalModel` whose sizes are settled, and its fitted steps."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from jointfit.families.base import TrainingRows
from jointfit.families.linear import last_linear
from jointfit.families.training import compact, descend, fitted_stage
from jointfit.maps import Activation, Affine, Composed
from jointfit.maps.filters import Framing
from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.rows import in_pieces
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.jitter import Jitter
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages import Constrained, Dense, Filters, Pooled
from jointfit.stages.dense import DenseFit
from jointfit.stages.filters import FiltersFit, FiltersUnit, first_bank
from jointfit.stages.words.pooled import PooledFit
from jointfit.stages.words.pooled_unit import PooledUnit
from jointfit.stages.words.shaped import channel_moments

RELU = Activation("relu")
SAMPLE_VALUES = 2**17
# In place of what a fit needs only while it trains.
NONE: Any = None
BATCH_ROWS, RATE, FILTER_RATE = 32, 0.1, 0.03


@dataclass(frozen=True)
class SignalNet:
    """`Filters`, unless the `framing` is plain, then a pooled `Dense`, and a `Linear`."""

    framing: Framing
    windows: Windows
    n_units: int
    bits: int | None

    @property
    def has_filters(self) -> bool:
        return self.framing.frame > 1

    @property
    def n_pooled(self) -> int:
        return self.n_units * prod(self.windows.regions)

    @property
    def work(self) -> int:
        """About what training takes for one row, in multiplications of filters."""
        pooled = prod(self.windows.positions) * self.n_units * (1.5 * self.windows.width + 10)
        return int(self.framing.work + pooled + 10 * prod(self.framing.shape))

    def trained(self, rows: TrainingRows, n_steps: int, ridge: float, jitter: Jitter) -> list[Any]:
        first, *others = self._untrained(rows, n_steps, ridge)
        units = [replace(first, jitter=jitter), *others]
        return descend(units, rows, rows.settings.task.objective())

    def _untrained(self, rows: TrainingRows, n_steps: int, ridge: float) -> list[Any]:
        task, seed, blocks = rows.settings.task, rows.settings.seed, rows.rows()
        some = blocks.sample(SAMPLE_VALUES // blocks.n_features + 32, seed)
        X, weight = (
            blocks.collect(lambda block: block.raw, some).astype(np.float32),
            rows.weight[some],
        )
        schedule, units = TrainingSchedule(n_steps, BATCH_ROWS, RATE), list[Any]()
        if self.has_filters:
            bank = first_bank(self.framing, X, weight, seed)
            units.append(FiltersUnit(bank, schedule=schedule._replace(rate=FILTER_RATE)))
            X = bank(X)
        width, random = self.windows.width, np.random.default_rng(seed)
        W = random.standard_normal((width, self.n_units)) / width**0.5
        first = Affine(W, np.zeros(self.n_units), np.zeros(width))
        moments = channel_moments(X, weight, self.windows.shape[-1])
        pooling = Pooling(self.windows, *moments, Composed((first, RELU)), self.n_units, "both")
        inner = Readout(None, first, np.full(width, ridge), after=Composed((RELU,)))
        bias = task.best_constant(blocks).clip(-20, 20)
        last = Affine(np.zeros((self.n_pooled, len(bias))), bias, pooling(X).mean(axis=0))
        ridges, rounding = np.full(self.n_pooled, ridge), self._rounding(task.classifies)
        return [
            *units,
            PooledUnit(pooling, inner, schedule=schedule, constraints=self._rounding(True)),
            Readout(None, last, ridges, schedule=schedule, constraints=rounding),
        ]

    def _rounding(self, are_alike: bool) -> dict[str, Projector]:
        limits = WeightLimits(self.bits, coded_steps=are_alike)
        return {"weights": Projector(limits)} if self.bits else {}

    def stages(self, units: list[Any], rows: TrainingRows) -> list[Any]:
        (*filters, pooled, last), framing = units, self.framing
        stages, ridge = [], float(f"{last.ridge[0]:.2g}")
        for unit in filters:
            names = "shape", "length", "frame", "stride"
            sizes = {name: getattr(framing, name) for name in names}
            stage = Filters(framing.n_filters, shared=framing.is_shared, **sizes)
            shape = prod(framing.shape), stage._width
            stages.append(
                fitted_stage(stage, FiltersFit(NONE, NONE, unit.bank, NONE), shape, None, {})
            )
        return [
            *stages,
            self._pooled(pooled, ridge),
            last_linear(last.affine, ridge, rows, self.bits, last.codes),
        ]

    def _pooled(self, unit: Any, ridge: float) -> Pooled:
        windows, dense = self.windows, Dense(self.n_units, activation="relu", ridge=ridge)
        window, stride, regions = (
            one if len({*one}) > 1 else one[0]
            for one in (windows.window, windows.stride, windows.regions)
        )
        stage = Pooled(dense, windows.shape, window, stride=stride, regions=regions, pooling="both")
        affine = compact(unit.inner.affine) if self.bits else unit.inner.affine
        inner = DenseFit(NONE, unit.inner.ridge, False, None, affine, RELU)
        fit = PooledFit(NONE, NONE, unit.pooling, inner, NONE, NONE)
        stage = fitted_stage(stage, fit, (prod(windows.shape), self.n_pooled), None, {})
        if self.bits:
            stage.stage = Constrained(dense, bits=self.bits)
            stage.stage_ = fitted_stage(dense, inner, affine.weight.shape, self.bits, unit.codes)
        return stage


class InPieces(NamedTuple):
    """The map of trained units, which is given few rows at a time as floats."""

    units: list[Any]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        *filters, pooled, last = self.units
        pooling = replace(pooled.pooling, inner=Composed((pooled.inner.affine, RELU)))
        function = Composed((*(one.bank for one in filters), pooling, last.affine))
        size = 4 * SAMPLE_VALUES // X.shape[1]
        return in_pieces(lambda X: function(X.astype(np.float32)), X, size)
