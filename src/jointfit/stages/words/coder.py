"""What `Codebook`, `Filters` and `Pooled` share: they transform, and alone need no targets."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from jointfit.rows import Rows, check_weights, features_of
from jointfit.rows.shapes import row_shape
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context
from jointfit.stages.glitches import fenced

CODES = Traits(
    output="codes",
    retrains=True,
    chain_rule=True,
    annealed=True,
    by_sums=False,
    on_device=True,
    countable=True,
)
_never = available_if(lambda stage: False)


class Coder(Stage):
    """A stage whose outputs are codes of its inputs, rather than predictions."""

    @property
    @abstractmethod
    def _width(self) -> int: ...

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start from X alone. Inside a joint model the stage then learns from the targets.

        Parameters
        ----------
        X : array-like
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self.__dict__.pop("_model", None)
        (stage := self._shaped(row_shape(X)))._check_parameters()
        X = validate_data(self, stage._flattened(X), **self._input_rules())
        weight = check_weights(sample_weight, X.shape[0])
        if weight is not None and not weight.all():
            X, weight = X[weight > 0], weight[weight > 0]
        rows, context, width = Rows(fenced(X), None, weight), self._seeded(Context()), stage._width
        fit = stage._prepare(rows, features_of, features_of, context).start(rows, width, context)
        assert fit is not None
        self._adopt(fit, width, np.zeros(width), flat=False)
        return self

    predict, score = _never(Stage.predict), _never(Stage.score)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = tags.regressor_tags = None
        tags.target_tags.required = tags.target_tags.multi_output = False
        return tags
