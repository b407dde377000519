"""What the planner asks of a domain, and the domains of real numbers."""

from jointfit.maps import Affine
from jointfit.nested.zsteps import ZStep
from jointfit.rows import Column, Rows
from jointfit.solvers.whitening import whitener
from jointfit.stages.base import Stage


class Domain:
    """The values that a stage's outputs, and so its coordinates, can take."""

    is_continuous = True
    # Any real numbers of the right width can be the first coordinates.
    is_free = False
    # The stage settles for itself what each output means, so `param_grid` cannot swap it.
    is_self_chosen = False

    def normaliser(self, rows: Rows, Z: Column) -> Affine | None:
        """Return the map that resets the coordinates' scale, if their stage can follow it."""
        return None

    def z_step(self, step: ZStep, stage: Stage, *, front: bool) -> ZStep:
        """Return what replaces the Z step for real numbers. `front`: no layer comes before."""
        return step


class Free(Domain):
    """The outputs of a free affine map."""

    is_free = True

    def normaliser(self, rows: Rows, Z: Column) -> Affine:
        return whitener(rows, Z)


class Scaled(Domain):
    """The same where the stage can follow only a common scale, as with no negative weight."""

    def normaliser(self, rows: Rows, Z: Column) -> Affine:
        return whitener(rows, Z, isotropic=True)


class Shrunk(Scaled):
    """Outputs under a penalty on the rank, which whitening would undo."""

    is_self_chosen = True
