"""Detectors of outliers: prototypes, on learned axes or on the columns themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.sizes import FLOAT, largest, whole_bytes
from jointfit.features.base import View
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.cost import Usage
from jointfit.integer.unknown import MOST_LEVELS, Shape
from jointfit.stages.nearest import ROUNDS, NearestPrototype, even_slopes, fit_distance
from jointfit.steps import Step

MOST_AXES, MOST_PROTOTYPES, ROWS_PER_PROTOTYPE = 75, 500, 6
# The shares of the room, and of the inputs' number, that the axes may take.
AXES_SHARES = 0.4, 0.65, 0.85
# Without axes, the means also say where each column's grid begins.
GRID_BITS = 6


@dataclass(frozen=True)
class Detector(ModelSpec):
    """The axes take `axes_share` of the limits. The bits of `shape` are the fewest."""

    shape: Shape = Shape()  # noqa: RUF009
    axes_share: float = 0.0

    family = "the nearest prototype"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        for spec in cls._shapes(problem):
            yield replace(spec, shape=spec.shape.for_pooled()) if problem.shape else spec

    @classmethod
    def _shapes(cls, problem: SearchProblem) -> Iterator[Self]:
        for bits in (3, 4) if problem.has_limit else (MOST_BITS,):
            yield cls(shape=Shape(count=1, bits=bits, mean_bits=GRID_BITS))
        for share in AXES_SHARES:
            for bits in (3, 5) if problem.has_limit else (MOST_BITS,):
                yield cls(shape=Shape(1, bits, 1, max(bits - 1, 4)), axes_share=share)

    @classmethod
    def smallest(cls) -> Iterator[Self]:
        yield from (cls(shape=Shape(mean_bits=bits)) for bits in (4, 0))

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("nearestprototype",)

    @property
    def view(self) -> View:
        return View(self.scaling, clip=False, dense=True)

    def usage(self, problem: SearchProblem) -> Usage:
        return self.shape.usage(problem.n_inputs)

    def n_bytes(self, problem: SearchProblem) -> int:
        """In floats, the decoder has its own copy of the axes."""
        (n_axes, axes_bits, count, bits, *_), n_inputs = self.shape, problem.n_inputs
        axes, width = whole_bytes(n_inputs * n_axes * axes_bits), n_axes or n_inputs
        centres = whole_bytes(count * width * bits) + FLOAT * width * bool(count)
        return FLOAT * (n_inputs * (1 + self.shape.has_gains) + 2) + 2 * axes + centres

    def sized(self, problem: SearchProblem) -> Self | None:
        def load(shape: Shape) -> float:
            return replace(self, shape=shape).load(problem)

        def grown(shape: Any, name: str, most: int, room: float = 1.0) -> Shape:
            least = getattr(shape, name)
            size = largest(lambda size: load(shape._replace(**{name: size})), room, least, most)
            return shape._replace(**{name: size or least})

        finest = min((MOST_LEVELS // problem.n_inputs).bit_length() - 1, MOST_BITS)
        shape = self.shape._replace(axes_bits=min(self.shape.axes_bits, finest))
        most_axes = int(self.axes_share * min(problem.n_inputs, problem.n_rows, MOST_AXES))
        if (shape.n_axes and (finest < LEAST_BITS or not most_axes)) or (base := load(shape)) > 1:
            return None
        if shape.n_axes:
            shape = grown(shape, "n_axes", most_axes, base + self.axes_share * (1 - base))
        if shape.count:
            shape = grown(
                shape, "count", min(problem.n_rows // ROWS_PER_PROTOTYPE, MOST_PROTOTYPES)
            )
            shape = grown(grown(shape, "bits", MOST_BITS), "axes_bits", finest)
        return replace(self, shape=shape, axes_share=0.0)

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        """Every fit is a full one, so that the trials' scores can set the threshold."""
        return ROUNDS

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        slopes = rows.shared(_slopes) if self.shape.has_gains else 1.0
        distance = fit_distance(rows.data.X, self.shape, rows.settings.seed, slopes)
        step = NearestPrototype.holding(distance)
        return self.model(problem, step, lambda: [Step("nearestprototype", step)])

    def neighbours(self) -> Iterator[Self]:
        yield from ()


def _slopes(rows: TrainingRows) -> Any:
    return even_slopes(rows.data.X, rows.settings.seed)
