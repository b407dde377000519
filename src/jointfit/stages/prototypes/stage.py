"""The stage of prototypes that learn."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointfit.losses import Loss
from jointfit.maps import ClassScores, Composed, SoftAssignment
from jointfit.rows import Array, Block, Column, Rows, cast, check_memory, namespace
from jointfit.solvers.descent import Descent
from jointfit.solvers.span import Course
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.fit import Context, Fit
from jointfit.stages.prototypes import start
from jointfit.stages.prototypes.unit import PrototypeUnit

SAMPLE_ROWS, MOST_SAMPLE_VALUES = 5000, 10_000_000
MOST_AXES = 40
ROWS_PER_PROTOTYPE, LEAST_PROTOTYPES, MOST_PROTOTYPES = 20, 16, 1000
SHARPNESS = 10.0
BATCH_SIZE, PASSES, LEAST_STEPS, MOST_STEPS, RATE = 256, 50, 300, 4000, 0.015
# A W step that goes on from an earlier one.
LATER_STEPS = 40


class Prototypes(Stage):
    """Shares each row softly among learned prototypes, and outputs the mean of their values.

    With ``z = (x - origin) @ axes_.T``, the shares are ``softmax(-gamma_ * ||z - center||^2)``.
    The axes, the centres, `gamma_` and the values all learn, by Adam steps with noise on the
    inputs. As a classifier's last step, each prototype has a class in place of a value, and a
    class's probability is the total share of its prototypes. Scale columns that are in different
    units first.

    Parameters
    ----------
    n_components : int, default=None
        The number of outputs. None: the width of the target.
    n_prototypes : int or "auto", default="auto"
        The total over all classes. "auto": one for every 20 rows, from 16 to 1,000, and at least
        two for each class.
    n_axes : int or "auto", default="auto"
        At most the number of columns. "auto": up to 40.
    random_state : int, RandomState or None, default=None
        In a chain, None takes a seed from the chain's `random_state`.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        For each centre, a row in the input's units that the axes project onto it.
    axes_ : ndarray of shape (n_axes, n_features)
    values_ : ndarray of shape (n_prototypes, n_components)
        Absent where there is `prototype_classes_`.
    prototype_classes_ : ndarray of shape (n_prototypes,)
        Only as the last step of a classifier that gives each row one class.
    gamma_ : float
    noise_ : float
        The standard deviation of the noise in training, in the input's units.
    n_components_ : int
    """

    _traits = Traits(
        chain_rule=True,
        annealed=True,
        gives_logits=True,
        reads_distances=True,
        by_sums=False,
        on_device=True,
        countable=True,
    )

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_prototypes: int | str = "auto",
        n_axes: int | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_prototypes = n_prototypes
        self.n_axes = n_axes
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "n_prototypes", Integral, 1, also="auto")
        check_number(self, "n_axes", Integral, 1, also="auto")

    def _sizes(self, n_rows: int, n_features: int, n_classes: int) -> tuple[int, int]:
        """Return the number of prototypes and of axes."""
        count = np.clip(n_rows // ROWS_PER_PROTOTYPE, LEAST_PROTOTYPES, MOST_PROTOTYPES)
        count = min(max(count, 2 * n_classes), n_rows)
        if self.n_axes != "auto" and int(self.n_axes) > n_features:
            raise ValueError(
                f"n_axes={self.n_axes} is more than {n_features} feature(s) can fill. "
                f"Set it to at most {n_features}."
            )
        return (
            int(count if self.n_prototypes == "auto" else self.n_prototypes),
            int(min(n_features, n_rows, MOST_AXES) if self.n_axes == "auto" else self.n_axes),
        )

    def _prepare(self, rows: Rows, inputs: Column, goal: Column, context: Context) -> Fit:
        random = np.random.default_rng(context.seed)
        X, T, share = _sample(rows, inputs, goal, context)
        is_one_hot = context.classes and bool(np.all(T.sum(axis=1) == 1))
        groups = T.argmax(axis=1) if is_one_hot else np.zeros(len(T), int)
        count, n_axes = self._sizes(rows.n_rows, X.shape[1], n_groups := len(np.unique(groups)))
        needs = {"the shares of the prototypes": 16 * count * max(len(T), n_axes)}
        check_memory(needs, "Lower n_prototypes")
        encodes = context.reconstructs and not context.is_last
        axes = start.find_axes(X, None if encodes else T, share, n_axes, random)
        steps = int(np.clip(PASSES * rows.n_rows // BATCH_SIZE, LEAST_STEPS, MOST_STEPS))
        Z = X @ axes.weight - axes.origin @ axes.weight
        centers, classes = start.place_prototypes(
            Z, groups * (count >= n_groups), share, count, random
        )
        unit = PrototypeUnit(
            axes.origin,
            axes.weight,
            centers,
            SHARPNESS / n_axes,
            start.choose_noise(X, T, is_one_hot, rows.n_rows),
            axes.spread,
            course=Course(steps, BATCH_SIZE, RATE),
        )
        has_classes = is_one_hot and count >= n_groups
        return PrototypesFit(
            unit, inputs, goal, axes.patterns, classes if has_classes else None, context
        )

    def _under(self, fit: Any, goal: Column, loss: Loss, width: int) -> Fit:
        if not getattr(loss, "shift_invariant", False):
            return replace(fit, loss=loss)
        if fit.classes is None:
            raise ValueError(
                f"n_prototypes={self.n_prototypes} leaves some of the {width} classes without a "
                f"prototype. It is the total, so set it to at least {width}."
            )
        unit = replace(fit.state, scores=ClassScores(fit.classes, width))
        return replace(fit, loss=loss, state=unit)

    def _describe(self, fit: "PrototypesFit") -> None:
        unit = fit.state
        self.axes_, self.gamma_, self.noise_ = unit.axes.T, unit.gamma, unit.noise
        self._patterns = np.linalg.pinv(fit.patterns @ unit.axes) @ fit.patterns
        self.__dict__.pop("values_" if unit.scores else "prototype_classes_", None)
        if unit.scores is None:
            self.values_ = unit.values + self._offset
        else:
            self.prototype_classes_ = unit.scores.classes

    def _name_classes(self, classes: np.ndarray) -> None:
        if hasattr(self, "prototype_classes_"):
            self.prototype_classes_ = classes[self.prototype_classes_]

    @property
    def prototypes_(self) -> np.ndarray:
        # For wide, sparse rows this is far larger than the model, so it is not kept.
        check_is_fitted(self)
        project, assign, _ = self._model.maps
        return project.origin + np.asarray(assign.centers) @ self._patterns

    def _count_parameters(self) -> int:
        arrays = self.axes_, self._model.maps[1].centers, getattr(self, "values_", ())
        return 1 + sum(int(np.size(array)) for array in arrays)

    def _summary(self) -> str:
        count, n_axes = self._model.maps[1].centers.shape
        return f" ({count} prototypes on {n_axes} axes)"


def _sample(
    rows: Rows, inputs: Column, goal: Column, context: Context
) -> tuple[Array, np.ndarray, np.ndarray]:
    """Return the inputs, goal and shares of weight of a sample that no rare class is lost from."""
    size = max(rows.collect(column, np.arange(1)).size for column in (inputs, goal))
    index = rows.sample(min(SAMPLE_ROWS, max(MOST_SAMPLE_VALUES // size, 500)), context.seed)
    if context.classes and len(index) < rows.n_rows:
        codes = rows.collect(lambda block: namespace(block.weight).argmax(goal(block), axis=1))
        sizes = np.bincount(codes)
        rare = np.flatnonzero(sizes[codes] * len(index) < LEAST_PROTOTYPES * rows.n_rows)
        rare = rare[np.argsort(codes[rare], kind="stable")]
        ranks = np.arange(len(rare)) - np.searchsorted(codes[rare], codes[rare])
        index = np.union1d(index, rare[ranks < LEAST_PROTOTYPES])
    weight = rows.weights(index)
    return (
        rows.collect(inputs, index),
        rows.collect(goal, index).astype(float),
        weight / weight.sum(),
    )


@dataclass(frozen=True, eq=False)
class PrototypesFit(Fit):
    """Prototypes, which have no values until the fit has started.

    Attributes
    ----------
    patterns : ndarray of shape (n_axes, features)
        The covariance of the first axes with the inputs.
    classes : ndarray of shape (n_prototypes,) or None
        The class whose rows each prototype began among.
    """

    state: PrototypeUnit
    inputs: Column
    goal: Column
    patterns: np.ndarray
    classes: np.ndarray | None
    context: Context
    loss: Loss = Fit.loss

    @property
    def model(self) -> Composed | None:
        return None if self.state.values is None and not self.state.scores else self.state.model

    def outputs(self, block: Block) -> Array:
        return cast(self.state.model(self.inputs(block)), block.weight)

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        """Give the prototypes values: as a last step the goal's, and else a summary of it."""
        if self.state.scores:
            return self
        random, centers = np.random.default_rng(self.context.seed), self.state.prototypes
        if self.context.is_last:
            means = self._means(rows, self.goal)
            link: Any = getattr(self.loss, "link", None)
            return self._with(values=link(np.clip(means, 0.01, 0.99)) if context.classes else means)
        if context.random_start:
            return self._with(values=random.standard_normal((len(centers), width)))
        if self.classes is not None:
            present, own = np.unique(self.classes, return_inverse=True)
            means = np.array([centers[own == k].mean(axis=0) for k in range(len(present))])
            values = start.class_points(means, width, random)[own]
        else:
            means = self._means(rows, self.goal)
            # The goal may have too few directions, and the centres then lend theirs.
            both = np.hstack([means / (means.std(axis=0).max() or 1.0), 1e-2 * centers])
            values = start.leading_scores(both, width)
        return self._with(values=values + 1e-2 * random.standard_normal(values.shape))

    def _means(self, rows: Rows, targets: Column) -> np.ndarray:
        """Return the mean of the targets under each prototype's shares."""
        unit = self.state
        X, T, share = _sample(rows, self.inputs, targets, self.context._replace(classes=False))
        Z = X @ unit.axes - unit.origin @ unit.axes
        shares = SoftAssignment(unit.prototypes, unit.gamma)(Z).T * share
        return shares @ T / shares.sum(axis=1, keepdims=True)

    def _with(self, **changes: Any) -> Self:
        return replace(self, state=replace(self.state, **changes))

    def resumed(self, model: Any) -> Self:
        project, assign, last = model.maps
        if project.weight.shape != self.state.axes.shape:
            return self
        return self._with(
            origin=project.origin,
            axes=project.weight,
            prototypes=assign.centers,
            gamma=assign.gamma,
            **{"scores": last} if self.state.scores else {"values": last.weight},
        )

    def rescaled(self, units: np.ndarray) -> Self:
        """Return the fit whose outputs are these, times `units`."""
        return self._with(values=self.state.values * units)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """Run the whole course if the fit has not started, and else a few steps."""
        if self.model is None:
            return self._with(values=self._means(rows, targets)).trained(rows, targets)
        return self.trained(rows, targets, Course(LATER_STEPS, BATCH_SIZE, RATE / 3))

    def trained(self, rows: Rows, targets: Column, course: Course | None = None) -> Self:
        unit = replace(self.state, course=course or self.state.course)
        descent = Descent([unit], self.loss, self.inputs, seed=self.context.seed)
        return self.with_unit(descent.run(rows, targets)[0])

    def unit(self, *, fixed_inputs: bool = False) -> PrototypeUnit:
        return self.state

    def with_unit(self, unit: Any) -> Self:
        return replace(self, state=self.state.with_parameters(unit.parameters()))
