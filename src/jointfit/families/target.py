"""The chip that a model must fit, as a family sees it while it sizes its layers."""

from math import inf
from typing import NamedTuple

from jointfit.integer.budget import CHIPS, Cost
from jointfit.integer.cost import Usage
from jointfit.integer.inputs import ReaderUsage
from jointfit.integer.layers import product_usage
from jointfit.integer.model import blending, ending

NO_LIMITS = Cost(inf, inf, inf, inf)
# About the least code of any model's layers. It only guides the first guess at a model's shape.
LEAST_CODE = 200


class Target(NamedTuple):
    """The limits on a whole model, and what its features take of them.

    Attributes
    ----------
    front_bytes : int
        The constant data of the features.
    front : ReaderUsage or None
        None if they have no integer form. Only the data of a model is then known from its shape.
    kind, width
        Those of the `IntegerNet`.
    n_members : int
        The models of a blend, which share the limits equally.
    """

    limits: Cost = NO_LIMITS
    chip: str = CHIPS[0]
    front_bytes: int = 0
    front: ReaderUsage | None = None
    kind: str = "classes"
    width: int = 1
    n_members: int = 1

    @property
    def counts_code(self) -> bool:
        return self.front is not None and min(self.limits[1:]) < inf

    @property
    def room(self) -> float:
        """The bytes that are left for a model's data, or a few more."""
        flash = self.limits.flash
        if self.counts_code:
            flash -= self.cost(Usage()).flash - self.front_bytes + LEAST_CODE
        return (min(self.limits.data, flash) - self.front_bytes) / self.n_members

    def cost(self, layers: Usage) -> Cost:
        """Return that of the whole model."""
        assert self.front is not None
        if self.n_members > 1:
            layers = sum([layers] * self.n_members, blending(self.width))
        last = ending(self.kind, self.width, self.front.as_integers, "nearest" in layers.code)
        whole = self.front.before(layers + last)
        return whole._replace(data=self.front_bytes + layers.data).on(self.chip)

    def most_inputs(self, width: float, share: float) -> float:
        """Return how many a first layer of this width can read in a share of the instructions."""
        if self.front is None or self.limits.instructions == inf:
            return inf
        each = self.front.each + product_usage(1, max(round(width), 1), 4, True)
        return float(
            share * self.limits.instructions / each._replace(calls=()).on(self.chip).instructions
        )
