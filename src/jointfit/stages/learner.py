"""Any scikit-learn regressor as a stage."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import Tags, get_tags

from jointfit.maps import Ensemble
from jointfit.maps.discrete import predicted_columns
from jointfit.rows import Array, Block, Cached, Column, Rows, cast
from jointfit.rows.threads import lend_threads
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import count_parameters, is_countable, quiet_clone, weight_argument

# Each later W step of a boosted stage adds this share of the regressor's number of trees.
ROUND_SHARE = 0.3


class Learner(Stage):
    """Any scikit-learn regressor: trees, boosting, SVR, neighbours.

    A regressor that takes one target is fitted once for each output. In a chain, each W step
    fits it anew, except that gradient boosting at the front of the chain adds trees to those it
    has, so the trained stage is larger than one `regressor`.

    Parameters
    ----------
    regressor : estimator
    n_components : int, default=None
        The number of outputs. None: the width of the target.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted regressors; the outputs are an affine map of their predictions.
    n_components_ : int
    """

    def __init__(self, regressor: Any, n_components: int | None = None) -> None:
        self.regressor = regressor
        self.n_components = n_components

    @property
    def _traits(self) -> Traits:
        countable = is_countable(self.regressor)
        return Traits(differentiable=False, costly=True, by_sums=False, countable=countable)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        is_estimator = hasattr(self.regressor, "__sklearn_tags__")
        if isinstance(self.regressor, type) or not (is_estimator and is_regressor(self.regressor)):
            raise TypeError(
                "Learner needs an instance of a scikit-learn regressor, because its outputs are "
                f"real numbers; got {self.regressor!r}. Use the regressor of the same family."
            )

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "LearnerFit":
        return LearnerFit(self.regressor, inputs, context.seed)

    def _describe(self, fit: "LearnerFit") -> None:
        self.estimators_ = list(fit.model.members)

    def _count_parameters(self) -> int:
        return count_parameters(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.regressor).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


@dataclass(frozen=True, eq=False)
class LearnerFit(Fit):
    """`columns` hold the predictions of the model's members, which blocks cache."""

    regressor: Any
    inputs: Column
    seed: int
    model: Any = None
    columns: tuple[Column, ...] = ()

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        index = rows.bounded(self.inputs, self.seed)
        T, weight = rows.collect(targets, index).astype(np.float64), rows.weights(index)
        member = quiet_clone(self.regressor)
        kept = Ensemble((), (), np.zeros(T.shape[1]))
        columns: tuple[Column, ...] = ()
        size = _boosting_size(member)
        if size and self.model is not None:
            # Whitening turns and stretches the coordinates. An affine map follows that exactly,
            # which leaves the new trees only what is new to learn.
            F = np.column_stack([rows.collect(self.outputs, index), np.ones(len(T))])
            root = np.sqrt(weight)[:, None]
            turn = np.linalg.lstsq(root * F, root * T)[0]
            mixes = tuple(mix @ turn[:-1] for mix in self.model.mixes)
            kept = Ensemble(self.model.members, mixes, self.model.bias @ turn[:-1] + turn[-1])
            T, columns = T - F @ turn, self.columns
            member.set_params(**{size: max(1, round(ROUND_SHARE * member.get_params()[size]))})
        weights = weight_argument(member, None if np.allclose(weight, 1) else weight)
        routing = None
        if T.shape[1] > 1 and not get_tags(member).target_tags.multi_output:
            # The user made no request of this wrapper, so it forwards the weights as they come.
            member, routing = MultiOutputRegressor(member), False
        with lend_threads(rows.n_threads), config_context(enable_metadata_routing=routing):
            X = rows.collect(self.inputs, index)
            member.fit(X, T if T.shape[1] > 1 else T[:, 0], **weights)
        model = Ensemble((*kept.members, member), (*kept.mixes, np.eye(T.shape[1])), kept.bias)
        inputs = self.inputs
        column = Cached(lambda block: predicted_columns(member, inputs(block)))
        return replace(self, model=model, columns=(*columns, column))

    def moved(self, rows: Rows) -> Self:
        return replace(self, model=None, columns=())

    def outputs(self, block: Block) -> Array:
        predictions = [block.cached(column) for column in self.columns]
        return cast(self.model.combine(predictions), block.weight)


def _boosting_size(regressor: Any) -> str | None:
    """Return the parameter that counts a gradient-boosting regressor's trees, else None."""
    parameters = regressor.get_params(deep=False)
    if not ("learning_rate" in parameters and "max_depth" in parameters):
        return None
    sizes = [
        name for name in ("n_estimators", "max_iter") if isinstance(parameters.get(name), Real)
    ]
    return sizes[0] if sizes else None
