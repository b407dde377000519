"""The stage of prototypes that learn."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jointfit.losses import Loss
from jointfit.maps import ClassScores
from jointfit.rows import Array, Column, Rows, check_memory
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.fit import Context, Fit
from jointfit.stages.prototypes import start
from jointfit.stages.prototypes.fit import PrototypesFit
from jointfit.stages.prototypes.noise import choose_noise
from jointfit.stages.sample import RowSample

MOST_AXES, EXAMPLES_PER_AXIS = 40, 8
ROWS_PER_PROTOTYPE, LEAST_PROTOTYPES, MOST_PROTOTYPES = 20, 16, 1000
BATCH_SIZE, PASSES, LEAST_STEPS, MOST_STEPS = 256, 50, 300, 4000
# The peak rate of a schedule of 1,000 steps. A shorter one has few rows, and a lower rate.
RATE = 0.15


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

    _matrices = "axes", "prototypes", "values"
    _traits = Traits(
        chain_rule=True,
        annealed=True,
        gives_logits=True,
        reads_distances=True,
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

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> Fit:
        random = np.random.default_rng(context.seed)
        sample = RowSample.of(rows, inputs, surrogate, context.classes, context.seed)
        n_drawn, n_features = sample.X.shape
        count, n_axes = self._sizes(rows.n_rows, n_features, len(np.unique(sample.groups)))
        check_memory({"the prototypes' shares": 16 * count * n_drawn}, "Lower n_prototypes")
        encodes = context.reconstructs and not context.is_last
        axes = start.find_axes(sample, n_axes, random, supervised=not encodes)
        unit, classes = start.lay_out(sample, count, axes, random)
        # The pilot fits have as many rows to a prototype as this one.
        fewer = min(count, max(count * n_drawn // rows.n_rows, 2 * len(np.unique(sample.groups))))
        if encodes:
            noise = sample.neighbours().noise
        else:
            noise = choose_noise(sample, fewer, n_axes, unit.spread, random)
        steps = int(np.clip(PASSES * rows.n_rows // BATCH_SIZE, LEAST_STEPS, MOST_STEPS))
        rate = RATE * min(steps / 1000, 1.0)
        unit = replace(unit, noise=noise, schedule=TrainingSchedule(steps, BATCH_SIZE, rate))
        examples = sample.X[random.permutation(n_drawn)[: EXAMPLES_PER_AXIS * n_axes]]
        return PrototypesFit(unit, inputs, surrogate, examples, classes, context)

    def _under(self, fit: Any, surrogate: Column, loss: Loss, width: int) -> Fit:
        if not getattr(loss, "shift_invariant", False):
            return replace(fit, loss=loss)
        if fit.classes is None:
            raise ValueError(
                f"n_prototypes={self.n_prototypes} leaves some of the {width} classes without a "
                f"prototype. It is the total, so set it to at least {width}."
            )
        unit = replace(fit.state, scores=ClassScores(fit.classes, width))
        return replace(fit, loss=loss, state=unit)

    def _describe(self, fit: PrototypesFit) -> None:
        unit = fit.state
        self.axes_, self.gamma_, self.noise_ = unit.axes.T, unit.gamma, unit.noise
        self._patterns = _patterns(fit.examples, unit.origin, unit.axes)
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
        nearest = "the nearest of " * getattr(self._model.maps[2], "is_nearest", False)
        return f" ({nearest}{count} prototypes on {n_axes} axes)"


def _patterns(X: Array, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the linear map from the axes back to the inputs, by least squares on the rows X."""
    inverse = np.linalg.pinv(X @ axes - origin @ axes)
    patterns = (X.T @ inverse.T).T - np.outer(inverse.sum(axis=1), origin)
    # Along axes that these rows do not vary on, the shortest way back serves.
    return patterns + (np.eye(len(patterns)) - patterns @ axes) @ np.linalg.pinv(axes)
