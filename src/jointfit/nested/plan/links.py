"""Links: how each step pulls on the coordinates before it."""

from dataclasses import dataclass

from sklearn.preprocessing import Normalizer

from jointfit.losses import Loss
from jointfit.maps import Smooth
from jointfit.nested.zsteps import CLOSED_FORM, NEWTON, ZStep
from jointfit.stages.base import Traits
from jointfit.stages.fit import Reader
from jointfit.steps import Step


@dataclass(frozen=True)
class Link:
    """The way from one layer's coordinates to the next step, which is called `name`.

    Attributes
    ----------
    passes : tuple of Step
        The scalers and normalisers on that way.
    stand_in : bool
        Whether the Z step steers by a smooth model of the step, which has no derivative.
    normalised : bool
        Whether the coordinates' scale is reset after each Z step.
    placed : bool
        Whether there are coordinates at all. If not, the step joins the span of the layer.
    activation : map or None
        The layer's nonlinearity, if the coordinates sit before it.
    """

    name: str
    passes: tuple[Step, ...]
    z_step: ZStep
    reader: Reader = Reader.ANY
    stand_in: bool = False
    normalised: bool = False
    placed: bool = True
    activation: Smooth | None = None


def link_to(name: str, traits: Traits, passes: tuple[Step, ...], loss: Loss) -> Link:
    """Return the link to a step with these traits, whose outputs meet `loss`."""
    if traits.affine and is_affine(passes):
        text = f"Newton steps, for a linear model under the {loss.name}"
        step = CLOSED_FORM if loss.is_quadratic else NEWTON._replace(description=text)
        return Link(name, passes, step, Reader.LINEAR)
    reader = Reader.DISTANCES if traits.reads_distances and not passes else Reader.ANY
    return Link(name, passes, NEWTON, reader, stand_in=not traits.differentiable)


def is_affine(passes: tuple[Step, ...]) -> bool:
    return not any(isinstance(step.estimator, Normalizer) for step in passes)
