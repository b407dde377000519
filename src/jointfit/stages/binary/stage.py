"""The stage whose outputs are bits."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, get_tags

from jointfit.maps import Affine, Signs, Votes
from jointfit.maps.discrete import as_bits
from jointfit.rows import Array, Block, Cached, Column, Rows, cast, namespace
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.binary.hyperplanes import first_hyperplanes
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import quiet_clone, weight_argument
from jointfit.stages.linear import Linear
from jointfit.stages.ridge import RidgeFit

MOST_BITS = 128
# The SVMs' C, if the rows' mean squared distance from their centre is one.
SVM_C = 10.0
FIRST_STEPS, LATER_STEPS = 100, 10
# The spread of the first scores, in margins.
SPREAD = 2.0


class Binary(Stage):
    """A code of bits, each from its own classifier. The outputs are 0.0 or 1.0.

    In a chain it starts from iterative quantisation (ITQ), improved by gradient steps on softened
    bits. In an autoencoder those steps also keep neighbours near in Hamming distance.
    `jointfit.codes` packs the bits and scores them for search.

    Fitted alone, it takes `y` as the bits, with values above one half as 1.

    Parameters
    ----------
    n_bits : int or None
        At most 128. None: the width of the target.
    classifier : estimator, default=None
        Any scikit-learn classifier, which is fitted once for each bit in each W step. None: linear
        SVMs with the squared hinge loss, all solved together.

    Attributes
    ----------
    coef_ : ndarray of shape (n_bits, n_features)
    intercept_ : ndarray of shape (n_bits,)
        Without a `classifier`, the bits are ``X @ coef_.T + intercept_ > 0``.
    estimators_ : list of estimators
        With one, a fitted copy for each bit.
    n_components_ : int
    """

    _traits = Traits("bits", differentiable=False, costly=True, by_sums=False)

    def __init__(self, n_bits: int | None, *, classifier: Any = None) -> None:
        self.n_bits = n_bits
        self.classifier = classifier

    @property
    def n_components(self) -> int | None:
        """`n_bits`, by the name that other stages give their width."""
        return self.n_bits

    @n_components.setter
    def n_components(self, width: int | None) -> None:
        self.n_bits = width

    def _check_parameters(self) -> None:
        check_number(self, "n_bits", Integral, 1, also=None)
        if self.n_bits is not None and self.n_bits > MOST_BITS:
            raise ValueError(f"n_bits of Binary must be at most {MOST_BITS}; got {self.n_bits}.")
        given = self.classifier
        is_estimator = hasattr(given, "__sklearn_tags__") and not isinstance(given, type)
        if not (given is None or (is_estimator and is_classifier(given))):
            raise TypeError(
                "Binary needs an instance of a scikit-learn classifier, or None for linear SVMs; "
                f"got {given!r}."
            )

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> Fit:
        probe = Linear()._prepare(rows, inputs, surrogate, context)
        ridge = probe.design.variance.sum() / (2 * SVM_C * rows.total_weight)
        ridges = np.full_like(probe.ridge, ridge)
        first = partial(first_hyperplanes, probe=probe, surrogate=surrogate, n_bits=self.n_bits)
        linear = MarginFit(probe.design, ridges, False, first=partial(first, seed=context.seed))
        if self.classifier is None:
            return linear
        return VoteFit(self.classifier, inputs, linear, context.seed)

    def _describe(self, fit: Any) -> None:
        for name in ("coef_", "intercept_", "estimators_"):
            self.__dict__.pop(name, None)
        if self.classifier is None:
            self.coef_, self.intercept_ = fit.readout.weight.T, fit.readout.intercept
        else:
            self.estimators_ = list(fit.model.members)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the outputs are bits, whatever the targets
        if self.classifier is not None:
            tags.input_tags.sparse = get_tags(self.classifier).input_tags.sparse
        return tags


@dataclass(frozen=True, eq=False)
class MarginFit(RidgeFit):
    """Linear SVMs: ``mean(max(0, 1 - sign * score)^2) / 2 + ridge / 2 * ||w||^2`` for each bit."""

    first: Any = None  # finds the first hyperplanes

    @property
    def model(self) -> Any:
        return None if self.readout is None else Signs(self.readout)

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        if context.random_start:
            return None
        W, mean = self.first(rows, neighbors=context.reconstructs)
        return replace(self, readout=self.design.affine(SPREAD * W, SPREAD * mean))

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """Least squares on the scores, each moved out of the margin, with Nesterov's momentum.

        It bounds the loss from above, and all bits and steps share one factorisation.
        """
        design, ahead = self.design, self.readout

        def relaxed(block: Block) -> Array:
            sign = 2 * as_bits(targets(block) - 0.5) - 1
            if ahead is None:
                return sign
            return sign * namespace(sign).clip(sign * design.outputs(block, ahead), min=1.0)

        last = self.readout
        for index in range(FIRST_STEPS if last is None else LATER_STEPS):
            moments = design.moments(rows, relaxed)
            W = design.solve(rows, moments.cross, self.ridge, last and last.weight)
            new, pace = design.affine(W, moments.mean), index / (index + 3)
            last = last or new
            ahead = Affine(
                W + pace * (W - last.weight), new.bias + pace * (new.bias - last.bias), new.origin
            )
            last = new
        return replace(self, readout=last)

    def resumed(self, model: Signs) -> Self:
        return replace(self, readout=self.design.adopted(model.scores))

    def moved(self, rows: Rows) -> Self:
        return super().moved(rows).resumed(self.model)

    def outputs(self, block: Block) -> Array:
        return as_bits(super().outputs(block))

    def cost(self) -> float:
        return 0.0  # the SVMs' objective stands in for wrong bits, and is no part of the chain's


@dataclass(frozen=True, eq=False)
class VoteFit(Fit):
    """The user's classifiers. Their first bits are those of `linear`'s start."""

    classifier: Any
    inputs: Column
    linear: MarginFit
    seed: int
    model: Any = None
    column: Any = None

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        linear = self.linear.start(rows, width, context)
        return None if linear is None else self.step(rows, linear.outputs)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        inputs, index = self.inputs, rows.bounded(self.inputs, self.seed)
        X, weight = rows.collect(inputs, index), rows.weights(index)

        def fitted(bits: np.ndarray) -> Any:
            member = quiet_clone(self.classifier) if np.ptp(bits) else DummyClassifier()
            weights = weight_argument(member, None if np.allclose(weight, 1) else weight)
            return member.fit(X, bits, **weights)

        columns = list((rows.collect(targets, index) > 0.5).T.astype(np.int64))
        model = Votes(tuple(rows.concurrently(fitted, columns)))
        return replace(self, model=model, column=Cached(lambda block: model(inputs(block))))

    def outputs(self, block: Block) -> Array:
        return cast(block.cached(self.column), block.weight)
