"""The nonlinearities of `Dense`."""

from dataclasses import dataclass

from array_api_compat import array_namespace

from jointfit.maps.smooth import Linearization
from jointfit.rows import Array

RANGES = {"sigmoid": (0.0, 1.0), "tanh": (-1.0, 1.0), "relu": (0.0, float("inf"))}


@dataclass(frozen=True, eq=False)
class Activation:
    """The function `name`, one of `RANGES`, applied to each entry."""

    name: str

    def __call__(self, X: Array) -> Array:
        xp = array_namespace(X)
        if self.name == "relu":
            return xp.maximum(X, 0.0)
        if self.name == "tanh":
            return xp.tanh(X)
        # Through tanh, the sigmoid cannot overflow, and is vectorised where expit is not.
        output = xp.tanh(0.5 * X)
        output += 1.0
        output *= 0.5
        return output

    def slope(self, output: Array) -> Array:
        """Return the derivative at the points that gave `output`."""
        if self.name == "relu":
            return array_namespace(output).astype(output > 0.0, output.dtype)
        return 1.0 - output * output if self.name == "tanh" else output - output * output

    def inverse(self, output: Array, margin: float) -> Array:
        """Return inputs that give `output`, once it is moved `margin` away from saturation."""
        if self.name == "relu":
            return output
        xp = array_namespace(output)
        signed = output if self.name == "tanh" else 2.0 * output - 1.0
        angle = xp.atanh(xp.clip(signed, margin - 1.0, 1.0 - margin))
        return angle if self.name == "tanh" else 2.0 * angle

    def linearize(self, X: Array) -> Linearization:
        xp = array_namespace(X)
        output = self(X)
        slope = self.slope(output)
        return Linearization(
            output,
            lambda V: slope * V,
            lambda R: slope * R,
            lambda: slope[:, :, None] * xp.eye(X.shape[1], dtype=X.dtype, device=X.device),
        )
